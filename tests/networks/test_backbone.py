import jax
import numpy as np
import pytest
import safetensors.numpy

from psjax import InputError
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.backbones.resnet_weights import read_weights, with_backbone_weights
from psjax.networks.norms import Layout, Norm, NormKind
from psjax.networks.reid.network import ReidNetwork
from psjax.recipes import health
from psjax.recipes.config_files import load_config
from psjax.recipes.search.settings import search_network
from tests.support.helpers import assert_trees_equal, random_variables_of
from tests.support.numpy_networks import NumpyResNet
from tests.support.torch_writing import write_weights


@pytest.mark.parametrize("depth", [18, 50])
def test_resnet_from_a_weights_file_matches_numpy(rng, tmp_path, depth):
    images, reference = rng.integers(256, size=(2, 45, 38, 3), dtype=np.uint8), NumpyResNet(rng)
    expected = reference(images, depth, 4)
    safetensors.numpy.save_file(reference.weights, tmp_path / "w.safetensors")
    network = ReidNetwork(ResNet(depth, width=4))
    weights = read_weights(str(tmp_path / "w.safetensors"), depth)
    variables = with_backbone_weights(random_variables_of(network, images, Layout()), weights)
    np.testing.assert_allclose(jax.jit(network.apply)(variables, images, Layout()).pooled, expected, atol=1e-4)


@pytest.mark.parametrize(("depth", "width"), [(10, 4), (34, 4), (18, 8)])
def test_weights_that_do_not_fit_are_refused(rng, depth, width):
    images, reference = np.zeros((1, 32, 32, 3), np.uint8), NumpyResNet(rng)
    reference(images, 18, 4)
    variables = random_variables_of(ReidNetwork(ResNet(depth, width)), images, Layout())
    with pytest.raises(InputError, match="do not fit"):
        with_backbone_weights(variables, reference.weights)


def test_a_pth_backbone_fills_every_layer_4_and_its_pixels_are_never_guessed(rng, tmp_path):
    images, reference = np.zeros((1, 64, 64, 3), np.uint8), NumpyResNet(rng)
    reference(images, 18, 4)
    bare = {name: value.astype(np.float32) for name, value in reference.weights.items() if not name.startswith("fc.")}
    moco = {f"module.encoder_{half}.{name}": value * (half == "q") for name, value in bare.items() for half in "qk"}
    torchvisions = write_weights(tmp_path / "tv.pth", bare | {"fc.bias": np.zeros(1000)})
    assert_trees_equal(read_weights(str(torchvisions), 18), bare | {"fc.bias": np.zeros(1000)})
    for weights in (bare, moco | {"module.queue": np.ones(3)}):
        path = str(write_weights(tmp_path / "lup.pth", weights))
        with pytest.raises(InputError, match=r"backbone\.pixels=luperson"):
            read_weights(path, 18)
        assert_trees_equal(read_weights(path, 18, pixels_known=True), bare)

    def filled(system):
        fields = {"backbone.depth": "18", "backbone.width": "4", "backbone.pixels": "luperson"}
        network = search_network(load_config(system, fields))
        assert network.backbone.pixel_mean == (0.3525, 0.3106, 0.3140)
        variables = random_variables_of(network, images, Layout(extents=np.array([[64, 64]])))
        return with_backbone_weights(variables, bare)["params"]

    seqnet = filled("seqnet")
    assert_trees_equal(seqnet["stages_1"]["body"], {f"layer4_{i}": seqnet["backbone"][f"layer4_{i}"] for i in range(2)})
    assert_trees_equal(filled("coat")["backbone"], {k: v for k, v in seqnet["backbone"].items() if "layer4" not in k})


def test_rematerialisation_changes_no_gradient_and_a_frozen_stem_gets_none(rng):
    images = rng.integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    variables = random_variables_of(ResNet(10, 4), images, Layout())

    def gradient(network):
        def loss(params):
            features, _ = network.apply(variables | {"params": params}, images, Layout(True), mutable="batch_stats")
            return (features**2).mean()

        return jax.jit(jax.grad(loss))(variables["params"])

    plain = gradient(ResNet(10, 4, freeze_stem=True))
    assert_trees_equal(gradient(ResNet(10, 4, freeze_stem=True, remat=True)), plain, atol=1e-5)
    assert not plain["conv1"]["kernel"].any() and plain["layer1_0"]["conv1"]["kernel"].any()


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def apply_norm(kind, x, layout):
    variables = random_variables_of(Norm(kind), x, layout)
    y, updated = Norm(kind).apply(variables, x, layout, mutable="batch_stats")
    return y, variables["params"], variables["batch_stats"], updated["batch_stats"]


def test_dsbn_normalises_each_group_with_its_domains_parameters(rng):
    """Eq. 1-3 of the adaptation paper. Domain 1 is not in the batch, and keeps its statistics."""
    x = rng.normal(2, 3, (12, 3, 2, 5)).astype(np.float32)
    y, params, before, after = apply_norm(NormKind("bn", 3), x, Layout(True, (2, 2, 0)))
    groups = x.reshape(3, 4, 3, 2, 5)
    expected = [
        standardised(g, (0, 1, 2)) * params["scale"][d] + params["bias"][d]
        for g, d in zip(groups, (2, 2, 0), strict=True)
    ]
    np.testing.assert_allclose(y, np.concatenate(expected), atol=1e-5)
    for name, batch in (("mean", groups.mean((1, 2, 3))), ("var", groups.var((1, 2, 3), ddof=1))):
        np.testing.assert_allclose(after[name][2], 0.9 * before[name][2] + 0.1 * batch[:2].mean(0), rtol=1e-5)
        np.testing.assert_allclose(after[name][0], 0.9 * before[name][0] + 0.1 * batch[2], rtol=1e-5)
        np.testing.assert_array_equal(after[name][1], before[name][1])


