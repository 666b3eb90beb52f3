"""A 64-byte vector type for Numba: 16 float32 or 8 float64 lanes. LLVM lowers it to whatever the CPU has.

Arrays are flat, and `load` and `store` count in whole vectors. Vectors support `+`, `-`, `*` and `/`. Products may
be contracted into fused multiply-adds, but nothing is reordered, so results repeat exactly.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from qml_classifier.engine.fused.layout import VECTOR_BYTES

_INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    data = context.make_array(kind)(context, builder, arguments[0]).data
    vectors = builder.bitcast(data, context.get_value_type(Vector(kind.dtype)).as_pointer())
    return builder.gep(vectors, [arguments[1]])


def _shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INDEX, len(picks)), picks))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@intrinsic
def splat(typing: Any, like: Any, number: Any) -> Any:
    """`number` in every lane of a vector with the dtype of the array `like`."""
    vector = Vector(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), None)
        first = builder.insert_element(empty, arguments[1], _INDEX(0))
        return _shuffle(builder, first, first, [0] * vector.lanes)

    return vector(like, like.dtype), generate


@intrinsic
def lanes_of(typing: Any, like: Any) -> Any:
    """The number of lanes for the dtype of the array `like`, as a constant."""
    lanes = Vector(like.dtype).lanes
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, lanes)


@intrinsic
def exchange(typing: Any, low: Any, high: Any, bit: Any) -> Any:
    """Swap bit number `bit` of the lane index with the bit that tells `low` from `high`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        results = [cgutils.alloca_once_value(builder, vector) for vector in arguments[:2]]
        done = builder.append_basic_block()
        switch = builder.switch(arguments[2], done)
        for number in range(low.lanes.bit_length() - 1):
            switch.add_case(arguments[2].type(number), case := builder.append_basic_block())
            builder.position_at_end(case)
            mask = 1 << number
            for result, side in zip(results, (0, mask), strict=True):
                picks = [low.lanes * bool(lane & mask) + (lane & ~mask | side) for lane in range(low.lanes)]
                builder.store(_shuffle(builder, arguments[0], arguments[1], picks), result)
            builder.branch(done)
        builder.position_at_end(done)
        return context.make_tuple(builder, signature.return_type, [builder.load(r) for r in results])

    return types.UniTuple(low, 2)(low, high, types.intp), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract", "nsz"))

        return left(left, right), generate

    @overload(operation)
    def _(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(left, Vector) and left == right else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def _negate(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, signature, arguments: builder.fneg(arguments[0])


@overload(operator.neg)
def _(vector: Any) -> Any:
    def implementation(vector: Any) -> Any:
        return _negate(vector)

    return implementation if isinstance(vector, Vector) else None
