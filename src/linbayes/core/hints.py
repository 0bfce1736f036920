"""Hints to the compiler and the processor, for use inside kernels. They change no result."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from linbayes.core.jit import is_jit_enabled


@intrinsic
def _no_overlap(_: Any) -> Any:
    """C's `restrict`: the kernel promises that its arrays do not overlap. The compiler otherwise tests every
    pair of them before a vector loop, which for a short loop costs as much as the loop.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for argument in builder.function.args:
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching array[index], for a tuple of indices. The processor foresees only regular strides."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        fields = context.make_array(array)(context, builder, arguments[0])
        cell = cgutils.get_item_pointer(context, builder, array, fields, cgutils.unpack_tuple(builder, arguments[1]))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(cell, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))])

    return types.void(array, types.UniTuple(types.intp, len(index))), generate


def _ignore(*_: Any) -> None:
    """An intrinsic cannot be called from plain Python."""


no_overlap: Any = _no_overlap if is_jit_enabled() else _ignore
prefetch: Any = _prefetch if is_jit_enabled() else _ignore
