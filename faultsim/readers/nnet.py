"""Read the .nnet text format of ACAS Xu: ReLU layers, a linear output, and inputs in physical units."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from .. import limits
from ..checks import Floats
from ..errors import ModelError
from ..network import Network
from ..stages import InputStage, OutputStage

Line = tuple[int, Floats]
_HEADER_LINES = 7


def read_nnet(path: Path) -> Network:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = _numbers(iter(lambda: file.readline(limits.LINE_LENGTH.most + 1), ""))
        header = list(islice(lines, _HEADER_LINES))
        if len(header) < _HEADER_LINES:
            raise ModelError(f"it ends within its header of {_HEADER_LINES} lines; copy the file again")
        sizes = _sizes(header[0], header[1])
        input_stage, output_stage = _stages(header[3:], sizes[0], sizes[-1])
        weights, biases = [], []
        for k, (n_in, n_out) in enumerate(pairwise(sizes), start=1):
            weights.append(_block(lines, n_out, n_in, f"the weights of layer {k}"))
            biases.append(_block(lines, n_out, 1, f"the biases of layer {k}").ravel())
        if extra := next(lines, None):
            raise ModelError(f"line {extra[0]} comes after the last layer; correct the header's sizes, or remove it")
    activations = ["relu"] * (len(weights) - 1) + ["linear"]
    return Network.from_arrays(weights, biases, activations, input_stage=input_stage, output_stage=output_stage)


def _numbers(lines: Iterable[str]) -> Iterator[Line]:
    """The numbers of each line that has any, with its line number."""
    closed_by_comma = False
    for number, line in enumerate(lines, start=1):
        limits.LINE_LENGTH.check(len(line), f"line {number}")
        text = line.partition("//")[0].strip()
        if not (fields := text.replace(",", " ").split()):
            continue
        if closed_by_comma and not line.endswith("\n") and not text.endswith(","):
            raise ModelError(f"line {number} lacks its last comma, so the file may be cut short; copy it again")
        closed_by_comma = text.endswith(",")
        try:
            yield number, np.array(fields, np.float64)
        except ValueError as error:
            raise ModelError(f"line {number} ({text[:40]!r}) is not numbers between commas; "
                             "save it so, in UTF-8, and start comments with //") from error  # fmt: skip


def _sizes(counts: Line, listed: Line) -> list[int]:
    for number, values in (counts, listed):
        if not (np.isfinite(values) & (values >= 1) & (values == np.round(values))).all():
            raise ModelError(f"line {number} must hold whole numbers, 1 or more; correct the header")
    layers = int(counts[1][0])
    limits.LAYERS.check(layers, "the header")
    sizes = [int(size) for size in listed[1][: layers + 1]]
    if len(sizes) <= layers:
        raise ModelError(f"line {listed[0]} has {len(sizes)} sizes, and {layers} layers need {layers + 1}; correct it")
    if counts[1][1:2].tolist() != sizes[:1]:
        raise ModelError(f"lines {counts[0]} and {listed[0]} disagree on the number of inputs; correct the header")
    limits.NEURONS.check(max(sizes), "the header")
    limits.PARAMETERS.check(sum(n_in * n_out for n_in, n_out in pairwise(sizes)), "the header")
    return sizes


def _stages(lines: list[Line], inputs: int, outputs: int) -> tuple[InputStage, OutputStage]:
    """From the lines of minima, maxima, means and ranges. The last mean and range are those of every output."""
    absent = [values.tolist() == [0] for _, values in lines]
    absent[:2] = [all(absent[:2])] * 2  # With one input, a single 0 can be a real limit.
    lengths, defaults = (inputs, inputs, inputs + 1, inputs + 1), (-np.inf, np.inf, 0.0, 1.0)
    filled = []
    for (number, values), bare, length, default in zip(lines, absent, lengths, defaults, strict=True):
        idle = bare or (values == default).all()
        if not idle and len(values) != length:
            raise ModelError(f"line {number} has {len(values)} values; give {length}, or a bare 0 for no normalisation")
        filled.append(np.full(length, default) if idle else values)
    low, high, means, ranges = filled
    if not ranges.all():
        raise ModelError(f"line {lines[-1][0]} has a range of 0, by which nothing can be divided; write 1 instead")
    return (
        InputStage.of(inputs, low=low, high=high, scale=1 / ranges[:-1], shift=-means[:-1] / ranges[:-1]),
        OutputStage.of(outputs, scale=ranges[-1], shift=means[-1]),
    )


def _block(lines: Iterator[Line], rows: int, width: int, what: str) -> Floats:
    block, filled = np.empty(rows * width), 0
    for number, values in lines:
        if len(values) % width or filled + len(values) > block.size:
            raise ModelError(f"line {number} has {len(values)} values, which do not fit {what} ({rows} rows of "
                             f"{width}); look for a missing or extra value or line up to there")  # fmt: skip
        block[filled : filled + len(values)] = values
        filled += len(values)
        if filled == block.size:
            return block.reshape(rows, width)
    raise ModelError(f"it ends within {what}; copy the file again")
