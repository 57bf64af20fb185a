"""What faultsim raises. Every message is one line that names the cause and the remedy."""

import importlib
from types import ModuleType


class FaultsimError(Exception):
    """The base of every error that is the caller's to mend."""


class InputError(FaultsimError, ValueError):
    """Data or an option that cannot be used."""


class ModelError(InputError):
    """A network, or its file, that cannot be used."""


class LimitError(InputError):
    """Input past one of the limits in `faultsim.limits`."""


class MissingDependencyError(FaultsimError, ImportError):
    """An optional library is needed and not installed."""


def import_optional(module: str, package: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingDependencyError(f'{purpose} needs {module}; install it with: pip install "{package}"') from error
