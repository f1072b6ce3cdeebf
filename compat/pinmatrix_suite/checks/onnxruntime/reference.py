"""The operators in NumPy, at float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pinmatrix_suite.tasks.parity.tensors import Array


def windows(x: Array, size: int, pad: int = 0) -> Array:
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    return sliding_window_view(padded, (size, size), axis=(2, 3))


def conv(x: Array, w: Array, pad: int = 0) -> Array:
    return np.asarray(np.einsum("nchwij,ocij->nohw", windows(x, w.shape[-1], pad), w))


def softmax(x: Array) -> Array:
    grown = np.exp(x.astype(np.float64) - x.max(axis=-1, keepdims=True))
    return np.asarray(grown / grown.sum(axis=-1, keepdims=True))


def attention(q: Array, k: Array, v: Array, heads: int) -> Array:
    """Each argument is (batch, sequence, heads * size)."""
    shape = q.shape
    q, k, v = (x.astype(np.float64).reshape(*shape[:2], heads, -1) for x in (q, k, v))
    weights = softmax(np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1]))
    return np.asarray(np.einsum("bhqk,bkhd->bqhd", weights, v).reshape(shape))


def lstm(x: Array, w: Array, r: Array) -> Array:
    """The hidden state after each step. ONNX orders the gates input, output, forget, cell."""
    hidden = cell = np.zeros((x.shape[1], r.shape[1]))
    states = []
    for step in x:
        *gates, candidate = np.split(step @ w.T + hidden @ r.T, 4, axis=1)
        take, show, keep = (1 / (1 + np.exp(-gate)) for gate in gates)
        cell = keep * cell + take * np.tanh(candidate)
        hidden = show * np.tanh(cell)
        states.append(hidden)
    return np.stack(states)
