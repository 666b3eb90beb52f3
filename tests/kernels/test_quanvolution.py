import math
import pickle

import pennylane as qml
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import qml_classifier as qc


@qml.qnode(qml.device("default.qubit"))
def window(patch, weights):
    for pixels, layers in zip(patch, weights, strict=True):
        qml.AngleEmbedding(math.pi * pixels.flatten(), range(6), rotation="Y")
        qml.StronglyEntanglingLayers(layers, range(6))
    return [qml.expval(qml.Z(wire)) for wire in range(6)]


def test_values_and_gradients_match_a_loop_over_windows():
    module = qc.Quanvolution(2, 7, (2, 3), (2, 1), (1, 0), ansatz="strongly-entangling").double()
    image = torch.rand(2, 2, 4, dtype=torch.float64, requires_grad=True)
    padded, expected = nn.functional.pad(image, (0, 0, 1, 1)), torch.empty(7, 2, 2, dtype=torch.float64)
    for i in range(2):
        for j in range(2):
            patch = padded[:, 2 * i : 2 * i + 2, j : j + 3]
            expected[:, i, j] = torch.stack([z for f in module.filters for z in window(patch, f.weights)][:7])
    got, mix, leaves = module(image), torch.randn_like(expected), [image, *module.parameters()]
    assert_close(got, expected)
    assert_close(torch.autograd.grad(got, leaves, mix), torch.autograd.grad(expected, leaves, mix))


@pytest.mark.parametrize("sizes", [(1, 4, 2, 2), (3, 1, 1), (1, 5, (1, 2), 3, 2)])
@pytest.mark.parametrize("batch", [(), (0,), (2,)])
def test_shapes_are_those_of_conv2d(sizes, batch):
    images = torch.rand(*batch, sizes[0], 5, 7)
    assert qc.Quanvolution(*sizes)(images).shape == nn.Conv2d(*sizes)(images).shape


def test_it_learns_stripes_and_survives_pickle():
    y, stripes = torch.arange(16) % 2, torch.tensor([[1.0, 1], [0, 0]]).repeat(2, 2)
    images = 0.8 * torch.stack([stripes, stripes.T])[y, None] + 0.2 * torch.rand(16, 1, 4, 4)
    model = nn.Sequential(qc.Quanvolution(1, 2, 2, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    qc.train(model, nn.CrossEntropyLoss(), images, y, qc.TrainingOptions(epochs=60, learning_rate=0.2))
    assert nn.functional.cross_entropy(model(images), y) < 0.2
    assert_close(pickle.loads(pickle.dumps(model))(images), model(images))


def test_shots_and_cost():
    exact, sampled = qc.Quanvolution(1, 4), qc.Quanvolution(1, 4, shots=10_000)
    sampled.load_state_dict(exact.state_dict())
    images = torch.rand(2, 1, 3, 3)
    assert 0 < (sampled(images) - exact(images)).abs().max() < 0.05
    assert qc.hardware_cost(sampled).shots == 2 * 4 * 10_000


@pytest.mark.parametrize(
    ("images", "error", "message"),
    [
        (torch.rand(8, 4, 4), ValueError, r"shape \(batch, 1, height, width\)"),
        (torch.rand(1, 1, 1, 4), ValueError, "does not fit"),
        (torch.zeros(1, 4, 4, dtype=torch.uint8), TypeError, "Divide bytes by 255"),
    ],
)
def test_bad_images(images, error, message):
    with pytest.raises(error, match=message):
        qc.Quanvolution(1, 4)(images)


def test_a_window_too_large_to_simulate_is_refused():
    with pytest.raises(MemoryError, match="49 pixels"):
        qc.Quanvolution(1, 4, 7)


def test_images_may_be_arrays():
    layer, images = qc.Quanvolution(1, 2), torch.rand(2, 1, 3, 3)
    assert torch.equal(layer(images.numpy()), layer(images))
