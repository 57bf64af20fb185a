"""The program: its commands, and how it ends."""

import io
import re
import sys
from collections.abc import Collection, Sequence
from typing import Annotated, Any

import typer

from .. import __version__
from ..errors import FaultsimError
from ..names import printable
from .commands import harden, index, rank, run, sweep
from .console import say
from .groups import GroupedCommand, flattened

REFUSED, INTERRUPTED = 2, 130
_KEYWORDS = (
    r"(?<![\w'\"/-])(?P<name>[a-z_]+)=(?P<value>'[^']*'|[\w.+-]*\w)?(?![^()]*\))",  # but not in a fault's repr
    r"^(?P<name>[a-z_]+)(?= (is|has|holds|must|needs) )",
    r"(?:(?<=give )|(?<=set ))(?P<name>[a-z_]+)(?=,)",
)
_OTHER_NAMES = {
    r"matrices(=\[\.\.\.\]|(?= must name))": "--matrices",
    r"(?<=give )y$": "--targets",
    r"^y(?= has one value)": "--labels",
    r"those, or for harden and prune leave y out$": "--targets, or leave --labels out and choose --inputs",
}

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for command in (run.run, sweep.sweep, index.index, rank.rank, harden.harden):
    app.command(cls=GroupedCommand)(flattened(command))


@app.callback(invoke_without_command=True)
def _program(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Predict, measure and bound how faults move the output of a feedforward neural network.

    Start with `faultsim run`, which needs no file.
    """
    if version or context.invoked_subcommand is None:
        say(f"faultsim {__version__}" if version else context.get_help(), sys.stdout)
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    program: Any = typer.main.get_command(app)
    try:
        status = program.main(arguments, prog_name="faultsim", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _refuse(f"{error.format_message()} (see --help)")
    except FaultsimError as error:
        typed = sys.argv[1:] if arguments is None else arguments
        invoked = next(program.commands[word] for word in typed if word in program.commands)
        options = {name for option in invoked.params for name in option.opts}
        return _refuse(_in_terms_of(options, str(error), " ".join(typed)))
    except MemoryError:
        return _refuse("the memory ran out; use fewer --rows, or narrow the sites with --layers")
    except SystemExit as ending:  # Typer exits with 1 if the reader of --help has left.
        if not isinstance(ending.__context__, BrokenPipeError):
            raise
        status = 0
    if status == INTERRUPTED:
        say("faultsim: interrupted; with --checkpoint, the same command resumes", sys.stderr)
    return int(status)


def _refuse(message: str) -> int:
    say(f"faultsim: error: {printable(message)}", sys.stderr)
    return REFUSED


def _in_terms_of(options: Collection[str], message: str, typed: str) -> str:
    """A verb's message, with the keywords that it names written as options. What the user ``typed`` stays as it is."""

    def rewritten(match: re.Match[str]) -> str:
        name, value = match["name"].replace("_", "-"), match.groupdict().get("value")
        if f"--{name}" not in options or (value and match[0] in typed):
            return match[0]
        return {"True": f"--{name}", "False": f"--no-{name}"}.get(value or "", f"--{name} {value or ''}".strip())

    for words, option in _OTHER_NAMES.items():
        message = re.sub(words, option, message)
    for mention in _KEYWORDS:
        message = re.sub(mention, rewritten, message)
    return message
