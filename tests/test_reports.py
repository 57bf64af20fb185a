"""The page and the files beside it, users' names in all of them, and the verdict on first order."""

import csv
import errno
import os
import re
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from commands import FILES, X, faultsim, strict, write_files

import faultsim as fs
from faultsim import files
from faultsim.reports import trust

HOSTILE = ["</section><script>alert(1)</script>", "=cmd|' /C calc'!A0", "$\\frac{$[bold]\x1b[2J中"]
MODEL = "<img src=x onerror=alert(1)> & $(id).npz"
QUICK_INDEX = ("index", *FILES, "--eta", 0.9, "--draws", 64, "--out", "results")


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A folder to which several commands have reported, on a model and columns with hostile names."""
    folder = tmp_path_factory.mktemp("reported")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_files()
        shutil.copy("net.npz", MODEL)
        pd.DataFrame(X, columns=HOSTILE).to_csv("named.csv", index=False)
        outcomes = [
            faultsim("run", MODEL, "named.csv", "--passes", 50, "--layers", 0, "--out", "results"),
            faultsim("sweep", MODEL, "named.csv", "--layers", 0, "--fail-above", "D=0", "--out", "results"),
            faultsim("rank", MODEL, "net.npz", "named.csv", "--eta", 0.9, "--out", "results"),
        ]
    assert [outcome.status for outcome in outcomes] == [0, 1, 0]
    return folder / "results", "".join(outcome.out for outcome in outcomes)


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()
    return Path("results")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, tag, attribute):
        return [attributes.get(attribute) for name, attributes in self.tags if name == tag]


def test_commands_add_their_sections_to_one_self_contained_page(reported):
    folder, _ = reported
    page, run = Page(folder / "report.html"), strict((folder / "run.json").read_text())
    assert page.values("section", "id") == ["run", "sweep", "rank"]
    assert page.values("a", "href") == ["#run", "#sweep", "#rank"]
    sources = page.values("img", "src")
    assert len(sources) == len(list(folder.glob("*.png"))) == 9
    assert all(source.startswith("data:image/png;base64,") for source in sources)
    assert page.text.index(run["verdict"][:40]) < page.text.index("Predicted to first order")
    assert run["command"] in page.text and f"faultsim {fs.__version__} and seed 0" in page.text
    assert "Gate FAILED" in page.text and all((folder / name).exists() for name in run["files"])


def test_users_names_stay_text(reported):
    folder, printed = reported
    page = Page(folder / "report.html")
    assert not page.values("script", "src") and not any(page.values("img", "onerror"))
    for text in (page.text, printed):
        assert all(name in text for name in (*HOSTILE[:2], MODEL, "[bold] [2J中")) and "\x1b" not in text
    with (folder / "run-neurons.csv").open(encoding="utf-8") as file:
        assert f"'{HOSTILE[1]}" in [row["name"] for row in csv.DictReader(file)]
    assert set(HOSTILE) == {row["name"] for row in strict((folder / "run.json").read_text())["tables"]["neurons"]}


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_renders_in_a_browser(reported, width):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    page = reported[0] / "report.html"
    # A frame gives the page its width, and lets this script measure it from outside.
    probe = page.parent.parent / "probe.html"
    probe.write_text(f"""<iframe src="{page.as_uri()}" width="{width}" onload="
        const page = this.contentDocument, images = [...page.images], root = page.documentElement;
        document.title = [images.filter(image => image.naturalWidth && image.width > 250).length,
                          root.scrollWidth - root.clientWidth, page.scripts.length].join()"></iframe>""")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={profile}", probe.as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.search("<title>(.*)</title>", dom)[1] == "9,0,0"  # images drawn, sideways overflow, scripts


def test_a_command_replaces_its_own_section_and_files_alone(results):
    faultsim(*QUICK_INDEX, "--by-layer")
    faultsim("sweep", *FILES, "--out", results)
    (results / "sweep-notes.txt").write_text("mine")
    assert (results / "sweep-bits.png").exists()
    faultsim("sweep", *FILES, "--fault", "stuck-at", "--out", results)
    page = Page(results / "report.html")
    assert page.values("section", "id") == ["index-layers", "sweep"]
    assert "StuckAt" in page.text and "BitFlip" not in page.text
    assert not (results / "sweep-bits.png").exists() and (results / "sweep-notes.txt").exists()


@pytest.mark.parametrize(("out", "cause"), [("x.csv", "cannot write"), ("x.csv/a", "cannot write"), (".", "move it")])
def test_a_bad_folder_is_found_before_the_work(results, out, cause):
    Path("report.html").write_text("someone's own")
    status, printed, err = faultsim("run", "missing.onnx", "x.csv", "--out", out)
    assert (status, printed) == (2, "") and cause in err
    assert Path("report.html").read_text() == "someone's own"


def test_a_full_disk_leaves_the_earlier_report_whole(results, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in results.iterdir()}

    def replacing(path, replacing=files.replacing):
        if path.suffix == ".json":
            raise OSError(errno.ENOSPC, "No space left on device")
        return replacing(path)

    faultsim(*QUICK_INDEX)
    before = contents()
    monkeypatch.setattr(files, "replacing", replacing)
    status, _, err = faultsim(*QUICK_INDEX, "--seed", 1)
    assert status == 2 and "No space left" in err and contents() == before


@pytest.mark.parametrize(
    ("predicted", "margin", "holds_up_to", "words"),
    [
        ([1.0, 1.05, 0.95], 0.01, 0.3, "up to size 0.3, the largest tried"),
        ([1.0, 1.3, 1.0], 0.01, 0.1, "up to size 0.1, and stops being so by 0.2"),
        ([1.0, 1.09, 1.11], 0.02, 0.1, "up to size 0.1, and unclear beyond"),
        ([0.5, 1.0, 0.4], 0.01, None, "not trustworthy even at size 0.1"),
        ([1.1, 2.0, 2.0], 0.01, None, "not trustworthy at size 0.2, and unclear below"),
        ([1.0, 1.2, 1.0], 0.5, None, "intervals are too wide"),
    ],
)
def test_trust_is_judged_from_the_intervals(predicted, margin, holds_up_to, words):
    sides = {"predicted": predicted, "measured": 1.0, "margin": margin}
    table = pd.DataFrame({"delta": [0.1, 0.2, 0.3]} | {f"{m}_{side}": v for m in "DVU" for side, v in sides.items()})
    assert trust.limits(table) == dict.fromkeys("DVU", holds_up_to) and words in trust.verdict(table)[0]


def test_a_network_that_no_fault_moves_has_a_report(results):
    fs.Network.from_arrays([[[0.0] * 3]], [[1.0]], ["linear"]).save("flat.npz")
    outcome = faultsim("run", "flat.npz", "x.csv", "--passes", 4, "--out", results)
    assert (outcome.status, outcome.err) == (0, "") and "r is infinite" in outcome.prose
