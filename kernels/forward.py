"""The fault-free network over many inputs."""

from .compiler import kernel
from .formats import Encoding, round_to
from .layers import Storage, Trace, at_level, load_inputs, trace_forward
from .memory import LANES, Array, pointers
from .packing import Packed
from .vectors import first_lane, single


@kernel
def forward_rows(packed: Packed, stored: Storage | None, x: Array, space: Trace, out: Array) -> None:
    """``out`` (rows, outputs) from float64 ``x`` (rows, inputs)."""
    net, trace = pointers(packed), pointers(space)
    y = at_level(net, trace.y, net.depth)
    for first in range(0, len(x), LANES):
        count = min(LANES, len(x) - first)
        load_inputs(net, pointers(x), first, net.counting, count, trace.y)
        trace_forward(net, pointers(stored), trace)
        for lane in range(count):
            for i in range(out.shape[1]):
                out[first + lane, i] = y[i * LANES + lane] * net.output_scale[i] + net.output_shift[i]


@kernel
def describe_neurons(packed: Packed, stored: Storage | None, x: Array, space: Trace, out: Array) -> None:
    """Fill float64 ``out`` (4, neurons) with each neuron's lowest and highest value, mean and variance over ``x``."""
    net, trace = pointers(packed), pointers(space)
    for first in range(0, len(x), LANES):
        count = min(LANES, len(x) - first)
        load_inputs(net, pointers(x), first, net.counting, count, trace.y)
        trace_forward(net, pointers(stored), trace)
        for neuron in range(out.shape[1]):
            y = trace.y + neuron * LANES
            if first == 0:
                out[0, neuron], out[1, neuron], out[2, neuron], out[3, neuron] = y[0], y[0], y[0], 0.0
            low, high, mean, total, squares = out[0, neuron], out[1, neuron], out[2, neuron], 0.0, 0.0
            for lane in range(count):
                low, high = min(low, y[lane]), max(high, y[lane])
                total += y[lane] - mean
                squares += (y[lane] - mean) ** 2
            # Measuring from the mean so far keeps a small variance beside a large mean.
            shift = total / (first + count)
            out[0, neuron], out[1, neuron], out[2, neuron] = low, high, mean + shift
            out[3, neuron] = max((out[3, neuron] * first + squares) / (first + count) - shift * shift, 0.0)


@kernel
def round_array(encoding: Encoding, scale: float, values: Array) -> None:
    """Round a flat float64 array to a format, in place."""
    for at in range(len(values)):
        values[at] = first_lane(round_to(encoding, scale, single(values[at])))
