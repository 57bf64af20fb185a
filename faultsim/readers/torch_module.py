"""Trace a torch module: run it once, and follow each torch function that touches the input's values."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..errors import FaultsimError, ModelError, import_optional
from ..network import Network
from .chain import ONLY_CHAINS, Signal
from .operations import network_of, signal, step
from .torch_functions import CASTS, FUNCTIONS, MOVES

torch: Any = import_optional("torch", "torch", "reading a torch module")

_QUESTIONS = (
    "shape", "size", "dim", "ndim", "ndimension", "numel", "len", "dtype", "device", "layout", "requires_grad",
    "is_cuda", "is_contiguous", "is_floating_point", "is_nested", "stride", "hash",
)  # fmt: skip


def read_torch(module: Any, input_shape: tuple[int, ...] | None) -> Network:
    if not isinstance(module, torch.nn.Module):
        raise ModelError("it is not a torch.nn.Module; pass the module itself")
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise ModelError("TorchScript cannot be traced; pass the module as it was before, or export it as ONNX")
    # One sample alone cannot show that a guessed shape is wrong, so it is tried only with the caller's.
    shapes = [(2, *input_shape), (1, *input_shape)] if input_shape else [(2, *s) for s in _likely_shapes(module)]
    refusals: list[ModelError] = []
    with _evaluating(module), torch.inference_mode(False), torch.no_grad():
        for shape in shapes:
            try:
                return _Tracer(module).network(shape)
            except ModelError as refusal:
                refusals.append(refusal)
    refusals.sort(key=lambda refusal: isinstance(refusal, _ShapeError))
    raise refusals[0] if refusals else ModelError(f"the module has no dense layer; {ONLY_CHAINS}")


class _ShapeError(ModelError):
    """The module itself fails on an input of this shape."""


def _likely_shapes(module: Any) -> list[tuple[int, ...]]:
    """Those that one of its matrices or kernels takes."""
    arrays = [tuple(a.shape) for a in (*module.parameters(), *module.buffers()) if a.ndim > 1]
    return list(dict.fromkeys([shape[1:] for shape in arrays] + [shape[:1] for shape in arrays]))


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Sets only the flags: a module's own ``eval`` may also change its weights."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        for part, _ in modes:
            part.training = False
        yield
    finally:
        for part, training in modes:
            part.training = training


def _tensors(tree: Any) -> list[Any]:
    if isinstance(tree, dict | list | tuple):
        return [tensor for part in (tree.values() if isinstance(tree, dict) else tree) for tensor in _tensors(part)]
    return [tree] if isinstance(tree, torch.Tensor) else []


class _Tracer(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Keeps beside each tensor that depends on the input its symbolic value, or the refusal that its use would be."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self._module = module
        self._names = {id(part): name for name, part in module.named_modules()}
        self._traced: dict[int, tuple[Any, Any]] = {}  # Holding the tensor keeps its id from being used again.

    def network(self, shape: tuple[int, ...]) -> Network:
        entering = Signal.entering(shape)
        like = next((p for p in self._module.parameters() if p.is_floating_point()), torch.zeros(()))
        example = torch.from_numpy(np.random.default_rng(0).uniform(size=shape)).to(like)
        self._traced[id(example)] = example, entering
        try:
            with self:
                outputs = _tensors(self._module(example))
        except FaultsimError:
            raise
        except Exception as error:  # The module is the caller's own code.
            remedy = "give input_shape, the shape of one sample, and check that it is a chain of dense layers"
            raise _ShapeError(f"it fails on a batch of shape {shape} ({str(error)[:200]}); {remedy}") from error
        return step("the output", network_of, self._symbolic(outputs))

    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__.strip("_")
        operands = _tensors([arguments, keywords])
        if name in _QUESTIONS or not any(id(tensor) in self._traced for tensor in operands):
            return function(*arguments, **keywords)
        place = self._place(name)
        versions = [(tensor, tensor._version) for tensor in operands if not tensor.is_inference()]
        try:
            value = step(place, self._follow, name, function, arguments, keywords)
        except ModelError as refusal:
            value = refusal
        except RuntimeError as error:  # From torch, which the real call below usually raises again.
            value = ModelError(f"{place}: {error}; {ONLY_CHAINS}")
        result = function(*arguments, **keywords)
        made = _tensors(result)
        if not made:  # The values escape into Python, where they may steer the code.
            raise ModelError(f"{place}: the module reads or sets its values outside torch; {ONLY_CHAINS}")
        if name in CASTS and not result.is_floating_point():
            value = ModelError(f"{place}: it rounds the values to whole numbers; {ONLY_CHAINS}")
        for tensor, version in versions:
            if tensor._version != version:
                self._spoil_views(tensor, place)
        for k, tensor in enumerate(made):
            self._traced[id(tensor)] = tensor, value[k] if isinstance(value, list) else value
        return result

    def _follow(self, name: str, function: Any, arguments: Any, keywords: Any) -> Any:
        if name in MOVES:
            first, *settings = arguments
            if name not in ("view_as", "reshape_as") and any(
                id(t) in self._traced for t in _tensors([settings, keywords])
            ):
                raise ModelError(f"its selection depends on the input; {ONLY_CHAINS}")
            return _moved(signal(self._symbolic(first)), lambda tensor: function(tensor, *settings, **keywords))
        if name not in FUNCTIONS:
            raise ModelError(f"this function is not supported; {ONLY_CHAINS}")
        return FUNCTIONS[name](*self._symbolic(arguments), **self._symbolic(keywords))

    def _symbolic(self, tree: Any) -> Any:
        """``tree`` with each tensor replaced by its symbolic value, or by an array if it is a constant."""
        if isinstance(tree, dict):
            return {key: self._symbolic(part) for key, part in tree.items()}
        if isinstance(tree, list | tuple):
            return [self._symbolic(part) for part in tree]
        if not isinstance(tree, torch.Tensor):
            return tree
        if id(tree) not in self._traced:
            return (tree.double() if tree.is_floating_point() else tree).numpy(force=True).copy()
        value = self._traced[id(tree)][1]
        if isinstance(value, ModelError):
            raise value
        return value

    def _spoil_views(self, changed: Any, place: str) -> None:
        refusal = ModelError(f"{place}: it changes in place values that are used elsewhere; write it out of place")
        for tensor in [changed._base, *(tensor for tensor, _ in self._traced.values())]:
            if tensor is not None and tensor.untyped_storage().data_ptr() == changed.untyped_storage().data_ptr():
                self._traced[id(tensor)] = tensor, refusal

    def _place(self, name: str) -> str:
        """The function's name, and that of the innermost module that is running."""
        frame = inspect.currentframe()
        while frame and id(frame.f_locals.get("self")) not in self._names:
            frame = frame.f_back
        part = frame.f_locals["self"] if frame else self._module
        return f"{name} in {self._names[id(part)] or 'forward'!r} ({type(part).__name__})"


def _moved(x: Signal, move: Any) -> list[Signal]:
    """Let torch itself rearrange the elements' positions."""
    positions = _tensors(move(torch.arange(x.index.size).reshape(x.shape)))
    parts = [x.rearranged(partial(np.take, indices=tensor.numpy())) for tensor in positions]
    if any(part.sample.flat[0] for part in parts):
        raise ModelError(f"it selects among the samples of a batch; {ONLY_CHAINS}")
    return parts
