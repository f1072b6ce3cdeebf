"""On PYTHONPATH, makes onnxruntime give a wrong answer to everything."""

import numpy as np
import onnxruntime as ort


def spoil(value):
    if isinstance(value, list):
        return [spoil(each) for each in value]
    if isinstance(value, dict):
        return {key: each + 1 for key, each in value.items()}
    if not isinstance(value, np.ndarray) or not value.size:
        return value
    if value.dtype == object:
        return np.asarray(value + "?")
    return np.asarray(~value if value.dtype.kind in "biu" else value + 1 + abs(value) / 4)


def spoiling(method):
    return lambda *arguments: spoil(method(*arguments))


ort.InferenceSession.run = spoiling(ort.InferenceSession.run)
ort.OrtValue.numpy = spoiling(ort.OrtValue.numpy)
run_async = ort.InferenceSession.run_async
ort.InferenceSession.run_async = lambda self, names, feeds, callback, data: run_async(
    self, names, feeds, lambda y, *rest: callback(spoil(y), *rest), data
)
