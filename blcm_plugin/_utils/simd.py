"""Sixteen floats, of single or double precision, as one value inside kernels.

The E-step's loops are too short and too indirect for the automatic vectorizer. LLVM lowers these
operations to whatever vector instructions the processor has. Nothing here checks bounds.
"""

from collections.abc import Callable
from math import factorial, log
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # its own types count the hidden first argument

WIDTH = 16
_FAST = ("contract", "nnan", "nsz")
# For each bit width: the bits of the mantissa, the degree of exp's series, and the lowest argument of exp.
_FORMATS = {32: (23, 6, -60.0), 64: (52, 12, -230.0)}


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), context.get_value_type(_Lanes(array.dtype)).as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), WIDTH)(order))


def _build_sum(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right, flags=_FAST)


def _build_product(builder: Any, left: Any, right: Any) -> Any:
    return builder.fmul(left, right, flags=_FAST)


def _build_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments), align=4)

    return _Lanes(array.dtype)(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _Lanes(array.dtype)), build


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)(ir.Undefined)
        return _shuffle(builder, builder.insert_element(vector, arguments[0], ir.IntType(32)(0)), [0] * WIDTH)

    return _Lanes(value)(value), build


def _define_operator(operate: Callable[[Any, Any, Any], Any]) -> Any:
    def apply(_: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, signature, pair: operate(builder, *pair)

    return intrinsic(apply)


def _define_reduction(operate: Callable[[Any, Any, Any], Any]) -> Any:
    def reduce(_: Any, lanes: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = arguments[0]
            for distance in (8, 4, 2, 1):
                vector = operate(builder, vector, _shuffle(builder, vector, [i ^ distance for i in range(WIDTH)]))
            return builder.extract_element(vector, ir.IntType(32)(0))

        return lanes.dtype(lanes), build

    return intrinsic(reduce)


add, multiply, take_maximum = map(_define_operator, (_build_sum, _build_product, _build_maximum))
sum_lanes, find_maximum = map(_define_reduction, (_build_sum, _build_maximum))


@intrinsic
def exponentiate(_: Any, lanes: Any) -> Any:
    """exp(x) for x <= 0, as 2**n exp(r) with |r| <= log(2) / 2."""
    bit_width = lanes.dtype.bitwidth
    mantissa_bits, degree, lowest = _FORMATS[bit_width]

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, integers = arguments[0].type, ir.VectorType(ir.IntType(bit_width), WIDTH)

        def multiply_add(left: Any, right: Any, constant: float) -> Any:
            return _build_sum(builder, _build_product(builder, left, right), floats([constant] * WIDTH))

        x = _build_maximum(builder, arguments[0], floats([lowest] * WIDTH))
        offset = 1.5 * 2**mantissa_bits  # adding it leaves the nearest integer in the low bits
        shifted = multiply_add(x, floats([1 / log(2)] * WIDTH), offset)
        n = builder.fsub(shifted, floats([offset] * WIDTH))
        r = _build_sum(builder, x, _build_product(builder, n, floats([-log(2)] * WIDTH)))
        series = floats([1 / factorial(degree)] * WIDTH)
        for power in reversed(range(degree)):
            series = multiply_add(series, r, 1 / factorial(power))
        exponent = builder.shl(builder.bitcast(shifted, integers), integers([mantissa_bits] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), floats)

    return lanes(lanes), build
