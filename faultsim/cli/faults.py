"""From ``--fault`` and the options around it to a fault."""

import inspect
from typing import Any

import faultsim as fs

from ..errors import InputError

_SIZE_KEYWORDS = ("delta_m", "sigma", "time", "rate", "scale")


def make_fault(kind: str, defaults: dict[str, Any], **options: Any) -> Any:
    """``kind`` is a class's name, like bit-flip. Options that are None were not given; the others must apply to it.

    ``size`` stands for the class's own name for its size.
    """
    kind_of_fault = getattr(fs, kind.title().replace("-", ""))
    accepted = inspect.signature(kind_of_fault).parameters
    keywords = {"size" if name in _SIZE_KEYWORDS else name: name for name in accepted}
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in keywords:
            option = "absolute" if value is False else name.replace("_", "-")
            raise InputError(f"--{option} does not apply to --fault {kind}; leave it out, or change --fault")
    chosen = {keywords[name]: value for name, value in (defaults | given).items() if name in keywords}
    for name, keyword in keywords.items():
        if keyword not in chosen and accepted[keyword].default is inspect.Parameter.empty:
            raise InputError(f"--fault {kind} needs --{name}; see --help")
    return kind_of_fault(**chosen)
