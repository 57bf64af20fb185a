"""Every Python example in the README and the manual runs, and every link in them leads somewhere."""

import importlib.util
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import faultsim as fs
from faultsim.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(?:<!-- needs: (\w+) -->\s*)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    for needs, source in EXAMPLE.findall(page.read_text()):
        code = compile(source, str(page), "exec")
        if not needs or (needs != "cluster" and importlib.util.find_spec(needs)):
            exec(code, namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_exist(page):
    text = page.read_text()
    linked = [page.parent / target for target in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    named = [ROOT / path for path in re.findall(r"`((?:faultsim|kernels|scenarios|scripts|tests)/[\w/]+\.py)", text)]
    assert [path for path in linked + named if not path.exists()] == []


def test_the_api_page_has_every_public_name():
    words = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text()))
    assert set(fs.__all__) - words == set()


def test_the_tutorials_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / "tutorial.md").read_text()
    exec(EXAMPLE.findall(text)[0][1], {})
    commands = re.findall(r"^faultsim (.*)", text, re.MULTILINE)
    assert [main(shlex.split(command)) for command in commands] == [0, 0, 0]
    assert (tmp_path / "results" / "report.html").exists()
