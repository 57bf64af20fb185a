"""Printing that outlives its reader."""

import os
from pathlib import Path
from typing import TextIO


def say(text: object, stream: TextIO) -> None:
    """After ``| head`` has left, the work goes on in silence: the report is still written, and the gates decide."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
