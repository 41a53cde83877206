"""Sixteen single-precision numbers as one value, for loops that the compiler does not vectorise by itself.

LLVM maps these to whatever vector instructions the processor has. Offsets count elements from the
start of a C-ordered array of any shape, and are not checked.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from tightfit._utils.arrays import Floats

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)
_BYTES = 4 * WIDTH


def aligned_zeros(*shape: int) -> Floats:
    """A single-precision array that starts on a vector's boundary, so that no vector straddles two cache lines."""
    count = math.prod(shape)
    room = np.zeros(count + WIDTH, np.float32)
    start = -room.__array_interface__["data"][0] % _BYTES // room.itemsize
    return room[start : start + count].reshape(shape)


def aligned(values: Floats) -> Floats:
    """A copy that is aligned likewise."""
    copy = aligned_zeros(*values.shape)
    copy[...] = values
    return copy


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("tightfit.Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _lanewise(emit: Callable[..., Any]) -> Any:
    return lambda context, builder, signature, args: emit(builder, *args)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The numbers from `offset` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _LANES(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write the lanes from `offset` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _LANES), emit


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(builder: Any, number: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES([0] * WIDTH))

    return _LANES(types.float32), _lanewise(emit)


@intrinsic
def counting(typing: Any) -> Any:
    """0, 1, 2 and so on."""
    return _LANES(), _lanewise(lambda builder: _VECTOR([float(lane) for lane in range(WIDTH)]))


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def emit(builder: Any, *args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f32"), args)

    return _LANES(_LANES, _LANES, _LANES), _lanewise(emit)


@intrinsic
def divide(typing: Any, a: Any, b: Any) -> Any:
    """a / b."""
    return _LANES(_LANES, _LANES), _lanewise(lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """The larger of a and b in each lane."""
    return _LANES(_LANES, _LANES), _lanewise(_larger)


@intrinsic
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _LANES(_LANES, _LANES, _LANES, _LANES), _lanewise(emit)


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The largest of the lanes."""

    def emit(builder: Any, lanes: Any) -> Any:
        for step in (8, 4, 2, 1):
            swapped = builder.shuffle_vector(lanes, lanes, _INDICES([lane ^ step for lane in range(WIDTH)]))
            lanes = _larger(builder, lanes, swapped)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return types.float32(_LANES), _lanewise(emit)
