"""Text, pickles and files: what one release writes, another has to read."""

import ast
import io
import pickle
import pickletools
import struct

import numpy as np

from pinmatrix_suite.checks.marks import feature, no_attribute
from pinmatrix_suite.checks.numpy.asserts import assert_same, one_of
from pinmatrix_suite.plugin.recording import RecordValue

BYTES = struct.pack("<3h", 1, -2, 3)


def pickled_by(module: str) -> bytes:
    """A pickle that calls what protocol 5 calls for an array, and looks for it in this module."""
    arguments = pickle.dumps((BYTES, np.dtype("<i2"), (3,), "C"), protocol=3)
    function = pickle.GLOBAL + f"{module}\n_frombuffer\n".encode()
    return function + arguments.removesuffix(pickle.STOP) + pickle.REDUCE + pickle.STOP


@feature("numpy.pickle.module")
def test_module(record_value: RecordValue) -> None:
    """The module that an array's pickle names, and which its reader must have."""
    pickled = pickle.dumps(np.array([1, -2, 3], np.int16), protocol=5)
    assert_same(pickle.loads(pickled), [1, -2, 3], "int16")
    texts = (text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str))
    record_value(next(texts))


@feature("numpy.pickle.from_numpy_1", unsupported=(ModuleNotFoundError, "'numpy.core"))
def test_from_numpy_1() -> None:
    """Load an array that NumPy 1 pickled with protocol 5."""
    assert_same(pickle.loads(pickled_by("numpy.core.numeric")), [1, -2, 3], "int16")


@feature("numpy.pickle.from_numpy_2", unsupported=(ModuleNotFoundError, "'numpy._core"))
def test_from_numpy_2() -> None:
    """Load an array that NumPy 2 pickled with protocol 5."""
    assert_same(pickle.loads(pickled_by("numpy._core.numeric")), [1, -2, 3], "int16")


@feature("numpy.file.npy")
def test_npy() -> None:
    """save writes version 1.0 of the .npy format, and load reads it."""
    file = io.BytesIO()
    np.save(file, np.array([1, -2, 3], "<i2"))
    saved = file.getvalue()
    magic, length = struct.unpack_from("<8sH", saved)
    header = ast.literal_eval(saved[10 : 10 + length].decode())
    assert magic == b"\x93NUMPY\x01\x00"
    assert header == {"descr": "<i2", "fortran_order": False, "shape": (3,)}
    assert saved[10 + length :] == BYTES
    assert_same(np.load(io.BytesIO(saved)), [1, -2, 3], "int16")


@feature("numpy.text.scalar_repr")
def test_scalar_repr(record_value: RecordValue) -> None:
    """How a list of scalars prints, as in a log or a generated file."""
    record_value(one_of(str([np.float64(0.5)]), "[0.5]", "[np.float64(0.5)]"))


@feature(
    "numpy.text.string_dtype", unsupported=[no_attribute("dtypes"), no_attribute("StringDType")]
)
def test_string_dtype() -> None:
    """An array of strings of any length does not cut a longer one short."""
    words = np.array(["b", "é"], np.dtypes.StringDType())
    words[0] = "longer " * 9
    assert (words + "!").tolist() == ["longer " * 9 + "!", "é!"]


@feature("numpy.text.string_functions", unsupported=no_attribute("strings"))
def test_string_functions() -> None:
    """The functions of numpy.strings answer as those of str do."""
    words = [" naïve", "banana ", ""]
    assert np.strings.strip(words).tolist() == [word.strip() for word in words]
    assert_same(np.strings.find(words, "na"), [word.find("na") for word in words], "int64")


@feature("numpy.text.slice", unsupported=[no_attribute("strings"), no_attribute("slice")])
def test_slice() -> None:
    """Slice each string of an array."""
    assert np.strings.slice(["naïve", "ab"], 1, 4).tolist() == ["aïv", "b"]
