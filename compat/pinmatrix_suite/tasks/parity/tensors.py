"""The element types that NumPy lacks, by the runtime's names for them."""

from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]


class Packing(NamedTuple):
    code: int  # In ONNX's TensorProto.DataType.
    bits: int


PACKED = {
    "tensor(bfloat16)": Packing(16, 16),
    "tensor(float8e4m3fn)": Packing(17, 8),
    "tensor(float8e4m3fnuz)": Packing(18, 8),
    "tensor(float8e5m2)": Packing(19, 8),
    "tensor(float8e5m2fnuz)": Packing(20, 8),
    "tensor(uint4)": Packing(21, 4),
    "tensor(int4)": Packing(22, 4),
    "tensor(float4e2m1)": Packing(23, 4),
    "tensor(float8e8m0)": Packing(24, 8),
    "tensor(uint2)": Packing(25, 2),
    "tensor(int2)": Packing(26, 2),
}
