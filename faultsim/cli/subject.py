"""What a command studies: a network and its data, from files, from a range or from the built-in example."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import checks
from ..checks import Floats
from ..errors import InputError
from ..network import Network
from ..readers.tables import Dataset, load_dataset, random_inputs
from ..readers.tables.table import listing
from ..reports.wording import counted
from . import parsing
from .options import DataOptions, ModelOptions

_EXAMPLE_RANGE = "0:1"
_DRAWN_ROWS = 1000


@dataclass(frozen=True)
class Samples:
    source: str
    x: Floats
    input_names: tuple[str, ...] | None
    targets: Floats | None
    labels: NDArray[np.int64] | None
    numbers: NDArray[np.int64]
    """Each row's place in the source."""

    @classmethod
    def of(cls, source: str, data: Dataset) -> "Samples":
        width, targets = data.x.shape[1], None if data.targets is None else data.targets.to_numpy()
        x, names = checks.as_rows(data.x, width), checks.column_names(data.x, width)
        return cls(source, x, names, targets, data.labels, np.arange(len(x)))

    @property
    def y(self) -> NDArray[Any] | None:
        return self.labels if self.targets is None else self.targets

    def __len__(self) -> int:
        return len(self.x)

    def __str__(self) -> str:
        return f"{counted(len(self), 'input')} from {self.source}"

    @property
    def described(self) -> str:
        """With the columns, since a model does not record their order."""
        return f"{self}, in the order {listing(self.input_names)}" if self.input_names else str(self)

    def take(self, rows: NDArray[Any], source: str) -> "Samples":
        targets, labels = (None if values is None else values[rows] for values in (self.targets, self.labels))
        return replace(self, source=source, x=self.x[rows], targets=targets, labels=labels, numbers=self.numbers[rows])

    def drawn(self, count: int, seed: int) -> NDArray[np.int64]:
        return np.sort(np.random.default_rng(seed).choice(len(self), count, replace=False))

    def sample(self, count: int | None, seed: int) -> "Samples":
        if count is None or count >= len(self):
            return self
        return self.take(self.drawn(count, seed), f"a sample of the {len(self):,} in {self.source}")


def load_model(path: Path | None, options: ModelOptions) -> tuple[Network, str]:
    """The network and its name."""
    from ..readers.models import load_network

    if path is None:
        example = Network.random([2, 8, 8, 2], weight_range=5, seed=1)
        return load_network(example, **options.keywords()), "the built-in example, a random sigmoid network"
    return load_network(path.expanduser(), **options.keywords()), str(path)


def with_example_inputs(model: Path | None, options: DataOptions) -> DataOptions:
    return replace(options, range=_EXAMPLE_RANGE) if model is None and options.range is None else options


def load_samples(path: Path | None, net: Network, options: DataOptions, seed: int) -> Samples:
    if path is not None:
        if options.range is not None:
            raise InputError("--range draws inputs in place of DATA; give one or the other")
        return read_samples(path, net, options).sample(options.rows, seed)
    if options.range is None:
        raise InputError("there are no inputs; give a DATA file after the model, or draw them with --range LOW:HIGH")
    for name, value in (options.columns() | options.layout()).items():
        if value is not None:
            raise InputError(f"--{name} describes a DATA file, and there is none; give one, or leave the option out")
    low, high = zip(*parsing.ranges(options.range), strict=True)
    if len(low) not in (1, net.n_inputs):
        raise InputError(f"--range has {len(low)} ranges for {net.n_inputs} inputs; give one for all, or one an input")
    drawn = random_inputs(net, low, high, options.rows or _DRAWN_ROWS, seed)
    return Samples.of(f"the range {options.range}", Dataset(drawn))


def read_samples(path: Path, net: Any, options: DataOptions) -> Samples:
    return Samples.of(str(path), load_dataset(path, net, **options.columns(), **options.layout()))


def read_test(path: Path, net: Network, options: DataOptions, samples: Samples, seed: int) -> Samples:
    """A second file, with its columns in the order of the first."""
    test = read_samples(path, net, options).sample(options.rows, seed)
    names, own = samples.input_names, test.input_names
    if names and own and names != own and sorted(set(names)) == sorted(own):
        return replace(test, x=test.x[:, [own.index(name) for name in names]], input_names=names)
    return test


def load_subject(
    model: Path | None, data: Path | None, model_options: ModelOptions, options: DataOptions, seed: int
) -> tuple[Network, str, Samples]:
    net, name = load_model(model, model_options)
    return net, name, load_samples(data, net, with_example_inputs(model, options), seed)
