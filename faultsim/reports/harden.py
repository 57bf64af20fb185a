"""The section of `faultsim harden`."""

import io
from collections.abc import Sequence

import faultsim as fs

from ..analysis import Sensitivity
from ..improve.report import Improvement
from ..network import Network
from ..writers.native import write_native
from .section import Chart, Section, Table
from .wording import counted, number

GATED = ("D", "rmse", "total_relevance")
ONNX, NATIVE = "hardened.onnx", "hardened.npz"
_HEADINGS = {
    "D": "true D, by sweep",
    "rmse": "RMSE",
    "robustness": "robustness r",
    "entropy": "entropy H",
    "total_relevance": "total relevance R",
    "scaled_relevance": "scale-free R",
    "largest_relevance": "largest relevance",
}


def network_files(net: Network) -> dict[str, bytes]:
    from ..writers.onnx_file import to_onnx

    native = io.BytesIO()
    write_native(net, native)
    return {ONNX: to_onnx(net).SerializeToString(), NATIVE: native.getvalue()}


def harden_section(
    change: Improvement,
    before: Sensitivity,
    after: Sensitivity,
    max_rmse: float,
    method: Sequence[str],
    files: dict[str, bytes],
) -> Section:
    def both(name: str) -> str:
        return f"from {number(change.before[name])} to {number(change.after[name])}"

    gain = f"falls {change.gain:.3g}-fold" if change.gain > 1 else "does not fall"
    kept = "within" if change.after["rmse"] <= max_rmse else "which is ABOVE"
    verdict = [
        f"On {counted(change.inputs, 'held-out input')}, the true D under {change.fault} {gain}, {both('D')}, and r "
        f"goes {both('robustness')}.",
        f"The RMSE there goes {both('rmse')}, {kept} the limit of {max_rmse:g}.",
        f"The network is saved as {ONNX}, and exactly as {NATIVE}." if files else "Nothing was saved; give --out DIR.",
    ]
    if change.before["rmse"] > max_rmse:
        verdict.insert(2, "The original is outside the limit there, and fitting more closely can cost robustness.")
    elif change.gain <= 1:
        verdict.insert(2, "Keep the original, or try again with more rows or a higher --max-rmse.")
    figures = change.to_frame().loc[list(_HEADINGS)].rename_axis("figure").reset_index()
    shown = figures.assign(figure=figures["figure"].map(_HEADINGS)).rename(columns={"figure": ""})
    charts = [
        Chart(
            "change", "What hardening changed, on held-out inputs.", lambda ax: fs.plots.before_and_after(change, ax)
        ),
        Chart("relevance", "The neurons' relevance.", lambda ax: fs.plots.relevance_profiles(before, after, ax)),
    ]
    return Section(
        "harden",
        "Hardening",
        verdict,
        method,
        [Table("change", figures, "Before and after, on held-out inputs", shown)],
        charts,
        {"improvement": change.to_dict()},
        {name: change.after[name] for name in GATED},
        [],
        files,
    )
