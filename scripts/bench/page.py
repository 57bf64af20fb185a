"""Markdown tables, and the marked regions of a page that hold them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import faultsim as fs
from faultsim.files import replacing

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGE = DOCS / "performance.md"


def number(value: float) -> str:
    """Three digits, with k, M or G."""
    value = float(f"{value:.3g}")
    scale, prefix = next((pair for pair in ((1e9, " G"), (1e6, " M"), (1e3, " k")) if value >= pair[0]), (1, ""))
    return f"{value / scale:g}{prefix}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 3 else 1 if ratio < 100 else 0}f}x"


def text(name: object) -> str:
    """A user's file name, which Markdown will not read as markup."""
    return re.sub(r"[^\w .-]", "?", str(name))


def table(heading: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> str:
    """It is aligned, to be read in a terminal too: the first ``words`` columns to the left, the rest to the right."""
    lines = [heading, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (width - 1) + ("-" if k < words else ":") for k, width in enumerate(widths)])
    template = " | ".join(f"{{:{'<' if k < words else '>'}{width}}}" for k, width in enumerate(widths))
    return "\n".join(f"| {template.format(*line)} |" for line in lines)


def fill(page: Path, region: str, content: str) -> None:
    """Put ``content`` between ``<!-- begin REGION -->`` and ``<!-- end REGION -->``."""
    begin, end = f"<!-- begin {region} -->\n", f"<!-- end {region} -->"
    before, _, rest = page.read_text("utf-8").partition(begin)
    if end not in rest:
        raise fs.InputError(f"{page.name} has no region {region!r}; add the lines {begin.strip()} and {end}")
    with replacing(page) as file:
        file.write(f"{before}{begin}\n{content}\n\n{rest[rest.index(end) :]}".encode())
