"""What processors can do and Python cannot say. LLVM has a form of each for every machine."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from stream_nb.jit import Ints

LINE = 8  # words in a cache line


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _address(context: Any, builder: Any, array: Any, args: Any) -> Any:
    return builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])


def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        to_read_soon = map(ir.IntType(32), (0, 3, 1))
        address = _address(context, builder, array, args)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *to_read_soon)
        return context.get_dummy_value()

    return numba.void(array, index), emit


def _least_xor(_context: Any, array: Any, index: Any, _value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        line = ir.VectorType(args[2].type, LINE)
        address = builder.bitcast(_address(context, builder, array, args), line.as_pointer())
        values = line(None)
        for lane in range(LINE):
            values = builder.insert_element(values, args[2], ir.IntType(32)(lane))
        differences = builder.xor(builder.load(address, align=8), values)
        return _call(builder, f"llvm.vector.reduce.umin.v{LINE}i64", args[2].type, differences)

    return numba.int64(array, index, numba.int64), emit


def _count_bits(_context: Any, _value: Any) -> Any:
    return numba.int64(numba.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


def _rarely(_context: Any, _condition: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.expect.i1", args[0].type, args[0], cgutils.false_bit)

    return numba.boolean(numba.boolean), emit


prefetch: Callable[[Ints, int], None] = intrinsic(_prefetch)
# The least, without sign, of array[index : index + LINE] ^ value.
least_xor: Callable[[Ints, int, int], int] = intrinsic(_least_xor)
count_bits: Callable[[int], int] = intrinsic(_count_bits)
# The condition itself; the compiler keeps its registers for the other branch.
rarely: Callable[[bool], bool] = intrinsic(_rarely)
