"""Objects that Python and compiled code share, whose methods either may supply.

Compiled code that knows only a base class calls a subclass's methods, so each method is compiled and cached on its own,
in its own file, and a loop over them is compiled once for all models.
"""

import copy
import ctypes
import hashlib
import threading
import typing
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from types import MethodType as Bound
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast, get_args, get_origin

import numba
import numpy as np
from numba import types
from numba.core.runtime import _nrt_python as nrt  # ty: ignore

from slabfit.kernels.compiler import REORDER, Function, Kernel
from slabfit.kernels.lowering import COMPILED, DONE, RAISED, MethodType, RaisedInPythonError, StructType

_Held = TypeVar("_Held")
Shared = Annotated[_Held, "shared"]
"""Marks a field that copies of a struct share, so that nothing may change it in place."""

_NUMBERS = {float: types.float64, int: types.int64, bool: types.int64, type(None): types.none}
_HEADER = 2
"""The words before the members: the address of `_serve`, and of the Python object."""
_WORDS = ctypes.POINTER(ctypes.c_int64)
_thread = threading.local()


def _type_of(hint: Any) -> Any:
    """The compiled type that an annotation stands for, if any."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return types.Array(numba.from_dtype(np.dtype(inner[1])), inner[2], "C") if inner[2:] else _type_of(inner[0])
    if origin is list and isinstance(item := _type_of(inner[0]), StructType):
        return types.Array(item, 1, "C")
    if hint is np.random.Generator:
        return numba.typeof(np.random.default_rng(0))
    return getattr(hint, "compiled_type", None) or _NUMBERS.get(hint)


def _size(kind: Any) -> int:
    return 5 + 2 * kind.ndim if isinstance(kind, types.Array) else 1


class _Borrowed:
    """Lends NumPy an array of Numba's, and keeps it alive."""

    def __init__(self, words: list[int], dtype: str) -> None:
        if words[0]:
            self._owner = nrt._MemInfo(words[0])
            self._owner.acquire()
        self.__array_interface__ = {"data": (words[4], False), "shape": tuple(words[5:]), "typestr": dtype}


def _decode(kind: Any, words: Any, word: int) -> Any:
    """The value that begins at `words[word]`."""
    if isinstance(kind, types.Array):
        own, dtype = words[word : word + 5 + kind.ndim], np.dtype(kind.dtype.name)
        return np.asarray(_Borrowed(own, dtype.str)) if own[2] else np.zeros(own[5:], dtype)
    if isinstance(kind, types.Number):
        return ctypes.cast(words, ctypes.POINTER(ctypes.c_double))[word] if kind == types.float64 else words[word]
    address = ctypes.c_int64.from_address(words[word] + 8).value if isinstance(kind, StructType) else words[word]
    return ctypes.cast(address, ctypes.py_object).value


def _encode(kind: Any, words: Any, word: int, value: Any) -> None:
    if isinstance(kind, types.Array):
        listed = isinstance(kind.dtype, StructType)
        array = np.ascontiguousarray(*([[v.address for v in value], "i8"] if listed else [value, kind.dtype.name]))
        if array.ndim != kind.ndim:
            raise TypeError(f"{kind} cannot hold an array of shape {array.shape}.")
        old, data = words[word], array.ctypes.data
        if old and words[word + 4 : word + 5 + kind.ndim] == [data, *array.shape]:
            return
        head = [nrt.meminfo_new(data, array), 0, array.size, array.itemsize, data]
        words[word : word + _size(kind)] = [*head, *array.shape, *array.strides]
        if old:
            nrt._MemInfo(old)
    elif kind == types.float64:
        ctypes.c_double.from_address(ctypes.addressof(words) + 8 * word).value = value
    else:
        words[word] = value.address if isinstance(kind, StructType) else int(value)


class _Field:
    def __init__(self, name: str, word: int, kind: Any) -> None:
        self._name, self._word, self._kind = name, word, kind
        self._structs = isinstance(getattr(kind, "dtype", kind), StructType)

    def __get__(self, struct: "Struct | None", owner: type) -> Any:
        if struct is None:
            return self
        return vars(struct)[self._name] if self._structs else _decode(self._kind, struct._words, self._word)

    def __set__(self, struct: "Struct", value: Any) -> None:
        _encode(self._kind, struct._words, self._word, value)
        if self._structs:
            vars(struct)[self._name] = value


