"""One self-contained HTML page, to which each command adds its section."""

import base64
import io
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import InputError
from ..names import printable
from .section import Chart, Report
from .text import FORMAT_VERSION, cells

_INCHES, _DOTS_AN_INCH = (4.4, 3.2), 170
_SIGNATURE = f'<meta name="generator" content="faultsim report {FORMAT_VERSION}">'
# Users' text is escaped, so it can never hold these tags.
_SECTION = re.compile(r'<section id="(?P<name>[a-z-]+)">\s*<h2>(?P<title>.*?)</h2>.*?</section>', re.DOTALL)


def as_png(chart: Chart) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    # The user's own style might send the labels through TeX.
    with style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables beside it have the names in full
        figure, image = Figure(_INCHES, _DOTS_AN_INCH, layout="constrained"), io.BytesIO()
        chart.draw(figure.add_subplot())
        figure.savefig(image, format="png")
    return image.getvalue()


def sections_of(page: Path) -> dict[str, re.Match[str]]:
    """Those that the page holds already. A file of another origin is refused, so that it is never overwritten."""
    html = page.read_text("utf-8", "replace") if page.exists() else _SIGNATURE
    if _SIGNATURE not in html:
        raise InputError(f"{page} is not a report that this faultsim can add to; move it, or choose another --out")
    return {match["name"]: match for match in _SECTION.finditer(html)}


def with_section(page: Path, report: Report, images: Mapping[str, bytes]) -> bytes:
    """What ``page`` becomes with the report's section, whose charts are ``images`` by name."""
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    html = _render("section.html", report=report, section=report.section, images=encoded, cells=cells)
    sections = sections_of(page) | {report.section.name: next(_SECTION.finditer(html))}
    return _render("page.html", signature=_SIGNATURE, sections=sections.values()).encode()


def _render(template: str, **values: Any) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("faultsim.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(version=__version__, **values)
