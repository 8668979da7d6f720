"""Objects that Python and compiled code share, whose methods either may supply.

Compiled code that knows only a base class calls a subclass's methods, so each method is compiled and cached on its own,
in its own file, and a loop over them is compiled once for all models.
"""

import copy
import ctypes
import hashlib
import inspect
import struct as packing
import threading
import typing
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper
from types import MethodType as Bound
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast, get_args, get_origin

import numba
import numpy as np
from numba import types
from numba.core.datamodel import default_manager
from numba.core.runtime import _nrt_python as nrt  # ty: ignore

from slabfit.jit.compiler import REORDER, Function, Kernel
from slabfit.jit.lowering import MethodType, RaisedInPythonError, StructType

_Held = TypeVar("_Held")
Shared = Annotated[_Held, "shared"]
"""Marks a field that copies of a struct share, so that nothing may change it in place."""
Scratch = Annotated[_Held, "scratch"]
"""Marks an array that is always filled before it is read, so that a copy of the struct goes without."""

_NUMBERS = {float: types.float64, int: types.int64, bool: types.int64, type(None): types.none}
_HEADER = 2
"""The words before the members: the address of `_serve`, and of the Python object."""
_ARRAY_MEMBERS = ["meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides"]
"""An array's words: one for each of the first five, and one for each axis in the other two."""
_WHOLE, _REAL = packing.Struct("q"), packing.Struct("d")
_WORDS = ctypes.POINTER(ctypes.c_int64)
_thread = threading.local()


def _type_of(hint: Any) -> Any:
    """The compiled type that an annotation stands for, if any."""
    origin = get_origin(hint)
    inner = get_args(hint)
    if origin is Annotated:
        return types.Array(numba.from_dtype(np.dtype(inner[1])), inner[2], "C") if inner[2:] else _type_of(inner[0])
    if origin is list and isinstance(item := _type_of(inner[0]), StructType):
        return types.Array(item, 1, "C")
    if hint is np.random.Generator:
        return numba.typeof(np.random.default_rng(0))
    return getattr(hint, "compiled_type", None) or _NUMBERS.get(hint)


@cache
def _require_array_layout() -> None:
    """Fields hold arrays as Numba lays them out, which is no part of its public interface."""
    model = default_manager[types.Array(types.float64, 2, "C")]
    found = list(model._fields)
    if found != _ARRAY_MEMBERS or ctypes.sizeof(ctypes.c_void_p) != 8:
        raise RuntimeError(
            f"slabfit needs a 64-bit Python and a Numba that it knows. Numba {numba.__version__} lays arrays out as "
            f"{found}. Install the release that slabfit's metadata ask for."
        )


class _Borrowed:
    """Lends NumPy an array of Numba's, and keeps it alive."""

    def __init__(self, words: list[int], dtype: np.dtype) -> None:
        if words[0]:
            self._owner = nrt._MemInfo(words[0])
            self._owner.acquire()
        self.__array_interface__ = {"data": (words[4], False), "shape": tuple(words[5:]), "typestr": dtype.str}


