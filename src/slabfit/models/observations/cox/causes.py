"""Which codes of a status are causes that compete with the event."""

from collections.abc import Sequence

from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing

CENSORED = "0"


def competing_causes(statuses: Sequence[str], event: str, censored: Sequence[str] | None) -> list[str] | None:
    """The statuses that are neither the event nor `censored`. None if that is needed to tell, and not given."""
    others = [status for status in statuses if status != event]
    if censored is None:
        if len(others) < 2:
            return []
        return [status for status in others if status != CENSORED] if CENSORED in others else None
    known = {status.casefold() for status in others}
    for code in censored:
        if code.casefold() not in known:
            raise InputError(
                f"censored= names {code!r}. Beside the event, {event}, the status has {listing(others) or 'nothing'}."
            )
    wanted = {code.casefold() for code in censored}
    return [status for status in others if status.casefold() not in wanted]
