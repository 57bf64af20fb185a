"""torch modules in memory, and as torch's exporters write them."""

import numpy as np
import pytest
from model_files import draw, refusal

import faultsim as fs
from reference import forward

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")


class Written(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.last, self.first, self.function = nn.Linear(6, 3), nn.Linear(12, 6), function
        self.register_buffer("mean", torch.linspace(0, 1, 12))

    def forward(self, x):
        return self.function(self, x)


def randomised(module):
    generator = torch.Generator().manual_seed(0)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5 if "var" in name else -1, 1, generator=generator)
    return module


def check(source, module, shape=(12,), **options):
    net, x = fs.load_network(source, **options), draw(7, *shape)
    expected = module.eval()(torch.tensor(x)).detach().numpy().reshape(7, -1)
    np.testing.assert_allclose(forward(net, x.reshape(7, -1)), expected, rtol=1e-5, atol=1e-5)
    return net


def every_layer():
    activations = [nn.ReLU(inplace=True), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.ELU(0.5), nn.LeakyReLU(0.2)]
    activations += [nn.Softplus(), nn.Sigmoid(), nn.SELU(), nn.Identity()]
    first = [nn.Conv2d(2, 5, (3, 2)), nn.BatchNorm2d(5), nn.Tanh(), nn.Flatten(), nn.BatchNorm1d(5), nn.Dropout()]
    middle = [part for activation in activations for part in (nn.Linear(5, 5), activation)]
    return randomised(nn.Sequential(*first, *middle, nn.Linear(5, 3, bias=False), nn.LogSoftmax(1)))


def test_a_module_in_training_is_read_as_evaluated_and_left_as_it_was():
    module = every_layer()
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    fs.load_network(module)
    assert all(part.training for part in module.modules())
    assert all(torch.equal(before[name], tensor) for name, tensor in module.state_dict().items())
    assert len(check(module, module, (2, 3, 2)).weights) == 12


@pytest.mark.parametrize("opset", [11, 17, 20, "dynamo"])
def test_torch_s_onnx_exporters(tmp_path, opset):
    module, path = every_layer().eval(), tmp_path / "m.onnx"
    if opset == "dynamo":
        pytest.importorskip("onnxscript")
        options = {"dynamo": True, "dynamic_shapes": [{0: "batch"}], "verbose": False}
    else:
        options = {"dynamo": False, "opset_version": opset}
    torch.onnx.export(module, (torch.zeros(3, 2, 3, 2),), path, **options)
    assert check(path, module, (2, 3, 2)).activations == fs.load_network(module).activations


def with_branches_on_shape(m, x):
    if x.dim() > 2:
        x = x.view(x.size(0), -1)
    hidden = m.first((x - m.mean).div(2).clamp(-0.4, 0.2))
    hidden.relu_()
    hidden *= 2
    return 1 - 3 * F.softmax(m.last(F.dropout(hidden, 0.5, m.training)), dim=-1)


@pytest.mark.parametrize(
    "function",
    [
        with_branches_on_shape,
        lambda m, x: m.last((z := m.first(x)) * torch.sigmoid(z))[:, 1],
        lambda m, x: torch.exp(-((x @ m.first.weight.T + m.first.bias) ** 2)) @ m.last.weight.t(),
        lambda m, x: torch.cat(m.last(F.softplus(m.first(x.float()), beta=2)).chunk(3, 1)[::-1], dim=1),
        lambda m, x: (m.first(x).mean(), m.first(x))[1],
    ],
)
def test_a_written_forward(function):
    module = randomised(Written(function))
    check(module, module)


def test_a_permuted_image_needs_its_shape():
    module = randomised(Written(lambda m, x: m.first(x.transpose(-1, -2).reshape(-1, 12))))
    refusal(module)
    check(module, module, (3, 4), input_shape=(3, 4))
    assert "input_shape" in refusal(Written(lambda m, x: m.first(x.permute(0, 2, 1).flatten(1))))


def test_hooks_pruning_and_parametrisations_count():
    from torch.nn.utils import parametrizations, prune

    module = randomised(nn.Sequential(nn.Linear(12, 5), nn.Tanh(), nn.Linear(5, 2)))
    prune.l1_unstructured(module[0], "weight", 0.5)
    parametrizations.weight_norm(module[2])
    module.register_forward_hook(lambda _, __, y: 2 * y)
    assert np.count_nonzero(check(module, module).weights[0]) == 30


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_float_types(dtype):
    module = nn.Linear(4, 2, dtype=dtype)
    np.testing.assert_equal(fs.load_network(module).weights[0], module.weight.detach().double().numpy())


def changing_a_view(m, x):
    z = m.first(x)
    z[:, :2].relu_()
    return z


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4)), "layer_norm in '1' (LayerNorm)"),
        (nn.Sequential(nn.Linear(4, 4), nn.ReLU6()), "ReLU6"),
        (nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, track_running_stats=False)), "statistics of each batch"),
        (nn.Conv2d(1, 2, 3, padding=1), "true convolution"),
        (Written(lambda m, x: x[:, :6] + m.first(x)), "skip connection"),
        (Written(lambda m, x: m.first(x) if x.sum() > 0 else -m.first(x)), "outside torch"),
        (Written(lambda m, x: F.dropout(m.first(x))), "even in evaluation mode"),
        (Written(lambda m, x: m.first(x.to(torch.int32).float())), "whole numbers"),
        (Written(lambda m, x: m.first(x + torch.randn(x.shape))), "treated differently"),
        (Written(lambda m, x: m.first(x[[1, 0]])), "among the samples"),
        (Written(changing_a_view), "in place"),
        (torch.zeros(3), "not a torch.nn.Module"),
    ],
)
def test_refusals(module, reason):
    assert reason in refusal(module)


def test_saved_state(tmp_path):
    from safetensors.torch import save_file

    module = randomised(nn.Sequential(nn.Linear(12, 5), nn.Tanh(), nn.Linear(5, 2)))
    save_file(module.state_dict(), tmp_path / "m.safetensors")
    check(tmp_path / "m.safetensors", module, activations=["tanh", "linear"])
    torch.save(module.state_dict(), tmp_path / "m.pt")
    assert "torch.onnx.export" in refusal(tmp_path / "m.pt")