@pytest.mark.parametrize("name", ["bn", "ibn", "bin", "sn"])
def test_a_norm_without_branches_mixes_the_domains_in_every_group(rng, name):
    x = (rng.normal(size=(12, 3, 2, 6)) + np.repeat([0, 5, 9], 4)[:, None, None, None]).astype(np.float32)
    y = apply_norm(NormKind(name), x, Layout(True, (0, 1, 2)))[0]
    for group in (slice(first, None, 3) for first in range(3)):  # each has some of every domain
        np.testing.assert_allclose(y[group], apply_norm(NormKind(name), x[group], Layout(True))[0], atol=1e-4)


def test_a_mixed_group_is_dealt_whole_people(rng):
    x = rng.normal(size=(16, 3, 2, 6)).astype(np.float32)
    y = apply_norm(NormKind("bn"), x, Layout(True, (0, 1), dealt_together=4))[0]
    for group in ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]):
        np.testing.assert_allclose(y[np.array(group)], apply_norm(NormKind("bn"), x[group], Layout(True))[0], atol=1e-4)


@pytest.mark.parametrize("rows", [3, 0])
def test_rdsbn_is_eq_4_and_5(rng, rows):
    x = rng.normal(1, 2, (4, 3, 2, 5)).astype(np.float32)
    y, params, _, _ = apply_norm(NormKind("rectified", 2, rows), x, Layout(True, (1,)))
    for sample, normalised, actual in zip(x, standardised(x, (0, 1, 2)), y, strict=True):
        style, r = np.stack([sample.mean((0, 1)), sample.std((0, 1))]), params["gate"][1]
        a = 2 / (1 + np.exp(-(np.ones((1, rows)) @ (r[..., 0] @ style) if rows else (r[0] * style).sum(0))))
        np.testing.assert_allclose(actual, a * params["scale"][1] * normalised + a * params["bias"][1], atol=1e-5)


def test_the_gates_spread_is_its_deviation_among_a_groups_real_samples(rng):
    x, norm = rng.normal(1, 2, (6, 3, 2, 5)).astype(np.float32), Norm(NormKind("rectified", 2, 1))
    layout = Layout(True, (0, 1), valid=np.arange(6) < 5)
    variables = random_variables_of(norm, x, layout)
    r = variables["params"]["gate"][:, 0, :, 0].repeat(3, 0)
    gates = 2 / (1 + np.exp(-r[:, :1] * x.mean((1, 2)) - r[:, 1:] * x.std((1, 2))))
    _, updated, metrics = health.training_pass(norm, variables, x, layout)
    assert metrics["health/gate_spread"] == pytest.approx(np.mean([gates[:3].std(0), gates[3:5].std(0)]), rel=1e-3)
    assert list(updated) == ["batch_stats"]


def test_each_norms_gates_spread_over_its_own_samples():
    gates = [np.reshape([1.0, 3.0, 50.0], (1, 3, 1)), np.reshape([50.0, 1.0, 7.0], (1, 3, 1))]
    valid = [np.array([[True, True, False]]), np.array([[False, True, True]])]
    assert health._gate_spread(gates, valid) == pytest.approx((1 + 3) / 2)


@pytest.mark.parametrize("name", ["ibn", "bin", "sn"])
def test_the_norms_of_table_2(rng, name):
    x = rng.normal(1, 2, (4, 3, 2, 6)).astype(np.float32)
    y, params, _, _ = apply_norm(NormKind(name), x, Layout(True))
    batch, instance = standardised(x, (0, 1, 2)), standardised(x, (1, 2))
    if name == "ibn":
        expected = np.concatenate([instance[..., :3], batch[..., 3:]], -1)
    elif name == "bin":
        expected = instance + params["blend"].clip(0, 1) * (batch - instance)
    else:
        weights = np.exp(params["switch"]) / np.exp(params["switch"]).sum(1, keepdims=True)
        mean, variance = (
            sum(w * moment(x, axes, keepdims=True) for w, axes in zip(row, [(1, 2), (1, 2, 3), (0, 1, 2)], strict=True))
            for row, moment in zip(weights, (np.mean, np.var), strict=True)
        )
        expected = (x - mean) / np.sqrt(variance + 1e-5)
    np.testing.assert_allclose(y, expected * params["scale"] + params["bias"], atol=1e-5)


def test_padding_samples_touch_no_statistic(rng):
    x = rng.normal(size=(7, 5)).astype(np.float32)
    x[4:] = 1e6
    padded = apply_norm(NormKind(), x, Layout(True, valid=np.arange(7) < 4))
    plain = apply_norm(NormKind(), x[:4], Layout(True))
    assert_trees_equal((padded[0][:4], padded[3]), (plain[0], plain[3]), atol=1e-6)
    _, _, before, after = apply_norm(NormKind(), x, Layout(True, valid=np.zeros(7, bool)))
    assert_trees_equal(after, before)
