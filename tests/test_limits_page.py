import re
from pathlib import Path

from faultsim import limits


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "scaling.md").read_text(encoding="utf-8")
    stated = dict(re.findall(r"^\| `([A-Z_]+)` \| ([\d,]+) \|", page, re.MULTILINE))
    assert stated == {
        name: f"{limit.most:,}" for name, limit in vars(limits).items() if isinstance(limit, limits.Limit)
    }