class _Field:
    """A value at some place among a struct's words, or among a call's."""

    def __init__(self, name: str, word: int, kind: Any, marks: tuple[Any, ...] = ()) -> None:
        self.name = name
        self.word = word
        self.axes = getattr(kind, "ndim", 0)
        self.shared = "shared" in marks
        self.scratch = "scratch" in marks
        element = kind.dtype if self.axes else kind
        self.structs = isinstance(element, StructType)
        self.size = 5 + 2 * self.axes if self.axes else 1
        self._dtype = np.dtype(element.name if isinstance(element, types.Number | types.Boolean) else "i8")
        self._real = kind == types.float64
        self._object = not self.axes and not isinstance(kind, types.Number)

    def read(self, words: Any) -> Any:
        word = self.word
        if self.axes:
            own = words[word : word + 5 + self.axes]
            return np.asarray(_Borrowed(own, self._dtype)) if own[2] else np.zeros(own[5:], self._dtype)
        if self._object:
            address = ctypes.c_int64.from_address(words[word] + 8).value if self.structs else words[word]
            return ctypes.cast(address, ctypes.py_object).value
        return _REAL.unpack(_WHOLE.pack(words[word]))[0] if self._real else words[word]

    def write(self, words: Any, value: Any) -> None:
        word = self.word
        if not self.axes:
            words[word] = (
                value.address if self.structs else _WHOLE.unpack(_REAL.pack(value))[0] if self._real else int(value)
            )
            return
        array = np.ascontiguousarray([item.address for item in value] if self.structs else value, self._dtype)
        if array.ndim != self.axes:
            raise TypeError(f"{self.name} has {self.axes} axes, so it cannot have the shape {array.shape}.")
        old = words[word]
        data = array.__array_interface__["data"][0]
        if not old or words[word + 4 : word + 5 + self.axes] != [data, *array.shape]:
            head = (nrt.meminfo_new(data, array), 0, array.size, array.itemsize, data)
            words[word : word + self.size] = (*head, *array.shape, *array.strides)
            if old:
                nrt._MemInfo(old)  # It takes over the reference, and so drops it.

    def __get__(self, struct: "Struct | None", owner: type) -> Any:
        return self if struct is None else vars(struct)[self.name] if self.structs else self.read(struct._words)

    def __set__(self, struct: "Struct", value: Any) -> None:
        self.write(struct._words, value)
        if self.structs:
            vars(struct)[self.name] = value


class _Method:
    """A compiled method. `self` has the type of the class that defines it."""

    def __init__(self, function: Any, **options: Any) -> None:
        update_wrapper(self, function)
        self._kernel = Kernel(function, **options)

    def __set_name__(self, owner: Any, name: str) -> None:
        self._owner = owner
        self._name = name

    def __get__(self, struct: Any, owner: type) -> Any:
        return self if struct is None else Bound(self, struct)

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        own = self._owner.compiled_type
        method = own.members[self._name][1]
        dispatcher = self._kernel.dispatcher(own.name)
        dispatcher.compile(method.result(own, *method.arguments))
        return dispatcher, next(iter(dispatcher.overloads.values()))

    @cached_property
    def address(self) -> int:
        result = self._compiled[1]
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    @cached_property
    def _arrays(self) -> list[tuple[int, np.dtype, int]]:
        kinds = enumerate(self._compiled[1].signature.args)
        return [(place, np.dtype(kind.dtype.name), kind.ndim) for place, kind in kinds if isinstance(kind, types.Array)]

    def __call__(self, *arguments: Any) -> Any:
        result = self._compiled[1]
        for place, dtype, axes in self._arrays:
            if not ((given := arguments[place]).flags.c_contiguous and given.ndim == axes and given.dtype == dtype):
                raise TypeError(f"{self._name} takes {result.signature.args[place]}, not {numba.typeof(given)}.")
        try:
            return result.entry_point(*arguments)
        except RaisedInPythonError:
            pass
        raise vars(_thread).pop("raised", KeyboardInterrupt())


def compiled(function: Function) -> Function:
    """Compile a method of a `Struct`. Its arguments and its result, a number or nothing, must be annotated."""
    return cast(Function, _Method(function, fastmath=REORDER, _nrt=True))


def lean(function: Function) -> Function:
    """Compile a method that makes no array and sets no array field. See `lean_kernel`."""
    return cast(Function, _Method(function, fastmath=REORDER, _nrt=False))


def virtual(function: Function) -> Function:
    """Let compiled code call a method that is in Python here, and that a subclass may compile."""
    vars(function)["virtual"] = True
    return function


@ctypes.CFUNCTYPE(None, _WORDS, ctypes.c_int64, _WORDS, _WORDS, _WORDS)
def _serve(words: Any, word: int, packed: Any, result: Any, served: Any) -> None:
    """Answer compiled code that has found a method's word empty: fill it in, or run the method here."""
    try:
        struct = ctypes.cast(words[1], ctypes.py_object).value
        name, arguments, answer = struct._methods[word]
        if isinstance(found := getattr(type(struct), name), _Method):
            words[word] = found.address
        else:
            value = getattr(struct, name)(*(argument.read(packed) for argument in arguments))
            if answer is not None:
                answer.write(result, value)
        served[0] = 1
    except BaseException as error:
        _thread.raised = error


