"""The kernels as a package, in fresh processes: imported, cached, and called from a user's compiled code."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import faultsim
from faultsim import kernels

KERNELS = Path(kernels.__file__).parent


def python(*arguments, root=Path(faultsim.__file__).parent.parent, check=True, **variables):
    environment = os.environ | {"PYTHONPATH": str(root)} | variables
    done = subprocess.run([sys.executable, *arguments], cwd=root, env=environment, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Of the user's program when it is compiled, and when it is next loaded from its cache."""
    script = shutil.copy(Path(__file__).with_name("user_simulator.py"), tmp_path_factory.mktemp("user"))
    return [json.loads(python(script, NUMBA_NRT_STATS="1", NUMBA_NUM_THREADS="3").stdout) for _ in range(2)]


def test_a_callers_fastmath_keeps_nan_and_infinity(reports):
    inf, nan = np.inf, np.nan
    # The output, the output with the first weight replaced, mu, the amount with bit 14 flipped, and it in float16.
    expected = [[4, 5, 3.5, nan, 1.5], [1.25, nan, 1.5, 1, inf], [2.75, inf, 1.5, 1, inf]]
    for report in reports:
        np.testing.assert_array_equal(np.array(report["compiled"])[:3, 1:], expected)
        np.testing.assert_array_equal(np.array(report["compiled"])[3, [1, 2, 4, 5]], [nan, nan, 1.5, nan])
        np.testing.assert_allclose(report["compiled"], report["interpreted"], rtol=1e-14)


def test_prange_gives_what_a_plain_loop_does(reports):
    for report in reports:
        np.testing.assert_array_equal(report["parallel"], report["serial"])
        assert np.isnan(report["parallel"]).any() and np.isinf(report["parallel"]).any()


def test_inner_calls_allocate_nothing(reports):
    once, a_thousand_times = reports[0]["allocations"]
    assert 0 < once == a_thousand_times


def test_a_caller_can_be_cached_and_receives_errors(reports):
    assert [report["cache_hits"] for report in reports] == [[0, 0], [1, 1]]
    assert all("x does not fit" in report["error"] for report in reports)


def test_importing_loads_no_heavy_library_and_compiles_nothing():
    program = """
import sys
from numba.core import event
with event.install_recorder("numba:run_pass") as recorder:
    import faultsim.kernels
print(len(recorder.buffer), sorted({"pandas", "matplotlib", "onnx", "faultsim.network"} & set(sys.modules)))
"""
    assert python("-c", program).stdout.strip() == "0 []"


def test_the_package_refuses_another_name():
    refused = python("-c", "import kernels", root=KERNELS.parent, check=False)
    assert "ImportError: import this package as faultsim.kernels" in refused.stderr


def test_the_disk_cache_goes_stale_when_a_callees_file_changes(tmp_path):
    copy = shutil.copytree(KERNELS, tmp_path / "faultsim/kernels", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "faultsim/__init__.py").touch()
    (copy / "caller.py").write_text(
        "from .callee import number\nfrom .compiler import kernel\n@kernel\ndef answer():\n    return number()\n"
    )
    program = "from faultsim.kernels.caller import answer; print(answer(), sum(answer.stats.cache_hits.values()))"
    seen = []
    for number in (1, 1, 2):
        (copy / "callee.py").write_text(
            f"from .compiler import routine\n@routine\ndef number():\n    return {number}\n"
        )
        seen.append(python("-B", "-c", program, root=tmp_path).stdout.split())
    assert seen == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_every_kernel_file_is_part_of_the_caches_key(tmp_path, monkeypatch):
    copy = shutil.copytree(KERNELS, tmp_path / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(kernels.compiler, "__file__", str(copy / "compiler.py"))
    digest, files = kernels.compiler._source_digest.__wrapped__, list(copy.rglob("*.py"))
    digests = {digest()}
    for file in files:
        file.write_bytes(file.read_bytes() + b"#")
        digests.add(digest())
    assert len(digests) == len(files) + 1
