"""Objects that Python and compiled code share."""

import _thread
import copy
import gc
import signal
import threading
import weakref

import numpy as np
import pytest

from slabfit.base.arrays import Matrix, Vector
from slabfit.jit import structs
from slabfit.jit.structs import Scratch, Shared, Struct, compiled, lean, virtual


class Shape(Struct):
    calls: int
    weight: float = 2.0

    @virtual
    def area(self, sides: Vector, rng: np.random.Generator) -> float:
        raise NotImplementedError


class Square(Shape):
    @lean
    def area(self, sides: Vector, rng: np.random.Generator) -> float:
        self.calls += 1
        return self.weight * sides[0] ** 2 + rng.random()


class Slow(Shape):
    weight = 3.0

    def area(self, sides, rng):
        self.kept = sides
        sides[1] = 7.0
        return self.weight * sides[0] ** 2 + rng.random()


class Drawing(Struct):
    shapes: list[Shape]
    first: Shape
    fixed: Shared[Matrix]
    areas: Vector

    @compiled
    def measure(self, rng: np.random.Generator) -> int:
        areas = np.empty(len(self.shapes))
        for k, shape in enumerate(self.shapes):
            areas[k] = shape.area(self.fixed[k].copy(), rng)
        self.areas = areas
        return self.first.calls


def drawing(*shapes):
    made = Drawing()
    made.shapes, made.first, made.fixed = list(shapes), shapes[0], [[1, 0], [2, 0]]
    return made


def test_compiled_and_python_methods_answer_one_compiled_caller():
    made = drawing(Square(), Slow())
    assert made.measure(np.random.default_rng(0)) == 1
    areas = made.areas
    made.measure(np.random.default_rng(1))
    np.testing.assert_allclose(areas, np.array([2, 12]) + np.random.default_rng(0).random(2))
    assert made.shapes[1].kept.tolist() == [2, 7]


def test_an_exception_in_python_reaches_the_caller():
    with pytest.raises(NotImplementedError):
        drawing(Square(), Shape()).measure(np.random.default_rng(0))


def test_a_struct_that_was_never_set_is_an_error():
    with pytest.raises(AttributeError, match="first"):
        Drawing().measure(np.random.default_rng(0))


def test_an_array_of_the_wrong_kind_is_refused():
    with pytest.raises(TypeError, match="takes"):
        Square().area(np.ones(4)[::2], np.random.default_rng(0))


def test_a_copy_shares_only_what_is_final():
    made = drawing(Square(), Slow())
    made.areas = [1, 2]
    twin = copy.deepcopy(made)
    twin.measure(np.random.default_rng(0))
    assert (twin.first is twin.shapes[0], twin.first.calls, made.first.calls) == (True, 1, 0)
    assert np.shares_memory(twin.fixed, made.fixed) and made.areas.tolist() == [1, 2]


def test_arrays_are_released_when_replaced_and_with_their_struct():
    made, arrays = drawing(Square()), [np.ones(3), np.ones((2, 2))]
    made.areas, made.fixed = arrays
    watched = [weakref.ref(array) for array in arrays]
    arrays.clear()
    made.measure(np.random.default_rng(0))
    assert [one() is None for one in watched] == [True, False]
    del made
    gc.collect()
    assert watched[1]() is None


class Waiting(Struct):
    rounds: int

    @lean
    def spin(self, then: Shape, sides: Vector, rng: np.random.Generator) -> float:
        for _ in range(self.rounds):
            rng.random()
        return then.area(sides, rng)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_during_compiled_code_is_not_lost_at_the_next_call_of_python():
    waiting, given = Waiting(), (Slow(), np.ones(2), np.random.default_rng(0))
    waiting.spin(*given)
    waiting.rounds, before = 10**8, signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            (timer := threading.Timer(0.01, _thread.interrupt_main)).start()
            waiting.spin(*given)
            timer.join()
    finally:
        signal.signal(signal.SIGINT, before)


class Pad(Struct):
    notes: Scratch[Matrix]


def test_a_copy_goes_without_the_scratch():
    pad = Pad()
    pad.notes = np.ones((2, 3))
    assert copy.deepcopy(pad).notes.size == 0 and pad.notes.sum() == 6


class Holder(Struct):
    values: Vector

    @virtual
    def renew(self) -> None:
        self.values = np.zeros(1)
        self.freed = self.first() is None

    @lean
    def after_renewal(self) -> float:
        values = self.values
        self.renew()
        return values[0]

    @lean
    def before_renewal(self) -> float:
        value = self.values[0]
        self.renew()
        return value


@pytest.mark.parametrize(("method", "freed"), [("after_renewal", False), ("before_renewal", True)])
def test_a_lean_method_keeps_an_array_alive_just_while_it_needs_it(method, freed):
    holder, values = Holder(), np.full(3, 7.0)
    holder.values, holder.first = values, weakref.ref(values)
    del values
    assert getattr(holder, method)() == 7
    assert holder.freed == freed and holder.first() is None


def test_another_layout_of_arrays_is_refused(monkeypatch):
    monkeypatch.setattr(structs, "_ARRAY_MEMBERS", structs._ARRAY_MEMBERS[::-1])
    with pytest.raises(RuntimeError, match="lays arrays out"):
        structs._require_array_layout.__wrapped__()
