"""`faultsim harden`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

import faultsim as fs

from ...errors import InputError
from .. import effort, options
from ..faults import make_fault

if TYPE_CHECKING:
    from ..subject import Samples

_HELD_OUT = 0.2
_QUADRATURE_VALUES = 16


def harden(
    context: Context,
    model: options.Model = None,
    data: options.Data = None,
    *,
    max_rmse: Annotated[
        float,
        Option(metavar="ERROR", help="The RMSE to keep within: from the targets, or else from the model's outputs."),
    ],
    beta: Annotated[float, Option(metavar="NUMBER", help="How much an even spread of relevance is worth.")] = 0.0,
    fault: options.Noise = "uniform",
    size: options.Size = None,
    validation: Annotated[
        float | None, Option(metavar="SHARE", help="Rows that only check the limit: a fifth, or all but 5,000.")
    ] = None,
    max_iterations: Annotated[int | None, Option(metavar="N", help="By default 5,000, fewer for a large job.")] = None,
    test: options.Test = None,
    threads: options.Threads = None,
    unit: options.UnitOptions,
    output: options.OutputOptions,
    data_options: options.DataOptions,
    model_options: options.ModelOptions,
) -> int:
    """Retrain a network so that faults in its neurons move it less.

    The gain is confirmed by a sweep of the --test inputs, or of a fifth of DATA that is held out. The network is
    written to --out. Gates: D, rmse and total_relevance, after hardening.
    """
    from ...reports.harden import GATED, NATIVE, ONNX, harden_section, network_files
    from ..subject import load_subject, read_test
    from ..task import Task

    task = Task(context, output, GATED)
    noise = make_fault(fault, {"size": 0.1}, size=size, **unit.keywords())
    _refuse_to_overwrite(model, [output.out / name for name in (ONNX, NATIVE)] if output.out else [])
    net, name, samples = load_subject(model, data, model_options, data_options, task.seed)
    fitted, held = (
        (samples, read_test(test, net, data_options, samples, task.seed)) if test else _split(samples, task.seed)
    )
    held = held.sample(effort.rows_to_sweep(net, sum(net.sizes) * _QUADRATURE_VALUES), task.seed)
    task.show({name: net}, fitted.described, f"confirmed on {held}")

    hardened = fs.harden(
        net,
        fitted.x,
        fitted.y,
        max_rmse=max_rmse,
        beta=beta,
        fault=noise,
        validation=validation,
        max_iterations=max_iterations,
        seed=task.seed,
    )
    change = fs.improvement(net, hardened, held.x, held.y, fault=noise, threads=threads)
    before, after = (fs.analyze(each, held.x, None, threads) for each in (net, hardened))
    reference = "the original network's outputs" if fitted.y is None else "the targets"
    objective = f"ln R - {beta:g} H" if beta else "R"
    method = [f"{objective} was lowered on {fitted}, with the RMSE from {reference} held within {max_rmse:g}."]
    if validation != 0:
        method.append("Part of those rows only checked the limit; --validation 0 fits them all.")
    files = network_files(hardened) if output.out else {}
    return task.deliver(harden_section(change, before, after, max_rmse, method, files))


def _refuse_to_overwrite(model: Path | None, written: list[Path]) -> None:
    if model and model.expanduser().resolve() in [path.expanduser().resolve() for path in written]:
        raise InputError(f"the hardened network would replace {model} itself; choose another --out")


def _split(samples: "Samples", seed: int) -> "tuple[Samples, Samples]":
    import numpy as np

    if len(samples) < 2:
        raise InputError("one input cannot be both fitted and held out; give more rows, or a --test file")
    held = samples.drawn(math.ceil(_HELD_OUT * len(samples)), seed)
    fitted = np.delete(np.arange(len(samples)), held)
    return samples.take(fitted, samples.source), samples.take(held, f"{samples.source}, held out")
