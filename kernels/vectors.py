"""An explicit vector type for Numba, on LLVM's generic operations, so that it runs on any processor.

Vectors take Python's arithmetic, comparison and bit operators. A number beside a vector is cast to its element
type and broadcast, so ``0.5 * v`` stays float32. Lanes never mix, so results do not depend on the width.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from .memory import primitive

Vector: TypeAlias = Any

_features = numba.config.CPU_FEATURES
AVX512 = "+avx512f" in (llvmlite.binding.get_host_cpu_features().flatten() if _features is None else _features)

STEP = 32 if AVX512 else 16
"""The lanes in a vector from `load`."""

_WIDE_BYTES = 256 if AVX512 else 64  # four rows of these fill half of the registers


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element} x {lanes})")

    @property
    def llvm(self) -> Any:
        floats = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
        return ir.VectorType(floats.get(self.element) or ir.IntType(self.bits), self.lanes)

    @property
    def bits(self) -> int:
        return int(getattr(self.element, "bitwidth", 1))

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, types.Float)

    @property
    def is_signed(self) -> bool:
        return bool(getattr(self.element, "signed", False))


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, target: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    scalar = context.cast(builder, value, kind, target.element)
    first = builder.insert_element(ir.Constant(target.llvm, ir.Undefined), scalar, ir.IntType(32)(0))
    return shuffle(builder, first, first, [0] * target.lanes)


def _common_type(kinds: Any) -> VectorType | None:
    vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
    numeric = all(isinstance(kind, VectorType | types.Number | types.Boolean) for kind in kinds)
    return vectors.pop() if len(vectors) == 1 and numeric else None


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, ...]:
    target = _common_type(kinds)
    assert target is not None
    return target, *(_broadcast(context, builder, v, kind, target) for v, kind in zip(values, kinds, strict=True))


def call_llvm(builder: Any, name: str, kind: VectorType, *args: Any) -> Any:
    signature = ir.FunctionType(kind.llvm, [arg.type for arg in args])
    suffix = f"v{kind.lanes}{'f' if kind.is_float else 'i'}{kind.bits}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), args)


def _compare(builder: Any, kind: VectorType, symbol: str, a: Any, b: Any) -> Any:
    if kind.is_float:
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if kind.is_signed else builder.icmp_unsigned)(symbol, a, b)


def _define(functions: list[Any], emit: Callable[..., Any], *, arity: int = 2, gives_mask: bool = False) -> None:
    """Give Python's ``functions`` the meaning ``emit(builder, vector type, *operands)`` on vectors."""

    def generic(_: Any, kinds: Any, __: Any) -> Any:
        kind = _common_type(kinds)
        return kind and (VectorType(types.boolean, kind.lanes) if gives_mask else kind)(*kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values))

    pairs = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
    for function in functions:
        infer_global(function)(type("VectorOperator", (AbstractTemplate,), {"generic": generic}))
        for pattern in pairs if arity == 2 else [(VectorType,)]:
            lower_builtin(function, *pattern)(lower)