class _Method:
    """A compiled method. `self` has the type of the class that defines it."""

    def __init__(self, function: Any, **options: Any) -> None:
        update_wrapper(self, function)
        self._kernel = Kernel(function, **options)

    def __set_name__(self, owner: Any, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, struct: Any, owner: type) -> Any:
        return self if struct is None else Bound(self, struct)

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        own = self._owner.compiled_type
        method, dispatcher = own.members[self._name][1], self._kernel.dispatcher(own.name)
        dispatcher.compile(method.result(own, *method.arguments))
        return dispatcher, next(iter(dispatcher.overloads.values()))

    @cached_property
    def address(self) -> int:
        result = self._compiled[1]
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    def __call__(self, *arguments: Any) -> Any:
        result = self._compiled[1]
        for kind, given in zip(result.signature.args, arguments, strict=True):
            if isinstance(kind, types.Array) and not (
                given.flags.c_contiguous and given.ndim == kind.ndim and given.dtype == kind.dtype.name
            ):
                raise TypeError(f"{self._name} takes {kind}, not {numba.typeof(given)}.")
        try:
            return result.entry_point(*arguments)
        except RaisedInPythonError:
            pass
        raise vars(_thread).pop("raised")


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


@ctypes.CFUNCTYPE(ctypes.c_int64, _WORDS, ctypes.c_int64, _WORDS, _WORDS)
def _serve(words: Any, word: int, packed: Any, result: Any) -> int:
    """Answer compiled code that has found a method's word empty."""
    try:
        struct = ctypes.cast(words[1], ctypes.py_object).value
        name, method = struct._methods[word]
        if isinstance(found := getattr(type(struct), name), _Method):
            words[word] = found.address
            return COMPILED
        arguments, place = [], 0
        for kind in method.arguments:
            arguments.append(_decode(kind, packed, place))
            place += _size(kind)
        value = getattr(struct, name)(*arguments)
        if method.result != types.none:
            _encode(method.result, result.contents if method.result == types.float64 else result, 0, value)
    except BaseException as error:
        _thread.raised = error
        return RAISED
    return DONE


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
    _fields: ClassVar[dict[str, tuple[int, Any, bool]]] = {}
    _methods: ClassVar[dict[int, tuple[str, MethodType]]] = {}

    def __init_subclass__(cls) -> None:
        base, own = cls.compiled_type, vars(cls)
        members, cls._fields, cls._methods = dict(base.members if base else {}), dict(cls._fields), dict(cls._methods)
        for name, hint in own.get("__annotations__", {}).items():
            if name not in members and (kind := _type_of(hint)) is not None:
                members[name], cls._fields[name] = (cls._length, kind), (cls._length, kind, "shared" in get_args(hint))
                cls._length += _size(kind)
        cls._defaults = cls._defaults | {name: own[name] for name in cls._fields if name in own}
        for name, (word, kind, _) in cls._fields.items():
            setattr(cls, name, _Field(name, word, kind))
        for name, value in list(own.items()):
            if name not in members and (isinstance(value, _Method) or getattr(value, "virtual", False)):
                hints = typing.get_type_hints(getattr(value, "__wrapped__", value), include_extras=True)
                method = MethodType(cls._length, _type_of(hints.pop("return")), tuple(map(_type_of, hints.values())))
                members[name], cls._methods[cls._length] = (cls._length, method), (name, method)
                cls._length += 1
        layout = hashlib.sha256(repr((cls.__module__, members)).encode()).hexdigest()[:10]
        cls.compiled_type = StructType(f"{cls.__name__}_{layout}", members, (*base.bases, base.name) if base else ())

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        struct = super().__new__(cls)
        words = (ctypes.c_int64 * cls._length)(ctypes.cast(_serve, ctypes.c_void_p).value, id(struct))
        struct._words, struct.address = words, ctypes.addressof(words)
        for name, value in cls._defaults.items():
            setattr(struct, name, value)
        return struct

    @property
    def _numba_type_(self) -> Any:
        return self.compiled_type

    def __del__(self, release: Callable[[int], Any] = nrt._MemInfo, array: type = types.Array) -> None:
        for word, kind, _ in self._fields.values():
            if isinstance(kind, array) and self._words[word]:
                release(self._words[word])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        duplicate = partial(_duplicate, memo=memo)
        for name, value in vars(self).items():
            if name not in ("_words", "address"):
                setattr(twin, name, value if name in self._fields and self._fields[name][2] else duplicate(value))
        for name, (_, kind, final) in self._fields.items():
            if not isinstance(getattr(kind, "dtype", kind), StructType):
                setattr(twin, name, getattr(self, name) if final else copy.copy(getattr(self, name)))
        return twin


def _duplicate(value: Any, memo: dict[int, Any]) -> Any:
    if isinstance(value, list):
        return [_duplicate(item, memo) for item in value]
    return copy.deepcopy(value, memo) if isinstance(value, Struct) else value
