"""`faultsim rank`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context

import faultsim as fs

from ...errors import InputError
from .. import index_options, options


def rank(
    context: Context,
    files: Annotated[
        list[Path], Argument(metavar="MODEL... DATA", help="The candidates, then the table. With --range, no table.")
    ],
    *,
    size: options.Size = None,
    space: index_options.SpaceOptions,
    unit: options.UnitOptions,
    number_format: options.FormatOptions,
    loss: index_options.LossOptions,
    dynamic: index_options.DynamicOptions,
    output: options.OutputOptions,
    running: options.RunOptions,
    data_options: options.DataOptions,
    model_options: options.ModelOptions,
) -> int:
    """Compare networks by error, robustness and index.

    The candidates split the confidence, so that all their indices hold together. Gates: gamma and error, of the worst
    candidate.
    """
    from ...reports.rank import GATED, rank_section
    from ..indexing import as_model, make_space, pose
    from ..subject import load_model
    from ..task import Task

    task = Task(context, output, GATED)
    fault = make_space(space, unit, number_format)
    fault = fault if size is None else fault.resized(size)
    paths, data = (files, []) if data_options.range else (files[:-1], files[-1:])
    if not paths:
        raise InputError("there is one file only; give the models and then the DATA, or draw inputs with --range")
    nets = {name: load_model(path, model_options)[0] for name, path in _named(paths).items()}
    if len({(net.n_inputs, net.n_outputs) for net in nets.values()}) > 1:
        shapes = ", ".join(f"{name} has {net.n_inputs} and {net.n_outputs}" for name, net in nets.items())
        raise InputError(f"the models differ in their inputs or outputs ({shapes}); give candidates for one task")
    models = {name: as_model(net, dynamic) for name, net in nets.items()}
    question = pose(
        [*models.values()], data, space, loss, dynamic, data_options, seed=task.seed, jobs=len(models), gated=task.gated
    )
    task.require("error", question.y is not None, "--targets or --labels")
    keywords: Any = question.keywords | task.running(running)
    task.show(nets, question.data)

    table = fs.rank(models, question.x, question.y, fault, **keywords)
    error = "the RMSE" if keywords["loss"] == "mse" else f"the loss {keywords['loss']}"
    method = [
        f"Gamma is the loss {keywords['loss']} that a share {loss.eta:g} of the models keeps to under {fault} on the "
        f"{space.on}, with confidence {loss.confidence:g} for all candidates together.",
        "There is no error without targets." if question.y is None else f"The error is {error} with no fault.",
        *question.method,
    ]
    return task.deliver(rank_section(table, list(models), method))


def _named(paths: list[Path]) -> dict[str, Path]:
    """By the files' own names, if those tell them apart."""
    by_name = {path.name: path for path in paths}
    return by_name if len(by_name) == len(set(paths)) else {str(path): path for path in paths}
