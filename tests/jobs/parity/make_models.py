"""Writes the tests' models into the current folder. It runs in a group that has onnx."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from pinmatrix_suite.checks.onnxruntime.arrays import sample
from pinmatrix_suite.checks.onnxruntime.models import proto

NEGATE = "(float[3] x) => (float[3] y) {y = Neg(x)}"
LINEAR = "(float[N,64] x) => (float[N,32] y) {y = MatMul(x, w)}"
# The first output is right in any case: a gate that looks at it alone passes this.
PAD = """(float[1,1,4,4] x) => (float[1,1,4,4] first, float[1,1,H,W] y) {
    first = Neg(x)
    padded = Pad(x, pads)
    y = MaxPool<kernel_shape=[3,3]>(padded)
}"""
TEXT = """(int64[B,S] ids, int64[B,S] mask, int64[B,S] kinds) => (float[B,S,8] y) {
    a = Gather(words, ids)
    b = Gather(types, kinds)
    c = Gather(types, mask)
    d = Add(a, b)
    y = Mul(d, c)
}"""
PLAIN_TYPES = """(bool[2] b, string[2] s, uint8[4] u, float16 h, double[2] d, seq(float[16]) q)
    => (bool[2] b2, string[2] s2, uint8[4] u2, float16 h2, double[2] d2, seq(float[16]) q2) {
    b2 = Not(b) s2 = Identity(s) u2 = Identity(u) h2 = Neg(h) d2 = Log(d) q2 = Identity(q)
}"""
PACKED_TYPES = """(bfloat16[N,3] a, float8e4m3fn[5] e, int4[3] i, float k)
    => (bfloat16[3,N] y, float[5] z, float[3] j) {
    y = Transpose(a) z = Cast<to=1>(e) j = DequantizeLinear(i, k)
}"""
ENDLESS = """(float x) => (float y) <int64 n = {9000000000000}, bool go = {1}> {
    y = Loop(n, go, x) <body = g (int64 i, bool c, float a) => (bool d, float b) {
        d = Identity(c) b = Neg(a)
    }>
}"""
# The least int32 over -1 overflows, which x86 answers with SIGFPE.
OVERFLOW = """(int32[1] x) => (int32[1] y) <int32[1] least = {-2147483648}> {
    minus = Neg(x) one = Div(minus, x) y = Div(least, one)
}"""
CONV = "({0}[1,16,12,12] x) => ({0}[1,16,10,10] y) {{y = Conv(x, w)}}"
RESIZE = '(float[1,1,8,8] x) => (float[1,1,4,4] y) {y = Resize<antialias=1, mode="linear">(x, , s)}'
SPLIT = "(float[2,8] x) => (float[2,8] y, int64[2,N] z) {y = Sigmoid(x) z = NonZero(x)}"

MODELS = {
    "linear": proto(LINEAR, w=sample(64, 32)),
    "pad": proto(PAD, pads=np.array([0, 0, 1, 1, 0, 0, 1, 1])),
    # Fused, this Pad is wider than the pool allows: a real failure at creation.
    "wide": proto(PAD, pads=np.array([0, 0, 3, 3, 0, 0, 3, 3])),
    "text": proto(TEXT, words=sample(200, 8), types=sample(2, 8)),
    "plain": proto(PLAIN_TYPES),
    "packed": proto(PACKED_TYPES, opset=21, ir=10),
    "endless": proto(ENDLESS),
    "overflow": proto(OVERFLOW),
    "random": proto("(float[3] x) => (float[3] y) {y = RandomNormalLike(x)}"),
    "nan": proto("(float[3] x) => (float[3] y) {z = Sub(x, x) y = Div(z, z)}"),
    "conv": proto(CONV.format("float"), w=sample(16, 16, 3, 3)),
    "conv64": proto(CONV.format("double"), w=sample(16, 16, 3, 3, dtype=np.float64)),
    "resize": proto(RESIZE, opset=18, s=np.array([1, 1, 0.5, 0.5], np.float32)),
    "split": proto(SPLIT),
    "strings": proto("(string[2] x) => (string[4] y) {y = Concat<axis=0>(x, x)}"),
    "ir": proto(NEGATE, ir=60),
    "opset": proto(NEGATE, opset=90),
}
for name, model in MODELS.items():
    onnx.save(model, f"{name}.onnx")

for name in ("external", "no-data", "short-data", "lfs-data"):
    model = proto(LINEAR, w=sample(64, 32))
    model.metadata_props.add(key="location", value="not a file")
    onnx.save(model, f"{name}.onnx", save_as_external_data=True, location=f"{name}.bin")
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 8192\n"
Path("no-data.bin").unlink()
Path("short-data.bin").write_bytes(bytes(100))
Path("lfs-data.bin").write_text(POINTER)
Path("lfs.onnx").write_text(POINTER)
Path("truncated.onnx").write_bytes(Path("linear.onnx").read_bytes()[:4000])

options = ort.SessionOptions()
options.optimized_model_filepath = "linear.ort"
ort.InferenceSession("linear.onnx", options)