def _define_arithmetic(name: str, on_floats: str, on_signed: str, on_unsigned: str) -> None:
    def emit(builder: Any, kind: VectorType, a: Any, b: Any) -> Any:
        return getattr(builder, on_floats if kind.is_float else on_signed if kind.is_signed else on_unsigned)(a, b)

    _define([getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")], emit)


def _define_comparison(function: Any, symbol: str) -> None:
    _define([function], lambda builder, kind, a, b: _compare(builder, kind, symbol, a, b), gives_mask=True)


for _row in [
    ("add", "fadd", "add", "add"),
    ("sub", "fsub", "sub", "sub"),
    ("mul", "fmul", "mul", "mul"),
    ("truediv", "fdiv", "", ""),
    ("and", "", "and_", "and_"),
    ("or", "", "or_", "or_"),
    ("xor", "", "xor", "xor"),
    ("lshift", "", "shl", "shl"),
    ("rshift", "", "ashr", "lshr"),
]:
    _define_arithmetic(*_row)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_comparison(getattr(operator, _name), _symbol)
_define([operator.neg], lambda builder, _, a: builder.fneg(a), arity=1)
_define([operator.invert], lambda builder, kind, a: builder.xor(a, ir.Constant(kind.llvm, [-1] * kind.lanes)), arity=1)
_define([abs], lambda builder, kind, a: call_llvm(builder, "fabs", kind, a), arity=1)


def _lanewise(kinds: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    kind = _common_type(kinds)
    return kind and (kind(*kinds), lambda c, builder, _, values: emit(builder, *_operands(c, builder, kinds, values)))


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, fused where the processor can."""
    return _lanewise((a, b, c), lambda builder, kind, *values: call_llvm(builder, "fmuladd", kind, *values))


@primitive
def maximum(_: Any, a: Any, b: Any) -> Any:
    """A NaN in ``a`` passes through."""
    return _lanewise((a, b), lambda builder, kind, x, y: builder.select(_compare(builder, kind, "<", x, y), y, x))


@primitive
def minimum(_: Any, a: Any, b: Any) -> Any:
    """A NaN in ``a`` passes through."""
    return _lanewise((a, b), lambda builder, kind, x, y: builder.select(_compare(builder, kind, ">", x, y), y, x))


@primitive
def copysign(_: Any, size: Any, sign: Any) -> Any:
    return _lanewise((size, sign), lambda builder, kind, *values: call_llvm(builder, "copysign", kind, *values))


@primitive
def sqrt(_: Any, a: Any) -> Any:
    return _lanewise((a,), lambda builder, kind, value: call_llvm(builder, "sqrt", kind, value))


@primitive
def rint(_: Any, a: Any) -> Any:
    return _lanewise((a,), lambda builder, kind, value: call_llvm(builder, "rint", kind, value))


@primitive
def like(_: Any, model: Any, number: Any) -> Any:
    """``number`` in every lane of a vector of the type of ``model``."""
    return _lanewise((model, number), lambda _, __, ___, value: value)


@primitive
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, (a, b), values[1:])[1:])

    kind = _common_type((a, b))
    return kind and (kind(mask, a, b), emit)


@primitive
def lane_bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit: zero if no lane is set."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


def _element_type(model: Any) -> Any:
    """The element type of a vector or pointer, or the type that ``np.float32`` and its like stand for."""
    return getattr(model, "element", None) or getattr(model, "instance_type", None) or model.dtype


@primitive
def convert(_: Any, vector: Any, model: Any) -> Any:
    """The values of ``vector`` in the element type of ``model``: a vector, a pointer or a NumPy scalar type."""
    target = VectorType(_element_type(model), vector.lanes)
    wider = target.bits > vector.bits
    if vector.is_float == target.is_float and vector.bits == target.bits:
        name = "bitcast"
    elif vector.is_float:
        name = ("fpext" if wider else "fptrunc") if target.is_float else "fptosi"
    elif target.is_float:
        name = "sitofp" if vector.is_signed else "uitofp"
    else:
        name = ("sext" if vector.is_signed else "zext") if wider else "trunc"
    return target(vector, model), lambda _, builder, __, values: getattr(builder, name)(values[0], target.llvm)


@primitive
def reinterpret(_: Any, vector: Any, model: Any) -> Any:
    """The bits of ``vector`` in the element type of ``model``, with as many lanes as they fill."""
    element = _element_type(model)
    target = VectorType(element, vector.lanes * vector.bits // element.bitwidth)
    return target(vector, model), lambda _, builder, __, values: builder.bitcast(values[0], target.llvm)


@primitive
def bits_of(_: Any, vector: Any) -> Any:
    """The bits of floats, as signed integers of the same size."""
    target = VectorType(types.Integer.from_bitwidth(vector.bits), vector.lanes)
    return target(vector), lambda _, builder, __, values: builder.bitcast(values[0], target.llvm)


def address(builder: Any, pointer: Any, at: Any, kind: VectorType) -> Any:
    return builder.bitcast(builder.gep(pointer, [at]), kind.llvm.as_pointer())


def loader(lanes: Callable[[int], int]) -> Callable[..., Any]:
    """A ``load(pointer, at)`` of ``lanes(bytes in an element)`` lanes."""

    def load(_: Any, pointer: Any, at: Any) -> Any:
        kind = VectorType(pointer.dtype, lanes(pointer.dtype.bitwidth // 8))
        return kind(pointer, types.intp), lambda _, builder, __, v: builder.load(
            address(builder, v[0], v[1], kind), align=1
        )

    return primitive(load)


load = loader(lambda _: STEP)
load_wide = loader(lambda size: _WIDE_BYTES // size)


@primitive
def store(_: Any, pointer: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], address(builder, values[0], values[1], vector), align=1)
        return context.get_dummy_value()

    return (types.none(pointer, types.intp, vector), emit) if pointer.dtype == vector.element else None


@primitive
def lanes_of(_: Any, vector: Any) -> Any:
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@primitive
def single(_: Any, number: Any) -> Any:
    """A vector of one lane, so that scalar callers share the vector code. `first_lane` is the way back."""
    kind = VectorType(types.unliteral(number), 1)
    return kind(number), lambda context, builder, _, values: _broadcast(context, builder, values[0], number, kind)


@primitive
def first_lane(_: Any, vector: Any) -> Any:
    return vector.element(vector), lambda _, builder, __, values: builder.extract_element(values[0], ir.IntType(32)(0))


def polynomial(coefficients: Callable[[int], list[float]]) -> Callable[..., Any]:
    """A polynomial of a vector. ``coefficients(bits)`` lists them for float32 or float64, the constant first."""

    def evaluate(_: Any, x: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            *lower, result = (ir.Constant(x.llvm, [float(c)] * x.lanes) for c in coefficients(x.bits))
            for coefficient in reversed(lower):
                result = call_llvm(builder, "fmuladd", x, result, values[0], coefficient)
            return result

        return x(x), emit

    return primitive(evaluate)


@primitive
def by_precision(_: Any, vector: Any, for_float32: Any, for_float64: Any) -> Any:
    """One of two constants, by the element type of ``vector``."""
    kind = types.unliteral(for_float32)
    return kind(vector, kind, kind), lambda _, __, ___, values: values[1 if vector.bits == 32 else 2]
