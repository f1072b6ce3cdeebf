"""Inputs and comparisons that the torch and torchvision checks share."""

import contextlib
import os
import shutil
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from numpy.typing import NDArray

from pinmatrix_suite.checks.marks import no_attribute
from pinmatrix_suite.plugin import needs_machine

Array = NDArray[Any]
Function = Callable[..., Any]

NO_SCRIPT = no_attribute("script")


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


def filled(module: torch.nn.Module) -> torch.nn.Module:
    """Replaces the module's random initial weights, which differ between pins."""
    with torch.no_grad():
        for index, parameter in enumerate(module.parameters()):
            parameter.copy_(tensor(*parameter.shape, seed=100 + index) / 2)
    return module


def perceptron() -> torch.nn.Module:
    layers = torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4)
    return filled(torch.nn.Sequential(*layers)).eval()


def perceptron_in_numpy(x: Any) -> Any:
    w1, b1, w2, b2 = map(array, perceptron().parameters())
    return np.maximum(array(x) @ w1.T + b1, 0) @ w2.T + b2


def array(value: Any) -> Any:
    """In double precision, so that a reference made from it adds no error of its own."""
    if isinstance(value, torch.Tensor):
        wide = torch.complex128 if value.is_complex() else torch.float64
        value = value.detach().cpu().to(wide).numpy()
    return np.asarray(value) + np.float64(0)


def differentiate(function: Function, *inputs: torch.Tensor) -> list[torch.Tensor]:
    """The output, then each input's gradient. Uneven weights show what a plain sum would hide."""
    leaves = [each.detach().clone().requires_grad_() for each in inputs]
    output = function(*leaves)
    weights = coarse(output.numel(), seed=99).reshape(output.shape).to(output)
    return [output, *torch.autograd.grad(output, leaves, weights)]


def assert_close(actual: Any, expected: Any, tolerance: float = 1e-5, *, on: str = "") -> None:
    """Equal shapes, close values and no NaN. `on` is the device that must hold the result."""
    if on:
        assert actual.device.type == on, f"the result is on {actual.device}, not on {on}"
    got, wanted = array(actual), array(expected)
    assert got.shape == wanted.shape, f"the shape is {got.shape}, not {wanted.shape}"
    wrong = np.argwhere(np.atleast_1d(~np.isclose(got, wanted, rtol=tolerance, atol=tolerance)))
    if len(wrong):
        first = [np.atleast_1d(each)[tuple(wrong[0])] for each in (got, wanted)]
        raise AssertionError(
            f"{len(wrong)} of {got.size} values are wrong; "
            f"at {wrong[0].tolist()} it is {first[0]:.6g}, not {first[1]:.6g}"
        )


def assert_equal(actual: Any, expected: Any, *, on: str = "") -> None:
    assert_close(actual, expected, 0, on=on)


def assert_all_close(
    actual: Sequence[Any], expected: Sequence[Any], tolerance: float = 1e-5, *, on: str = ""
) -> None:
    for got, wanted in zip(actual, expected, strict=True):
        assert_close(got, wanted, tolerance, on=on)


@contextlib.contextmanager
def operators_run() -> Iterator[set[str]]:
    """After the block, the set holds the name of each operator and fused kernel that ran in it."""
    names: set[str] = set()
    with torch.autograd.profiler.profile() as profile:
        yield names
    names.update(event.name for event in profile.function_events)


def assert_ran(fragment: str, names: set[str]) -> None:
    assert any(fragment in name for name in names), f"no {fragment} among {sorted(names)}"


@contextlib.contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Seeds the CPU's global generator for the block alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextlib.contextmanager
def fusing_on_cpu() -> Iterator[None]:
    """The wheels lack LLVM, so the TorchScript fuser leaves the CPU alone unless told otherwise."""
    allowed, needs_llvm = torch._C._jit_can_fuse_on_cpu(), torch._C._jit_get_te_must_use_llvm_cpu()
    torch._C._jit_override_can_fuse_on_cpu(True)
    torch._C._jit_set_te_must_use_llvm_cpu(False)
    try:
        yield
    finally:
        torch._C._jit_override_can_fuse_on_cpu(allowed)
        torch._C._jit_set_te_must_use_llvm_cpu(needs_llvm)


def inductor(function: Function, device: str) -> Any:
    """torch.compile with its default back end, or a skip where this machine cannot build for it."""
    variable, usual = ("CXX", ["g++"]) if device == "cpu" else ("CC", ["gcc", "clang"])
    compilers = [os.environ[variable]] if variable in os.environ else usual
    needs_machine(f"a compiler: {' or '.join(compilers)}", any(map(shutil.which, compilers)))
    needs_machine("Python's C headers", Path(sysconfig.get_path("include"), "Python.h").exists())
    # Inductor imports it, though some releases require it only from Python 3.12 on.
    pytest.importorskip("setuptools", reason="needs setuptools")
    # The graph cache would hand over code for the vector instructions of some earlier run.
    return torch.compile(function, fullgraph=True, options={"fx_graph_cache": False})
