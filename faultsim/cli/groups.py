"""Groups of options. Each is a dataclass, declared once, which any command can take as one parameter."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from itertools import groupby
from typing import Any

from typer.core import TyperCommand


def flattened(command: Callable[..., int]) -> Callable[..., int]:
    """``command`` as Typer takes it: with a parameter for each field of its groups."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def call(**values: Any) -> int:
        built = {
            name: groups[name](**{field: values.pop(field) for field in fields}) for name, fields in members.items()
        }
        return command(**values, **built)

    flat = [field for name, each in own.items() for field in members.get(name, {name: each}).values()]
    vars(call).update(
        __signature__=inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat]),
        headings={field: groups[name].__doc__.rstrip(".") for name, fields in members.items() for field in fields},
    )
    call.__annotations__ = {each.name: each.annotation for each in flat}
    return call


class GroupedCommand(TyperCommand):
    """Its help lists each group under its docstring. Typer's own panels take too long to import."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        headings = vars(self.callback)["headings"]

        def heading(parameter: Any) -> str:
            if parameter.param_type_name == "argument":
                return "Arguments"
            return str(headings.get(parameter.name, "Help" if parameter.name == "help" else "The question"))

        parameters = self.get_params(ctx)
        order = list(dict.fromkeys(["Arguments", "The question", *map(heading, parameters)]))
        for title, members in groupby(sorted(parameters, key=lambda each: order.index(heading(each))), heading):
            with formatter.section(title):
                formatter.write_dl([each.get_help_record(ctx) for each in members])
