"""On PYTHONPATH, stands in for a GPU with the CPU. It tests our own code, and nothing of CUDA."""

import os
from types import SimpleNamespace

import numpy as np
import onnxruntime as ort

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
FAULT = os.environ["FAULT"]


class Session(ort.InferenceSession):
    def __init__(self, model, options, providers, **keywords):
        self.settings = {"use_tf32": "1", **providers[0][1]}
        self.name = providers[0][0]
        super().__init__(model, options, [CPU], **keywords)

    def get_providers(self):
        return [CPU] if FAULT == "session falls back" else [self.name, CPU]

    def get_provider_options(self):
        return {CUDA: self.settings | ({"use_tf32": "1"} if FAULT == "option lost" else {})}

    def get_provider_graph_assignment_info(self):
        name = CPU if FAULT == "nodes fall back" else self.name
        parts = super().get_provider_graph_assignment_info()
        return [SimpleNamespace(ep_name=name, get_nodes=part.get_nodes) for part in parts]

    def run(self, names, feeds):
        if self.name == CUDA and (self.settings["use_tf32"] == "1" or FAULT == "always rounds"):
            feeds = {k: x.astype(np.float16).astype(x.dtype) for k, x in feeds.items()}
        return super().run(names, feeds)


ort.InferenceSession = Session
ort.get_available_providers = lambda: [CUDA, CPU]
values = ort.OrtValue
from_numpy, from_shape = values.ortvalue_from_numpy, values.ortvalue_from_shape_and_type
values.ortvalue_from_numpy = lambda array, *device: from_numpy(array)
values.ortvalue_from_shape_and_type = lambda shape, kind, *device: from_shape(shape, kind)
values.device_name = lambda self: "cuda"
