"""What every command does before and after its own work."""

import math
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import typer
from numba.core import event

from .. import checks, running
from ..errors import InputError
from ..names import printable
from ..network import Network
from ..reports import folder, text
from ..reports.network import layers_table
from ..reports.section import Gate, Report, Section, Table
from ..running.cluster import connect
from . import parsing
from .console import say
from .options import OutputOptions, RunOptions

GATE_FAILED = 1
_NO_BEARING_ON_RESULTS = ("out", "json", "threads", "scheduler", "checkpoint")


class Task:
    """Checks the output options at once, shows what is studied, and delivers the section."""

    def __init__(self, context: typer.Context, output: OutputOptions, metrics: Collection[str]) -> None:
        self.seed = checks.as_seed(output.seed)
        self._context, self._output = context, output
        self._limits = [_limit(gate, metrics) for gate in output.fail_above or ()]
        self._subject: list[str] = []
        self._layers: Table | None = None
        if output.out is not None:
            context.with_resource(folder.reserved(output.out.expanduser()))
        context.with_resource(_noting_compilation())

    @property
    def gated(self) -> bool:
        return bool(self._limits)

    def require(self, metric: str, is_measured: bool, remedy: str) -> None:
        """Refuse a gate that could never fail."""
        if not is_measured and any(name == metric for name, _ in self._limits):
            raise InputError(f"there is no {metric} for --fail-above to judge; give {remedy}")

    def running(self, options: RunOptions) -> running.RunOptions:
        """The verbs' keywords for ``options``."""
        return {
            "threads": options.threads,
            "executor": self._context.with_resource(connect(options.scheduler)),
            "checkpoint": options.checkpoint,
            "seconds": options.seconds,
            "blocks": parsing.whole_numbers(options.blocks, "--blocks"),
        }

    def show(self, networks: Mapping[str, Network], *data: object) -> None:
        """Start with what was understood."""
        self._subject = [*networks, *map(str, data)]
        if len(networks) == 1:
            self._layers = layers_table(*networks.values())
            lines = [*(f"Model: {name}" for name in networks)]
        else:
            lines = [f"Model: {name}: {net}" for name, net in networks.items()]
        if not self._output.json:
            heading = "\n".join(map(printable, [*lines, *(f"Data:  {each}" for each in data)]))
            say(f"{heading}\n\n{text.aligned(self._layers)}\n" if self._layers else f"{heading}\n", sys.stdout)

    def deliver(self, section: Section) -> int:
        """Save and print ``section``, and return the exit status."""
        settings = {name: value for name, value in self._context.params.items() if value not in (None, (), [])}
        settings = {name: value for name, value in settings.items() if name not in _NO_BEARING_ON_RESULTS}
        timed = settings.pop("seconds", None) is not None
        if timed:
            settings["blocks"] = ",".join(map(str, section.blocks))
        gates = [Gate(metric, limit, section.metrics[metric]) for metric, limit in self._limits]
        report = Report(section, self._subject, self._layers, gates, settings, self._command(settings))
        out = self._output.out
        files = [] if out is None else folder.save(report, out.expanduser())
        if self._output.json:
            say(text.as_json(report, files), sys.stdout)
        else:
            say(text.as_text(report), sys.stdout)
            if timed:
                say(f"\nTo replay this run: {printable(report.command)}", sys.stdout)
            if out is not None:
                say(f"\nWrote {printable(out / folder.PAGE)} and {len(files) - 1} files beside it.", sys.stdout)
        for gate in gates:
            say(gate, sys.stderr)
        return 0 if all(gate.passed for gate in gates) else GATE_FAILED

    def _command(self, settings: Mapping[str, Any]) -> str:
        words = ["faultsim", str(self._context.info_name)]
        for parameter in sorted(self._context.command.params, key=lambda each: each.param_type_name):
            value = settings.get(str(parameter.name))
            if value is not None and (value != parameter.default or parameter.name == "seed"):
                words += _typed(parameter, value)
        return shlex.join(words)


def _typed(parameter: Any, value: Any) -> Sequence[str]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if parameter.param_type_name == "argument":
        return [f"./{path}" if str(path).startswith("-") else str(Path(path)) for path in values]
    if isinstance(value, bool):
        return (parameter.opts if value else parameter.secondary_opts)[:1]  # type: ignore[no-any-return]
    return [word for each in values for word in (parameter.opts[0], str(each))]


def _limit(gate: str, metrics: Collection[str]) -> tuple[str, float]:
    metric, _, text = (part.strip() for part in gate.partition("="))
    limit = parsing.number_or_word(text)
    if metric not in metrics or not isinstance(limit, float) or not math.isfinite(limit):
        raise InputError(f"cannot read --fail-above {gate!r}; write METRIC=NUMBER, with one of {', '.join(metrics)}")
    return metric, limit


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, _: object) -> None:
        if not self.given:
            self.given = True
            print("Compiling for this processor; the next run starts at once.", file=sys.stderr)

    def on_end(self, _: object) -> None:
        """Nothing is left to say."""


@contextmanager
def _noting_compilation() -> Iterator[None]:
    notice: AbstractContextManager[Any] = nullcontext()
    if sys.stderr.isatty():
        notice = event.install_listener("numba:compile", _CompilationNotice())
    with notice:
        yield
