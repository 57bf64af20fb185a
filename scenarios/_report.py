"""A scenario's result as a section of the page that the commands write."""

import argparse
import shlex
import sys
from pathlib import Path

import faultsim as fs
from faultsim.reports import folder, text
from faultsim.reports.section import Report, Section

GAMMA = "Gamma is the test MSE that 99% of the perturbed networks keep to, with 95% confidence."


def publish(parser: argparse.ArgumentParser, section: Section, subject: str, out: Path) -> None:
    command = shlex.join(["python", f"scenarios/{Path(sys.argv[0]).name}", *sys.argv[1:]])
    report = Report(section, [subject], None, [], {"seed": 0}, command)
    try:
        folder.save(report, out)
    except fs.FaultsimError as error:
        parser.error(str(error))
    print(f"{subject}\n\n{text.as_text(report)}\n\nWritten to {out / folder.PAGE}")
