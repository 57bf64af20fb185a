"""Run a script of scenarios/ as its user would, but in this process, where the kernels are already compiled."""

import runpy
import sys
from pathlib import Path
from unittest import mock

SCENARIOS = Path(__file__).parent.parent / "scenarios"


def run_scenario(name, *arguments):
    """Returns the script's globals."""
    script = str(SCENARIOS / f"{name}.py")
    with mock.patch.multiple(sys, argv=[script, *map(str, arguments)], path=[str(SCENARIOS), *sys.path]):
        return runpy.run_path(script, run_name="__main__")
