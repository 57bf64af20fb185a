"""faultsim's jobs as compiled JAX programs, in float32.

Each function prepares a program and returns the call that runs it, so that neither compiling nor moving the data is
timed. The programs gather the sums that faultsim reports from, but no outcomes, worst faults or sums by input.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import faultsim as fs

from .workloads import DELTA_M, FEEDBACK_LAGS, TOLERANCE, Workload

Array = Any
Layers = Sequence[tuple[Array, Array]]

_BATCH = 1024  # presentations at once: few enough for the caches, enough to hide the loop
_LOOP_BATCH = 256
_MU_VALUES = 2**19  # in a layer's batch of mu
_WIDE = 100  # from this width on, a campaign is faster with a presentation in each row
_ACTIVATIONS: dict[str, Callable[[Array, float], Array]] = {
    "linear": lambda z, _: z,
    "relu": lambda z, _: jnp.maximum(z, 0),
    "leaky_relu": jax.nn.leaky_relu,
    "sigmoid": lambda z, _: jax.nn.sigmoid(z),
    "tanh": lambda z, _: jnp.tanh(z),
    "gaussian": lambda z, _: jnp.exp(-z * z),
    "elu": jax.nn.elu,
    "softplus": lambda z, _: jax.nn.softplus(z),
    "gelu": lambda z, _: jax.nn.gelu(z, approximate=False),
    "gelu_tanh": lambda z, _: jax.nn.gelu(z, approximate=True),
    "silu": lambda z, _: jax.nn.silu(z),
    "softmax": lambda z, _: jax.nn.softmax(z, axis=0),
    "log_softmax": lambda z, _: jax.nn.log_softmax(z, axis=0),
}


class Sums(NamedTuple):
    """Of Delta in a campaign, or of |mu| in an analysis."""

    by_site: Array
    squares: Array
    by_output: Array
    squares_by_output: Array


def _activate(net: fs.Network, k: int, z: Array) -> Array:
    """Neurons run along the first axis. The output stage's shift is left out, since only differences count."""
    y = _ACTIVATIONS[net.activations[k]](z, net.activations[k].parameter)
    scaled = k == len(net.weights) - 1 and net.output_stage.scales
    return y * net.output_stage.scale.astype(np.float32)[:, None] if scaled else y


def _forward(net: fs.Network, layers: Layers, y: Array, first: int = 0) -> Array:
    for k, (weights, biases) in enumerate(layers[first:], first):
        y = _activate(net, k, weights @ y + biases)
    return y


def _compiled(program: Callable[[Layers, Array], Any], workload: Workload, x: Array) -> Callable[[], Any]:
    net = workload.net
    if unknown := set(net.activations) - _ACTIVATIONS.keys():
        raise fs.ModelError(f"the JAX programs have no {unknown.pop()} layer; time this network with the bits section")
    arrays = [(w, b[:, None]) for w, b in zip(net.weights, net.biases, strict=True)], x
    arguments = jax.tree.map(partial(jnp.asarray, dtype=jnp.float32), arrays)
    with jax.threefry_partitionable(False):  # half the cost of random numbers, on one device
        executable = jax.jit(program).lower(*arguments).compile()
    return lambda: jax.block_until_ready(executable(*arguments))


def _largest_divisor(number: int, most: int) -> int:
    return next(divisor for divisor in range(max(min(number, most), 1), 0, -1) if number % divisor == 0)


