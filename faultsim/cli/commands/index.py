"""`faultsim index`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

import faultsim as fs

from ...errors import InputError
from .. import index_options, options, parsing

if TYPE_CHECKING:
    from ...index.spaces import Space
    from ...index.tables import Tolerance

_BIT_ERROR_RATES = "1e-7,1e-6,1e-5,1e-4,1e-3,1e-2"
_SEARCH_JOBS = 25


def index(
    context: Context,
    model: options.Model = None,
    data: Annotated[
        list[Path] | None, Argument(metavar="DATA", help="A table. For a dynamic model, a file for each sequence.")
    ] = None,
    *,
    sizes: Annotated[
        str | None, Option("--sizes", "--size", metavar="LIST", help="One size, or several for the index at each.")
    ] = None,
    by_layer: Annotated[bool, Option("--by-layer", help="Perturb one layer at a time.")] = False,
    limit: Annotated[
        float | None, Option(metavar="GAMMA", help="Find the largest size, or the fewest bits, that keeps to this.")
    ] = None,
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
    """Bound the loss when all parameters move at once.

    The index gamma is the loss that a share eta of the perturbed models keeps to. Gates: gamma, mean and diverged, at
    the worst size or layer.
    """
    from ...reports import index as reports
    from ..indexing import as_model, make_space, pose
    from ..subject import load_model, with_example_inputs
    from ..task import Task

    task = Task(context, output, reports.GATED)
    fault = make_space(space, unit, number_format)
    if sizes is None and space.fault == "bit-errors" and not by_layer and limit is None:
        sizes = _BIT_ERROR_RATES
    listed = [] if sizes is None else list(dict.fromkeys(parsing.numbers(sizes, "--sizes")))
    fault, *_ = [fault.resized(size) for size in listed] or [fault]
    if (len(listed) > 1) + by_layer + (limit is not None) > 1:
        raise InputError("several --sizes, --by-layer and --limit are separate questions; ask one at a time")
    if limit is not None and not (running.seconds is None and running.blocks is None):
        raise InputError("a search cannot be replayed from --seconds or --blocks; shorten it with --draws or --rows")
    net, name = load_model(model, model_options)
    studied = as_model(net, dynamic)
    jobs = _SEARCH_JOBS if limit is not None else len(net.weights) if by_layer else max(len(listed), 1)
    data_options = with_example_inputs(model, data_options)
    question = pose(
        [studied], data or [], space, loss, dynamic, data_options, seed=task.seed, jobs=jobs, gated=task.gated
    )
    keywords: Any = question.keywords | task.running(running)
    task.show({name: net}, question.data)

    of, method = (studied, question.x, question.y), question.method
    if limit is not None:
        section = reports.tolerance_section(_search(of, fault, limit, keywords), method)
    elif by_layer:
        section = reports.layer_section(fs.index_by_layer(*of, fault, **keywords), method)
    elif len(listed) < 2:
        section = reports.index_section(fs.robustness_index(*of, fault, **keywords), method)
    elif isinstance(fault, fs.BitErrors) and keywords["loss"] == "misclassification":
        curve = fs.bit_error_curve(*of, fault.format, listed, bits=fault.bits, **keywords)
        section = reports.accuracy_section(curve, method)
    else:
        section = reports.size_section(fs.index_by_size(*of, fault, listed, **keywords), method)
    return task.deliver(section)


def _search(of: tuple[Any, Any, Any], fault: "Space", limit: float, keywords: Any) -> "Tolerance":
    if not isinstance(fault, fs.RoundingNoise):
        return fs.largest_tolerance(*of, fault, limit, **keywords)
    if fault.format not in (fs.Integer(fault.size), fs.FixedPoint(fault.size)):
        raise InputError(f"the search sets the word length and scale, which {fault.format} fixes; give --format int8 "
                         "for scaled integers or --format fixed8 for fixed point")  # fmt: skip
    return fs.fewest_bits(
        *of, limit, format=fs.Integer if isinstance(fault.format, fs.Integer) else fs.FixedPoint, **keywords
    )
