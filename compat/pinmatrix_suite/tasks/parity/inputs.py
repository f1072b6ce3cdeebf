"""Makes a model's inputs: the user's own where given, and seeded ones for the rest."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinmatrix_suite.tasks.parity.case import BadFixture, Case, check_file, error_text
from pinmatrix_suite.tasks.parity.tensors import PACKED, Array

Feeds = dict[str, Any]

_LARGEST_NPZ_GB = 4
_BATCH, _LENGTH = 2, 16
_SEQUENCE_ITEMS = 3
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
# For an integer whose meaning is unknown, the first of these that the model accepts.
_GUESSES = ((1, 100), (0, 1), (1, 1))
# A fault such as a lost zero padding shows only where a whole window has one sign.
_SIGNS: dict[str, Callable[[Array], Array]] = {
    "mixed": lambda x: x,
    "negative": lambda x: -np.abs(x),
    "positive": np.abs,
}


@dataclass(frozen=True)
class Input:
    name: str
    kind: str  # As the runtime writes it: tensor(float), seq(tensor(int64)).
    shape: tuple[int, ...]
    given: Array | None = None
    limits: tuple[float, float] | None = None
    guessed: bool = False

    @property
    def element(self) -> str:
        if found := re.fullmatch(r"(?:optional\()?(?:seq\()?tensor\((\w+)\)+", self.kind):
            return _NUMPY_NAMES.get(found[1], found[1])
        limit = "only tensors and their sequences can be fed"
        raise BadFixture(f"the input `{self.name}` is a {self.kind}; {limit}")

    @property
    def is_whole(self) -> bool:
        return "int" in self.element or self.element == "bool"

    @property
    def is_free(self) -> bool:
        """A float of which nothing is known."""
        return self.given is None and self.limits is None and self.element != "string"

    def draw(self, seed: int, signs: str) -> Any:
        # Keyed by name, so that one input's settings do not change another's numbers.
        random = np.random.RandomState([seed, zlib.crc32(self.name.encode())])
        if "seq(" in self.kind:
            return [self._tensor(random, signs) for _ in range(_SEQUENCE_ITEMS)]
        return self._tensor(random, signs)

    def _tensor(self, random: np.random.RandomState, signs: str) -> Array:
        if self.given is not None:
            return self.given
        values: Any
        if self.element == "string":
            values = np.char.add("word", random.randint(100, size=self.shape).astype(str))
        elif self.limits is None:
            values = _SIGNS[signs](random.standard_normal(self.shape))
        elif self.is_whole:
            low, high = map(int, self.limits)
            values = random.randint(low, high + 1, self.shape, np.uint64 if low >= 0 else np.int64)
            values = np.asarray(values)
            if not values.any():  # Zeros alone hide all drift.
                values.flat[:1] = high or low
        else:
            values = random.uniform(*self.limits, self.shape)
        return np.asarray(values).astype(_dtype(self.element))

    def __str__(self) -> str:
        how = " to ".join(map(str, dict.fromkeys(self.limits or ["seeded"])))
        return f"{self.element}{list(self.shape)}, {how if self.given is None else 'given'}"


def plan(declared: Sequence[Any], case: Case) -> list[Input]:
    """`declared` is a session's get_inputs()."""
    names = [each.name for each in declared]
    arrays = _read_npz(case.npz) if case.npz else {}
    _must_exist(case.inputs, names, "`inputs`", "input")
    _must_exist(arrays, names, case.npz or "", "input")
    named = [part for each in declared for size in each.shape for part in _parts(size)]
    _must_exist(case.dims, named, "`dims`", "dimension")
    if both := sorted(arrays.keys() & case.inputs.keys()):
        raise BadFixture(f"`{both[0]}` is set both in `inputs` and in {case.npz}")
    settings = {name: {"value": array} for name, array in arrays.items()} | case.inputs
    sizes = _sizes(declared, settings) | case.dims
    return [_input(each, settings.get(each.name, {}), sizes) for each in declared]


def fit(inputs: list[Input], accepts: Callable[[list[Input]], bool]) -> list[Input]:
    """Narrows guessed integers where they must be: an index into a table of two, say."""
    guessed = [index for index, each in enumerate(inputs) if each.guessed]
    if not guessed or accepts(inputs):
        return inputs
    fitted = [replace(each, limits=_GUESSES[-1]) if each.guessed else each for each in inputs]
    for index in guessed:
        for limits in _GUESSES[:-1]:
            trial = [*fitted[:index], replace(fitted[index], limits=limits), *fitted[index + 1 :]]
            if accepts(trial):
                fitted = trial
                break
    return fitted


