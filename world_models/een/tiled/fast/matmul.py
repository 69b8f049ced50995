"""A matrix product for small batches, with no cost a call and no packing at run time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from eendream.jit import compiled

# A block of results that fits the vector registers of AVX2, AVX-512 and NEON alike.
ROWS, LANES = 6, 16
ROWS_IN_CACHE = 16 * ROWS
PREFETCH_LINES = 48  # with few rows, waiting for the weights is the whole cost


def pack(weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """A layer as panels of LANES outputs: (panels, 1 + inputs, LANES), with the bias first."""
    table = np.pad(np.column_stack([bias, weight]), ((0, -len(bias) % LANES), (0, 0)))
    return np.ascontiguousarray(table.reshape(-1, LANES, table.shape[1]).swapaxes(1, 2), np.float32)


@intrinsic
def _block(typing: Any, panel: Any, depth: Any, sources: Any, targets: Any) -> Any:
    """ROWS rows times one panel, given by address. Numba has no vector type, so this is LLVM."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        panel, depth, sources, targets = arguments
        scalar, vector = ir.FloatType(), ir.VectorType(ir.FloatType(), LANES)
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        read_data_soon = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")

        def element(address: Any, kind: Any, index: Any) -> Any:
            return builder.gep(builder.inttoptr(address, kind.as_pointer()), [index])

        bias = builder.load(element(panel, vector, depth.type(0)), align=4)
        sums = [cgutils.alloca_once_value(builder, bias) for _ in range(ROWS)]
        with cgutils.for_range(builder, depth) as loop:
            line = builder.add(loop.index, depth.type(1))
            weights = builder.load(element(panel, vector, line), align=4)
            ahead = element(panel, vector, builder.add(line, depth.type(PREFETCH_LINES)))
            builder.call(prefetch, [builder.bitcast(ahead, cgutils.voidptr_t), *read_data_soon])
            for source, total in zip(cgutils.unpack_tuple(builder, sources), sums, strict=True):
                value = builder.load(element(source, scalar, loop.index))
                first = builder.insert_element(vector(None), value, depth.type(0))
                spread = builder.shuffle_vector(first, first, everywhere)
                product = builder.fmul(spread, weights, flags=["fast"])
                builder.store(builder.fadd(builder.load(total), product, flags=["fast"]), total)
        for target, total in zip(cgutils.unpack_tuple(builder, targets), sums, strict=True):
            builder.store(builder.load(total), element(target, vector, depth.type(0)), align=4)

    return types.void(panel, depth, sources, targets), generate


@compiled
def _addresses(array: np.ndarray, row: int, column: int) -> tuple[Any, ...]:
    """Of ROWS rows. Past the last row it repeats that one."""
    start, step, last = np.int64(array.ctypes.data) + 4 * column, array.strides[0], len(array) - 1
    return (
        start + step * row,
        start + step * min(row + 1, last),
        start + step * min(row + 2, last),
        start + step * min(row + 3, last),
        start + step * min(row + 4, last),
        start + step * min(row + 5, last),
    )


@compiled
def multiply(x: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (M, panels * LANES) from `x` (M, inputs). Both are float32 with dense rows."""
    assert x.shape[1] + 1 == panels.shape[1] and out.shape == (len(x), len(panels) * LANES)
    assert x.itemsize == 4 and (x.strides[1] == 4 or x.size == 0)
    for first in range(0, len(x), ROWS_IN_CACHE):
        for number in range(len(panels)):
            panel = np.int64(panels.ctypes.data) + number * panels.strides[0]
            for row in range(first, min(first + ROWS_IN_CACHE, len(x)), ROWS):
                targets = _addresses(out, row, number * LANES)
                _block(panel, x.shape[1], _addresses(x, row, 0), targets)  # type: ignore[call-arg]
