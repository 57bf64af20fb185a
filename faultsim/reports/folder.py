"""The folder that reports are saved in."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .. import files
from . import page
from .section import Report
from .text import as_csv, as_json

PAGE = "report.html"


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Make ``folder`` and refuse now if it cannot take a report. If it is made in vain, it is removed again."""
    with ExitStack() as undo:
        with files.writing(folder):
            for made in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
                made.mkdir(exist_ok=True)
                undo.callback(_remove_if_empty, made)
            files.check_writable(folder)
            page.sections_of(folder / PAGE)
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def save(report: Report, folder: Path) -> list[str]:
    """Write the report's tables, figures and JSON, and add its section to the page. Returns the files' names."""
    import filelock

    section = report.section
    images = {chart.name: page.as_png(chart) for chart in section.charts}
    contents = {f"{section.name}-{table.name}.csv": as_csv(table.values) for table in section.tables}
    contents |= {f"{section.name}-{name}.png": image for name, image in images.items()} | dict(section.files)
    record = folder / f"{section.name}.json"
    names = [PAGE, record.name, *contents]
    contents[record.name] = as_json(report, names).encode()
    # Commands that run side by side add to the page in turn.
    with files.writing(folder), filelock.FileLock(folder / f".{PAGE}.lock"):
        contents[PAGE] = page.with_section(folder / PAGE, report, images)
        earlier = _files_listed_in(record)
        with ExitStack() as drafts:  # None takes its place before all are written.
            for name, content in contents.items():
                draft = drafts.enter_context(files.replacing(folder / name))
                draft.write(content)
                draft.flush()
        for path in folder.glob(f"{section.name}-*"):
            if path.name in earlier and path.name not in names:
                path.unlink()
    return names


def _files_listed_in(record: Path) -> list[str]:
    """What the section's last run wrote, which must not pass for this one's."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(json.loads(record.read_bytes())["files"])
    return []
