"""A relationship as plain values and arrays, for saving."""

import numpy as np
import pandas as pd

from slabfit.base.record import Record
from slabfit.data.design.kinship.markers import Markers
from slabfit.data.design.kinship.relationship import Relationship
from slabfit.data.design.state import frame_state, restore_frame, restore_variants, variants_state
from slabfit.data.read.packed import Packed
from slabfit.data.read.stack import Dense, Stack

_PLAIN = ("loadings", "leftover", "values", "sample", "by", "numbered", "truncated", "default", "notes", "home")
_PLAIN += ("has_candidates", "region_share")


def relationship_state(kinship: Relationship) -> Record:
    """All that prediction and refitting need."""
    ids = None if kinship.ids is None else frame_state(kinship.ids, pd.RangeIndex(0))
    markers = kinship.markers and _markers_state(kinship.markers)
    return Record("relationship", **{name: getattr(kinship, name) for name in _PLAIN}, ids=ids, markers=markers)


def restore_relationship(state: Record) -> Relationship:
    """The inverse of `relationship_state`."""
    markers = state["markers"] and _restore_markers(state["markers"], int(state["sample"].max()) + 1)
    ids = state["ids"] and restore_frame(state["ids"])[0]
    return Relationship(**{name: state[name] for name in _PLAIN}, ids=ids, markers=markers)


def _markers_state(markers: Markers) -> Record:
    """`calls` is by marker: packed bytes, or numbers in single precision."""
    variants = markers.variants
    calls = None
    if markers.weights is None and markers.calls is not None:
        ((block, _),) = markers.calls.parts
        calls = block.array if isinstance(block, Packed) else block.array.T
    return Record(
        "markers",
        calls=calls,
        mean=markers.mean,
        spread=markers.spread,
        names=None if variants is None else variants.index.tolist(),
        variants=None if variants is None else variants_state(variants),
        columns=markers.columns,
        weights=markers.weights,
    )


def _restore_markers(state: Record, samples: int) -> Markers:
    calls = state["calls"]
    everything = np.arange(len(state["mean"]))
    if calls is not None:
        packed = calls.dtype == np.uint8
        if calls.shape != (len(everything), -(-samples // 4) if packed else samples):
            raise ValueError("its markers do not have the shape of its samples")
        calls = Stack(
            (samples, len(calls)), ((Packed(calls, samples, everything) if packed else Dense(calls.T), everything),)
        )
    variants = state["variants"] and restore_variants(state["variants"], state["names"])
    return Markers(calls, state["mean"], state["spread"], variants, state["columns"], state["weights"])
