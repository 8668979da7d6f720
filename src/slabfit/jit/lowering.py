"""How compiled code reads, writes and calls a `Struct`, which it holds as the address of some 64-bit words.

A number or a struct takes one word, and an array the words of Numba's own array structure. A method's word holds the
address of its compiled code. While that is zero, calls go to the Python function whose address is in word 0.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed, lower_getattr_generic, lower_setattr_generic
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate, Signature, infer_getattr
from numba.extending import NativeValue, lower_builtin, lower_cast, models, register_model, unbox

_WORD, _POINTER = ir.IntType(64), cgutils.voidptr_t


class RaisedInPythonError(Exception):
    """Unwinds compiled code, after a method in Python has raised."""


class StructType(types.Type):
    """`members` gives each name its word and its type. `bases` are the names of the types that it extends."""

    def __init__(self, name: str, members: dict[str, tuple[int, Any]], bases: tuple[str, ...]) -> None:
        self.members = members
        self.bases = bases
        super().__init__(name)

    def can_convert_to(self, typingctx: Any, other: Any) -> Any:
        return Conversion.safe if other.name in self.bases else None


class MethodType(types.Callable):
    """A method, bound to its struct."""

    def __init__(self, word: int, result: Any, arguments: tuple[Any, ...]) -> None:
        self.word = word
        self.result = result
        self.arguments = arguments
        super().__init__(f"method{word}({', '.join(map(str, arguments))}) -> {result}")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        fits = not kws and len(args) == len(self.arguments) and all(map(context.can_convert, args, self.arguments))
        return Signature(self.result, self.arguments, self) if fits else None

    def get_call_signatures(self) -> Any:
        return [Signature(self.result, self.arguments, None)], False

    def get_impl_key(self, sig: Any) -> Any:
        return MethodType


register_model(StructType)(models.OpaqueModel)
register_model(MethodType)(models.OpaqueModel)
lower_cast(StructType, StructType)(lambda context, builder, given, wanted, value: value)


@unbox(StructType)
def _unbox(kind: Any, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(instance, "address")
    value = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(value, is_error=c.pyapi.c_api_error())


@infer_getattr
class _Members(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return kind.members.get(name, (0, None))[1]


def _at(builder: Any, struct: Any, word: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(builder.bitcast(struct, _WORD.as_pointer()), [_WORD(word)]), kind.as_pointer())


@lower_getattr_generic(StructType)
def _read(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    word, member = kind.members[name]
    if isinstance(member, MethodType):
        return struct
    value = builder.load(_at(builder, struct, word, context.get_value_type(member)))
    if isinstance(member, StructType):
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, value)):
            context.call_conv.return_user_exc(builder, AttributeError, (f"{name} has not been set.",))
    return impl_ret_borrowed(context, builder, member, value)


@lower_setattr_generic(StructType)
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    word, member = signature.args[0].members[name]
    if isinstance(getattr(member, "dtype", member), StructType | MethodType):
        raise TypeError(f"Only Python may set {name}.")
    place = _at(builder, arguments[0], word, context.get_value_type(member))
    value = context.cast(builder, arguments[1], signature.args[1], member)
    old = builder.load(place)
    builder.store(value, place)
    if isinstance(member, types.Array):
        context.nrt.incref(builder, member, value)
        context.nrt.decref(builder, member, old)


def _ask_python(context: Any, builder: Any, method: MethodType, struct: Any, values: Any, result: Any) -> None:
    """Hand over the arguments as words. A random generator goes as its Python object."""
    words = [
        cgutils.create_struct_proxy(kind)(context, builder, value).parent
        if isinstance(kind, types.NumPyRandomGeneratorType)
        else value
        for kind, value in zip(method.arguments, values, strict=True)
    ]
    packed = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, words))
    # Python sets this flag once all is well. An interrupt can end its function before the first line.
    served = cgutils.alloca_once_value(builder, _WORD(0))
    function = ir.FunctionType(ir.VoidType(), [_POINTER, _WORD, _POINTER, _POINTER, _POINTER]).as_pointer()
    given = [struct, _WORD(method.word), *(builder.bitcast(place, _POINTER) for place in (packed, result, served))]
    builder.call(builder.load(_at(builder, struct, 0, function)), given)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(served))):
        context.call_conv.return_user_exc(builder, RaisedInPythonError)


@lower_builtin(MethodType, MethodType, types.VarArg(types.Any))
def _call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    method = signature.args[0]
    kinds = (types.voidptr, *signature.args[1:])
    word = _at(
        builder, arguments[0], method.word, context.call_conv.get_function_type(method.result, kinds).as_pointer()
    )
    result = cgutils.alloca_once(builder, context.get_value_type(method.result), zfill=True)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(word))):
        _ask_python(context, builder, method, arguments[0], arguments[1:], result)
    with cgutils.if_likely(builder, cgutils.is_not_null(builder, code := builder.load(word))):
        status, value = context.call_conv.call_function(builder, code, method.result, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        builder.store(value, result)
    return builder.load(result)
