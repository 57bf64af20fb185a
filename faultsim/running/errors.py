"""What the runner raises."""

from ..errors import FaultsimError, InputError


class CheckpointError(InputError):
    """A checkpoint that this call cannot use. The file is left as it was."""


class WorkerError(FaultsimError, RuntimeError):
    """An executor or a cluster that cannot do the work."""
