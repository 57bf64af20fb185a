"""What can go wrong in changing a network."""

from ..errors import InputError


class AccuracyError(InputError):
    """No network was found within the limit on the error."""
