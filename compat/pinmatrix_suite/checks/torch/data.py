"""Inputs and models that are the same on every pin, for the torch and torchvision checks."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[..., Any]


def sample(*shape: int, seed: int = 0) -> Array:
    """Float32 in [-1, 1), from the one NumPy generator whose stream is frozen for good."""
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype(np.float32)


def pixels(*shape: int, seed: int = 0) -> Array:
    return np.random.RandomState(seed).randint(0, 256, shape).astype(np.uint8)


def tensor(*shape: int, seed: int = 0) -> torch.Tensor:
    return torch.from_numpy(sample(*shape, seed=seed))


def coarse(*shape: int, seed: int = 0) -> torch.Tensor:
    """Eighths, which every type from float8 up holds exactly: a cast loses nothing."""
    return torch.from_numpy(np.round(sample(*shape, seed=seed) * 8) / 8)


def array(value: Any) -> Any:
    """In double precision, so that a reference made from it adds no error of its own."""
    if isinstance(value, torch.Tensor):
        wide = torch.complex128 if value.is_complex() else torch.float64
        value = value.detach().cpu().to(wide).numpy()
    return np.asarray(value) + np.float64(0)


def filled(module: torch.nn.Module) -> torch.nn.Module:
    """Replaces the module's random initial weights, which differ between pins."""
    with torch.no_grad():
        for index, parameter in enumerate(module.parameters()):
            parameter.copy_(tensor(*parameter.shape, seed=100 + index) / 2)
    return module


def perceptron() -> torch.nn.Module:
    layers = torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4)
    return filled(torch.nn.Sequential(*layers)).eval()


@contextlib.contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Seeds the CPU's global generator for the block alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