def draws(inputs: list[Input], seed: int) -> dict[str, Feeds]:
    """The sets of inputs to try, by the sign of their free floats."""
    chosen = list(_SIGNS) if any(each.is_free for each in inputs) else ["mixed"]
    return {signs: {each.name: each.draw(seed, signs) for each in inputs} for signs in chosen}


def _must_exist(asked: Iterable[str], known: list[str], where: str, what: str) -> None:
    for name in asked:
        if name not in known:
            has = ", ".join(dict.fromkeys(known)) or "none"
            raise BadFixture(f"{where} names `{name}`, which is no {what} of the model ({has})")


def _read_npz(path: str) -> dict[str, Array]:
    check_file(path)
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("save it with numpy.savez(file, INPUT_NAME=array)")
        with np.load(path, allow_pickle=False) as archive:
            if sum(each.file_size for each in archive.zip.infolist()) > _LARGEST_NPZ_GB * 1e9:
                raise ValueError(f"it unpacks to more than the limit of {_LARGEST_NPZ_GB} GB")
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise BadFixture(f"{path} is not a readable .npz file: {error_text(error)}") from None
    if not arrays:
        raise BadFixture(f"{path} holds no arrays")
    return arrays


def _parts(size: object) -> list[str]:
    """The names in a dimension. Exporters write a cache's length as `past + new`."""
    parts = [part.strip() for part in size.split("+")] if isinstance(size, str) else []
    return [part for part in parts if not part.isdecimal()]


def _sizes(declared: Sequence[Any], settings: dict[str, dict[str, Any]]) -> dict[str, int]:
    """Named dimensions: those that a given array or shape fixes, and the batch."""
    sizes = {each.shape[0]: _BATCH for each in declared if len(each.shape) > 1}
    for each in declared:
        chosen = settings.get(each.name, {})
        shape = chosen.get("shape") or np.asarray(chosen.get("value"), dtype=object).shape
        if len(shape) == len(each.shape):
            sizes |= dict(zip(each.shape, shape, strict=True))
    return {name: size for name, size in sizes.items() if isinstance(name, str)}


def _size(size: int | str | None, is_batch: bool, sizes: dict[str, int]) -> int:
    if isinstance(size, int) and size >= 0:
        return size
    if not isinstance(size, str) or not size:
        return _BATCH if is_batch else _LENGTH
    parts = [size] if size in sizes else [part.strip() for part in size.split("+")]
    return sum(int(part) if part.isdecimal() else sizes.get(part, _LENGTH) for part in parts)


def _input(declared: Any, settings: dict[str, Any], sizes: dict[str, int]) -> Input:
    rank = len(declared.shape)
    shape = [_size(size, not axis and rank > 1, sizes) for axis, size in enumerate(declared.shape)]
    if "seq(" in declared.type:  # The runtime does not tell the shape of the items.
        shape = [_LENGTH]
    made = Input(declared.name, declared.type, tuple(settings.get("shape", shape)))
    if "value" in settings:
        given = _converted(settings["value"], made, "`value`")
        is_fill = not given.shape and not isinstance(settings["value"], np.ndarray)
        given = np.full(made.shape, given) if is_fill else given
        return replace(made, shape=given.shape, given=given)
    if "range" in settings:
        _converted(settings["range"], made, "`range`")
        return replace(made, limits=tuple(settings["range"]))
    return _with_default_limits(made) if made.is_whole else made


def _with_default_limits(made: Input) -> Input:
    if "mask" in made.name.lower():
        return replace(made, limits=(1, 1))
    bits = 1 if made.element == "bool" else int(made.element.partition("int")[2])
    if bits > 8:
        return replace(made, limits=_GUESSES[0], guessed=True)
    low = -(2 ** (bits - 1)) if made.element.startswith("int") else 0
    return replace(made, limits=(low, low + 2**bits - 1))


def _converted(value: Any, made: Input, what: str) -> Array:
    """As the input's type, if nothing but a float's last digits is lost."""
    try:
        given = np.asarray(value)
        with np.errstate(all="ignore"):
            converted = given.astype(_dtype(made.element), order="C")
        if made.element == "string":
            fits = given.dtype.kind == "U"
        elif made.is_whole:
            fits = given.dtype.kind in "biuf" and np.array_equal(given, converted)
        else:
            fits = given.dtype.kind in "biuf" and (np.isinf(given) == np.isinf(converted)).all()
    except (ValueError, TypeError, OverflowError):
        fits = False
    if not fits:
        what = "the array" if isinstance(value, np.ndarray) else what
        subject = f"{what} for the input `{made.name}`"
        raise BadFixture(f"{subject} does not fit its type, {made.element}")
    return converted


def _dtype(element: str) -> np.dtype[Any]:
    if f"tensor({element})" in PACKED:
        return np.dtype(np.float32)
    return np.dtype(object if element == "string" else element)
