"""Sizes past which faultsim refuses at once, rather than exhaust the machine's memory."""

from dataclasses import dataclass

from .errors import LimitError


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    remedy: str

    def check(self, size: float, subject: str) -> None:
        if size > self.most:
            raise LimitError(f"{subject}: {size:,.0f} {self.unit} is past the limit of {self.most:,}; {self.remedy}")


PARAMETERS = Limit(100_000_000, "parameters", "study a smaller part of the network")
LAYERS = Limit(1_000, "layers", "study a smaller part of the network")
ROWS = Limit(100_000_000, "rows", "use a sample of the rows")
CELLS = Limit(1_000_000_000, "values", "use a sample of the rows")
COLUMNS = Limit(200_000, "columns", "save one row a sample, with only the columns that are needed")
LINE_LENGTH = Limit(2**24, "characters", "save one row a line")
SHEET_CELLS = Limit(20_000_000, "cells", "save the sheet as CSV")
FILE_BYTES = Limit(4 * 2**30, "bytes", "use a smaller file")
DERIVATIVE_BYTES = Limit(4 * 2**30, "bytes", "pass fewer inputs at a time, or use analyze, which streams")
DRAWS = Limit(100_000_000, "draws", "ask for a lower eta, confidence or accuracy")
THREADS = Limit(4_096, "threads", "use about one thread a core")
NEURONS = Limit(5_000_000, "neurons", "study a network with narrower layers")
NODES = Limit(100_000, "nodes or arrays", "export only the chain of dense layers")
STORED_VALUES = Limit(150_000_000, "stored values", "save only the network's weights")
TRACED_VALUES = Limit(500_000_000, "intermediate values", "export the model with its constants folded")
LOOP_PARAMETERS = Limit(1_000_000, "parameters", "study it as narx, or use a smaller network")
CONFIGURATION_BYTES = Limit(64 * 2**20, "bytes", "keep large arrays in the weights, not in the layers' settings")
TRAINED_PARAMETERS = Limit(5_000_000, "parameters", "train a network of this size in its own framework")
TRAINING_FAULTS = Limit(100_000_000, "faults", "ask for fewer passes")
PRESENTATIONS = Limit(2**53, "presentations", "ask for fewer passes")
SITES = Limit(25_000_000, "sites", "study a few layers at a time, with layers=")
VARIANTS = Limit(50_000, "faults a site", "sample them with inject")
QUADRATURE_NODES = Limit(2_000, "nodes", "ask for fewer, or sample with inject")
PERMANENT_FAULTS = Limit(50_000_000, "permanent faults", "narrow the sites or bits, or set fewer passes")