_SERVE = ctypes.cast(_serve, ctypes.c_void_p).value


class Struct:
    """An object whose annotated numbers, arrays (`Vector` and its kin), structs and lists of structs are fields.

    Compiled code reads them, sets the numbers and arrays, and calls the methods that are marked `compiled`, `lean` or
    `virtual` here or in a base class. An override need not be marked: it then runs in Python, and holds the GIL.

    `copy.deepcopy` copies the fields and any other structs, but for those that are `Shared`. Copies share the rest, so
    no attribute that is not a field may be changed in place.
    """

    address: Any
    _words: Any
    compiled_type: ClassVar[Any] = None
    _length: ClassVar[int] = _HEADER
    _defaults: ClassVar[dict[str, Any]] = {}
    _fields: ClassVar[dict[str, _Field]] = {}
    _methods: ClassVar[dict[int, tuple[str, list[_Field], _Field | None]]] = {}
    """By word: the name, and where a call has its arguments and its result."""

    def __init_subclass__(cls) -> None:
        base = cls.compiled_type
        own = vars(cls)
        members = dict(base.members if base else {})
        cls._fields = dict(cls._fields)
        cls._methods = dict(cls._methods)
        for name, hint in inspect.get_annotations(cls).items():
            if name not in members and (kind := _type_of(hint)) is not None:
                members[name] = (cls._length, kind)
                cls._fields[name] = _Field(name, cls._length, kind, get_args(hint))
                cls._length += cls._fields[name].size
        cls._defaults = cls._defaults | {name: own[name] for name in cls._fields if name in own}
        for name, field in cls._fields.items():
            setattr(cls, name, field)
        for name, value in list(own.items()):
            if name not in members and (isinstance(value, _Method) or getattr(value, "virtual", False)):
                hints = typing.get_type_hints(getattr(value, "__wrapped__", value), include_extras=True)
                method = MethodType(cls._length, _type_of(hints.pop("return")), tuple(map(_type_of, hints.values())))
                arguments = []
                answer = None if method.result == types.none else _Field(name, 0, method.result)
                for kind in method.arguments:
                    arguments.append(_Field(name, sum(before.size for before in arguments), kind))
                members[name] = (cls._length, method)
                cls._methods[cls._length] = (name, arguments, answer)
                cls._length += 1
        layout = hashlib.sha256(repr((cls.__module__, members)).encode()).hexdigest()[:10]
        cls.compiled_type = StructType(f"{cls.__name__}_{layout}", members, (*base.bases, base.name) if base else ())

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        _require_array_layout()
        struct = super().__new__(cls)
        words = (ctypes.c_int64 * cls._length)(_SERVE, id(struct))
        struct._words = words
        struct.address = ctypes.addressof(words)
        for name, value in cls._defaults.items():
            setattr(struct, name, value)
        return struct

    @property
    def _numba_type_(self) -> Any:
        return self.compiled_type

    def __del__(self, release: Callable[[int], Any] = nrt._MemInfo) -> None:
        for field in self._fields.values():
            if field.axes and self._words[field.word]:
                release(self._words[field.word])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        for name, value in vars(self).items():
            if name not in ("_words", "address"):
                shared = name in self._fields and self._fields[name].shared
                setattr(twin, name, value if shared else _duplicate(value, memo))
        for name, field in self._fields.items():
            if not (field.structs or field.scratch):
                setattr(twin, name, getattr(self, name) if field.shared else copy.copy(getattr(self, name)))
        return twin


def _duplicate(value: Any, memo: dict[int, Any]) -> Any:
    if isinstance(value, list):
        return [_duplicate(item, memo) for item in value]
    return copy.deepcopy(value, memo) if isinstance(value, Struct) else value