def _batches(workload: Workload, repeats: int = 1, most: int = _BATCH) -> tuple[Array, int]:
    """The inputs as (batches, neurons, lanes), and the repeats left: where inputs are few, a batch holds copies."""
    copies = _largest_divisor(repeats, most // workload.inputs)
    rows = np.tile(workload.net.input_stage(workload.rows()), (copies, 1))
    lanes = _largest_divisor(len(rows), most)
    lanes = lanes if 4 * lanes > most else len(rows)  # one large batch is faster than many slivers
    return rows.reshape(-1, lanes, rows.shape[1]).transpose(0, 2, 1), repeats // copies


def _summed(function: Callable[[Any], Sums], items: Any) -> Sums:
    """The sum of ``function`` along the first axis of ``items``."""
    return Sums(*(part.sum(axis=0) for part in jax.lax.map(function, items)))


def _campaign(on_batch: Callable[[Layers, Any], Sums], workload: Workload, batches: Array) -> Callable[[], Sums]:
    def program(layers: Layers, x: Array) -> Sums:
        return _summed(partial(on_batch, layers), (x, jax.random.split(jax.random.key(0), len(x))))

    return _compiled(program, workload, batches)


def _magnitudes(uniform: Array) -> Array:
    return (2 * uniform - 1) * DELTA_M


def independent(workload: Workload) -> Callable[[], Sums]:
    net, (batches, passes) = workload.net, _batches(workload, workload.passes)
    starts, lanes = [0, *accumulate(net.sizes)], batches.shape[2]
    in_rows = max(net.sizes) >= _WIDE

    def faulty(layers: Layers, y: Array, site: Array, size: Array) -> Array:
        for k, (weights, biases) in enumerate(layers):
            neurons = jnp.arange(starts[k], starts[k + 1])
            if in_rows:
                z = (y + jnp.where(site[:, None] == neurons, size[:, None], 0)) @ weights.T + biases.T
                y = _activate(net, k, z.T).T
            else:
                y = _activate(net, k, weights @ (y + jnp.where(neurons[:, None] == site, size, 0)) + biases)
        return y.T if in_rows else y

    def on_batch(layers: Layers, item: tuple[Array, Array]) -> Sums:
        x, key = item
        clean, x = _forward(net, layers, x), x.T if in_rows else x

        def present(sums: Sums, key: Array) -> tuple[Sums, None]:
            where, how_far = jax.random.uniform(key, (2, lanes))
            site = (where * workload.sites).astype(jnp.int32)
            moved = abs(faulty(layers, x, site, _magnitudes(how_far)) - clean)
            delta = moved.sum(axis=0)
            return Sums(
                sums.by_site.at[site].add(delta),
                sums.squares + delta @ delta,
                sums.by_output + moved.sum(axis=1),
                sums.squares_by_output + jnp.square(moved).sum(axis=1),
            ), None

        empty = Sums(*(jnp.zeros(shape) for shape in (workload.sites, (), net.n_outputs, net.n_outputs)))
        return Sums(*jax.lax.scan(present, empty, jax.random.split(key, passes))[0])

    return _campaign(on_batch, workload, batches)


def balanced(workload: Workload) -> Callable[[], Sums]:
    """With faultsim's main shortcuts: the clean pass is kept, and a fault starts as one column of the next layer."""
    net, (batches, rounds) = workload.net, _batches(workload, workload.rounds)

    def on_batch(layers: Layers, item: tuple[Array, Array]) -> Sums:
        (y, key), sums = item, []
        for k, (weights, biases) in enumerate(layers):
            sums.append(weights @ y + biases)
            y = _activate(net, k, sums[k])

        def present(k: int, fault: tuple[Array, Array]) -> Sums:
            site, sizes = fault
            z = sums[k] + layers[k][0].T[site][:, None] * sizes
            moved = abs(_forward(net, layers, _activate(net, k, z), k + 1) - y)
            delta, by_output = moved.sum(axis=0), moved.sum(axis=1)
            return Sums(by_output.sum(), jnp.square(delta).sum(), by_output, jnp.square(moved).sum(axis=1))

        parts = []
        for k, width in enumerate(net.sizes[:-1]):
            drawn = jax.random.uniform(jax.random.fold_in(key, k), (rounds * width, y.shape[1]))
            faults = jnp.arange(rounds * width) % width, _magnitudes(drawn)
            by_pass, *others = jax.lax.map(partial(present, k), faults)
            parts.append(Sums(by_pass.reshape(rounds, width).sum(axis=0), *(each.sum(axis=0) for each in others)))
        return _joined(parts)

    return _campaign(on_batch, workload, batches)


def _joined(layers: list[Sums]) -> Sums:
    by_site, *others = zip(*layers, strict=True)
    return Sums(jnp.concatenate(by_site), *map(sum, others))


def first_order(workload: Workload) -> Callable[[], Sums]:
    net = workload.net

    def on_batch(layers: Layers, y: Array) -> Sums:
        pullbacks = []
        parts: list[Sums] = []
        for k, (weights, biases) in enumerate(layers):
            y, pullback = jax.vjp(partial(_activate, net, k), weights @ y + biases)
            pullbacks.append(jax.vmap(pullback, 1, 1))
        # (neurons, outputs, lanes), so that a layer is one matrix product.
        mu = jnp.broadcast_to(jnp.eye(net.n_outputs)[:, :, None], (net.n_outputs, *y.shape))
        for (weights, _), pullback in zip(layers[::-1], pullbacks[::-1], strict=True):
            mu = jnp.tensordot(weights.T, pullback(mu)[0], 1)
            size = abs(mu)
            total = sum(size[:, i] for i in range(net.n_outputs))
            # XLA runs these sums faster as products than as reductions.
            plain, squares = size @ jnp.ones(y.shape[1]), jnp.einsum("nol,nol->no", size, size)
            parts.insert(0, Sums(plain.sum(axis=1), jnp.vdot(total, total), plain.sum(axis=0), squares.sum(axis=0)))
        return _joined(parts)

    most = min(max(_MU_VALUES // (max(net.sizes) * net.n_outputs), 128), _BATCH)
    return _compiled(lambda layers, x: _summed(partial(on_batch, layers), x), workload, _batches(workload, 1, most)[0])


def _perturbed(layers: Layers, key: Array, draws: tuple[int, ...] = ()) -> Layers:
    """The layers with every parameter moved; with ``draws``, on a new last axis."""
    moved = []
    for k, (weights, biases) in enumerate(layers):
        shape = (len(weights), weights.shape[1] + 1, *draws)
        factors = jax.random.uniform(jax.random.fold_in(key, k), shape, minval=1 - TOLERANCE, maxval=1 + TOLERANCE)
        widened = (..., *[None] * len(draws))
        moved.append((weights[widened] * factors[:, :-1], biases[widened] * factors[:, -1:]))
    return moved


def open_loop(workload: Workload) -> Callable[[], Array]:
    """Each perturbed network's mean squared distance from the unperturbed one."""
    net = workload.net

    def program(layers: Layers, x: Array) -> Array:
        nominal = _forward(net, layers, x)
        keys = jax.random.split(jax.random.key(0), workload.draws)
        return jax.lax.map(lambda key: jnp.square(_forward(net, _perturbed(layers, key), x) - nominal).mean(), keys)

    return _compiled(program, workload, net.input_stage(workload.rows()).T)


def closed_loop(workload: Workload) -> Callable[[], Array]:
    """The same for a NOE model of one output, with a network in each lane."""
    net, memory = workload.net, len(FEEDBACK_LAGS)
    lanes = _largest_divisor(workload.loop_draws, _LOOP_BATCH)

    def simulate(layers: Layers, u: Array) -> Array:
        def step(past: Array, now: Array) -> tuple[Array, Array]:
            y = jnp.vstack([jnp.repeat(now[:, None], past.shape[1], axis=1), past])
            for k, (weights, biases) in enumerate(layers):
                y = _activate(net, k, sum((weights[:, j] * y[j] for j in range(len(y))), biases[:, 0]))
            return jnp.vstack([y, past[:-1]]), y[0]

        return jax.lax.scan(step, jnp.zeros((memory, layers[0][0].shape[2])), u)[1]

    def program(layers: Layers, u: Array) -> Array:
        nominal = simulate(jax.tree.map(lambda array: array[..., None], layers), u)

        def losses(key: Array) -> Array:
            return jnp.square(simulate(_perturbed(layers, key, (lanes,)), u) - nominal).mean(axis=0)

        return jax.lax.map(losses, jax.random.split(jax.random.key(0), workload.loop_draws // lanes)).ravel()

    return _compiled(program, workload, workload.rows()[:, :-memory])
