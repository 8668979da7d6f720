"""The unit of a saved fit. `results/schema.py` lists the kinds and their fields."""

from typing import Any


class Record(dict[str, Any]):
    """Fields by name, of one kind."""

    def __init__(self, kind: str, /, **fields: Any) -> None:
        super().__init__(fields)
        self.kind = kind
