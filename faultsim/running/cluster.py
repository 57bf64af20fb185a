"""Reach a Dask cluster by its scheduler's address."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import InputError, import_optional
from .errors import WorkerError


@contextmanager
def connect(address: str | None, timeout: float = 10.0) -> Iterator[Any]:
    """A Dask client of the scheduler at ``address``, to pass as ``executor``; None if there is no address."""
    if address is None:
        yield None
        return
    distributed = import_optional("distributed", "dask[distributed]", "a scheduler")
    malformed = InputError(f"the scheduler's address is {address!r}; write it as tcp://HOST:PORT")
    try:
        host, _ = distributed.comm.get_address_host_port(address)
    except (ValueError, NotImplementedError) as error:
        raise malformed from error
    if not host:
        raise malformed
    try:
        client = distributed.Client(address, timeout=timeout, set_as_default=False)
    except (OSError, RuntimeError, TypeError) as error:
        raise WorkerError(f"no Dask scheduler answers at {address}; start one with `dask scheduler`, and give the "
                          "address that it prints") from error  # fmt: skip
    with client:
        yield client
