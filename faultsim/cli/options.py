"""The options that several commands share. Each has the name of its Python keyword."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ..errors import InputError
from . import parsing

Model = Annotated[
    Path | None,
    Argument(metavar="MODEL", help="An ONNX, .nnet, Keras, .safetensors or .npz file. Without it, an example."),
]
Data = Annotated[
    Path | None, Argument(metavar="DATA", help="One row an input: CSV, TSV, .npy, .npz, Parquet or .xlsx.")
]
Test = Annotated[Path | None, Option(metavar="FILE", help="Other inputs, on which the result is measured.")]
Size = Annotated[float | None, Option(metavar="NUMBER", help="The fault's size, such as delta_m for uniform noise.")]
Noise = Annotated[Literal["uniform", "gaussian"], Option(help="The kind of noise.")]
Threads = Annotated[int | None, Option(metavar="N", min=1, help="By default, one for each core.")]
Layers = Annotated[str | None, Option(metavar="LIST", help="Only these layers, like 0,2-4. Layer 0 is the inputs.")]
Sampling = Annotated[
    Literal["independent", "balanced", "sweep"] | None,
    Option(help="Draw each site afresh, meet all sites equally often, or try every fault."),
]
Decision = Annotated[
    str | None,
    Option(metavar="RULE", help="How a class is chosen: argmax or argmin. For sweep, also a threshold on Delta."),
]


@dataclass(frozen=True)
class ModelOptions:
    """Reading the model."""

    activations: Annotated[
        str | None, Option(metavar="LIST", help="For a file of weights alone: one a layer, like relu,relu,linear.")
    ] = None
    logits: Annotated[bool, Option("--logits", help="Leave out a classifier's last softmax or sigmoid.")] = False
    input_shape: Annotated[
        str | None, Option(metavar="LIST", help="One sample's shape, like 1,28,28, if the graph does not say.")
    ] = None
    matrices: Annotated[
        str | None, Option(metavar="LIST", help="For weights alone: the matrices' names, from input to output.")
    ] = None
    orientation: Annotated[
        Literal["out_in", "in_out"] | None, Option(help="For weights alone: which way round the matrices are.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        return {
            "activations": _names(self.activations),
            "logits": self.logits,
            "input_shape": parsing.whole_numbers(self.input_shape, "--input-shape"),
            "matrices": _names(self.matrices),
            "orientation": self.orientation,
        }


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


@dataclass(frozen=True)
class DataOptions:
    """Reading the data."""

    inputs: Annotated[
        str | None, Option(metavar="COLUMNS", help="Names, or numbers from 0. By default all other numeric columns.")
    ] = None
    targets: Annotated[str | None, Option(metavar="COLUMNS", help="The wanted outputs.")] = None
    labels: Annotated[str | None, Option(metavar="COLUMNS", help="Class numbers, or one-hot columns.")] = None
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether the first row holds names.")] = None
    separator: Annotated[str | None, Option(metavar="CHAR", help="Between columns; \\t for a tab.")] = None
    decimal: Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: a point or a comma.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of a text file. By default UTF-8.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="Of a workbook.")] = None
    array: Annotated[str | None, Option(metavar="NAME", help="Of a .npz file.")] = None
    range: Annotated[
        str | None,
        Option(metavar="LOW:HIGH", help="Instead of DATA, draw inputs from a range: one for all, or one an input."),
    ] = None
    rows: Annotated[
        int | None, Option(metavar="N", min=1, help="Use a sample of N rows; with --range, draw N (1,000).")
    ] = None

    def columns(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "targets": self.targets, "labels": self.labels}

    def layout(self) -> dict[str, Any]:
        layout = {name: getattr(self, name) for name in ("header", "decimal", "encoding", "sheet", "array")}
        return layout | {"separator": "\t" if self.separator == r"\t" else self.separator}


@dataclass(frozen=True)
class UnitOptions:
    """The unit of noise."""

    relative: Annotated[
        bool | None, Option("--relative/--absolute", help="In proportion to the value, or in the value's own unit.")
    ] = None
    per_std: Annotated[bool, Option("--per-std", help="In each site's standard deviation over the data.")] = False

    def keywords(self) -> dict[str, Any]:
        return {"relative": self.relative, "per_std": self.per_std or None}


@dataclass(frozen=True)
class FormatOptions:
    """The number format."""

    format: Annotated[
        str | None,
        Option(metavar="NAME", help="float32 (the default), float16, bfloat16, float8_e4m3fn, int8, fixed16.8..."),
    ] = None
    bits: Annotated[str | None, Option(metavar="LIST", help="Only these bits, like 23-30. Bit 0 is the lowest.")] = None

    def keywords(self) -> dict[str, Any]:
        return {"format": self.format, "bits": parsing.whole_numbers(self.bits, "--bits")}


@dataclass(frozen=True)
class SiteOptions:
    """Where faults strike."""

    on: Annotated[Literal["neurons", "weights", "biases", "parameters"], Option(help="What is struck.")] = "neurons"
    layers: Layers = None
    neurons: Annotated[str | None, Option(metavar="LIST", help="Only these, as LAYER:NEURON, like 1:0,2:7.")] = None
    site_weights: Annotated[
        str | None, Option(metavar="LIST", help="How often each is struck, like 0=1,1=3,2:7=10; others never.")
    ] = None
    include_outputs: Annotated[bool, Option("--include-outputs", help="Strike the output neurons too.")] = False

    def keywords(self) -> dict[str, Any]:
        return asdict(self) | {
            "layers": parsing.whole_numbers(self.layers, "--layers"),
            "neurons": parsing.sites(self.neurons, "--neurons"),
            "site_weights": parsing.site_weights(self.site_weights),
        }


@dataclass(frozen=True)
class ProtectionOptions:
    """Protection."""

    clip: Annotated[bool, Option("--clip", help="Clip each neuron to its fault-free range.")] = False
    shield_bits: Annotated[str | None, Option(metavar="LIST", help="Bits that cannot change.")] = None
    shield_sites: Annotated[
        str | None, Option(metavar="LIST", help="Sites that cannot change: LAYER, LAYER:NEURON or LAYER:NEURON:SOURCE.")
    ] = None
    compare_protections: Annotated[
        bool, Option("--compare-protections", help="Run again with clipping, and show both beside shielding.")
    ] = False

    def __post_init__(self) -> None:
        if self.clip and self.compare_protections:
            raise InputError("--compare-protections runs both with and without clipping; leave out --clip")

    def keywords(self) -> dict[str, Any]:
        return {
            "clip": self.clip,
            "shield_bits": parsing.whole_numbers(self.shield_bits, "--shield-bits"),
            "shield_sites": parsing.sites(self.shield_sites, "--shield-sites"),
        }


@dataclass(frozen=True)
class SamplingOptions:
    """Sampling."""

    sampling: Sampling = None
    passes: Annotated[
        int | None, Option(metavar="N", min=1, help="Present every input N times. With --precision, a cap.")
    ] = None
    precision: Annotated[
        float | None,
        Option(metavar="SHARE", help="Stop when the 95% interval is within this share of the value. By default 0.01."),
    ] = None

    def __post_init__(self) -> None:
        if self.sampling == "sweep" and not (self.passes is None and self.precision is None):
            raise InputError("--sampling sweep tries every fault; leave out --passes and --precision")


@dataclass(frozen=True)
class RunOptions:
    """Running."""

    threads: Threads = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Compute on this Dask cluster.")] = None
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the progress here; the same command resumes it.")
    ] = None
    seconds: Annotated[float | None, Option(metavar="S", min=0, help="Stop measuring after this time at most.")] = None
    blocks: Annotated[
        str | None, Option(metavar="LIST", help="Replay a run that --seconds stopped, as its report says.")
    ] = None


@dataclass(frozen=True)
class OutputOptions:
    """Results."""

    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same results.")] = 0
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write tables and figures here, and add to its report.html.")
    ] = None
    json: Annotated[bool, Option("--json", help="Print strict JSON, and nothing else.")] = False
    fail_above: Annotated[
        list[str] | None,
        Option(metavar="METRIC=VALUE", help="Exit with status 1 if the metric's interval reaches above the value."),
    ] = None
