import itertools

import flax.linen as nn
import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import shaping
from shaping.core import upgrades
from shaping.nn import encoders, normalizing
from shaping.nn.convolution import Convolution
from shaping.nn.encoders import Encoder, holds_pixels
from shaping.utils.spaces import stack


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def first_kernel(space):
    obs = {"view": np.zeros((1, *space.shape), space.dtype)}
    params = jax.eval_shape(Encoder(spaces.Dict(view=space)).init, jax.random.key(0), obs)
    return jax.tree.leaves(params)[1].shape


@pytest.mark.parametrize(
    ("space", "channels"),
    [
        (pixels(4, 40, 48, 3), 12),
        (pixels(4, 3, 40, 48), 12),
        (pixels(40, 48, 3, 4), 12),
        (pixels(64, 40, 48, 3), 192),
        (pixels(4, 40, 48, 1), 4),
        (pixels(4, 40, 48), 4),
        (spaces.Box(0, 1, (40, 48)), 1),
        (spaces.Box(0, 1, (4, 40, 48)), 4),
        (spaces.Box(0, 1, (4, 40, 48, 3), np.float64), 12),
    ],
)
def test_every_colour_of_every_frame_is_a_channel(space, channels):
    assert first_kernel(space) == (8 * 8 * channels, 32)


def test_small_grids_and_measurements_are_no_pixels():
    others = pixels(4, 7, 7, 3), spaces.Box(0, 1, (10, 20)), spaces.Box(-1, 1, (40, 40))
    assert not any(map(holds_pixels, others))


class Reader(nn.Module):
    space: spaces.Space
    convolve: bool = True

    @nn.compact
    def __call__(self, obs):
        return nn.Dense(2)(Encoder(self.space, self.convolve)(obs))


def test_dense_weights_over_frames_go_on_as_they_were():
    space, obs = pixels(2, 8, 8, 3), np.random.default_rng(0).integers(256, size=(1, 2, 8, 8, 3))
    dense = Reader(space, convolve=False)
    old = dense.init(jax.random.key(0), obs), normalizing.init_statistics(space, images=True)
    named = jax.tree.leaves_with_path(old)
    arrays = {jax.tree_util.keystr(p, simple=True, separator="/"): x for p, x in named}
    new = jax.eval_shape(Reader(space).init, jax.random.key(1), obs)
    template = upgrades.as_stored((new, normalizing.init_statistics(space)), arrays)
    params, statistics = jax.tree.structure(template).unflatten(jax.tree.leaves(old))
    assert [*map(np.shape, jax.tree.leaves(template))] == [np.shape(x) for _, x in named]
    inputs = normalizing.standardize(obs, statistics)
    assert (Reader(space).apply(params, inputs) == dense.apply(old[0], inputs)).all()


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((22, 19, 3), 8, 4),
        ((9, 8, 16), 3, 1),
        ((9, 8, 2), 3, 1),
        ((9, 8, 16), 3, 2),
        ((9, 32), 3, 1),
    ],
)
def test_the_convolution_and_its_gradients_equal_xlas(shape, size, stride):
    x, layer = np.random.default_rng(0).normal(size=(4, *shape)), Convolution(5, size, stride)
    params = jax.tree.map(lambda p: p + 0.1, layer.init(jax.random.key(0), x))
    patch = (size,) * (len(shape) - 1)

    def flaxs(params, x):
        dense = params["params"]["Dense_0"]
        same = {"kernel": dense["kernel"].reshape(*patch, -1, 5), "bias": dense["bias"]}
        return nn.Conv(5, patch, stride, "VALID").apply({"params": same}, x)

    def with_gradients(apply):
        y, pull_back = jax.vjp(apply, params, x)
        return jax.tree.leaves((y, pull_back(jax.numpy.sin(y))))

    for ours, expected in zip(*map(with_gradients, (layer.apply, flaxs)), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_images_that_are_convolved_in_pieces_give_the_same_gradients(monkeypatch):
    x, encoder = np.random.default_rng(0).random((6, 9, 9, 2)), encoders.ImageEncoder()
    params = encoder.init(jax.random.key(0), x)

    def gradients():
        return jax.tree.leaves(jax.grad(lambda p: (encoder.apply(p, x) ** 2).mean())(params))

    whole = gradients()
    monkeypatch.setattr(encoders, "CACHED", 2 * x[0].size)
    assert "scan" in str(jax.make_jaxpr(gradients)())
    for in_pieces, expected in zip(gradients(), whole, strict=True):
        np.testing.assert_allclose(in_pieces, expected, atol=1e-5)


GLYPHS = spaces.MultiDiscrete(np.full((21, 79), 5976))
TEXT = spaces.Box(0, 127, (21, 79, 8), np.uint8)


@pytest.mark.parametrize(
    ("space", "features"),
    [
        (GLYPHS, 21 * 79 * 4),
        (spaces.Discrete(2**30, start=-5), 32),
        (spaces.MultiDiscrete(np.full((40, 40), 20)), 40 * 40 * 5),
        (spaces.MultiDiscrete(np.full((300, 300), 20)), 1021 * 4),
        (TEXT, 1021),
        (spaces.Dict(chars=pixels(21, 79), text=TEXT), 21 * 79 + 1021),
        (spaces.Discrete(500), 500),
    ],
)
def test_large_arrays_of_symbols_get_few_features_that_tell_them_apart(space, features):
    space.seed(0)
    obs = stack([space.sample() for _ in range(4)])
    encoded, params = Encoder(space).init_with_output(jax.random.key(0), obs)
    assert encoded.shape == (4, features)
    assert len(np.unique(encoded, axis=0)) == 4
    assert sum(map(np.size, jax.tree.leaves(params))) < 10**6


def test_symbols_that_share_a_digit_get_different_vectors():
    symbols = np.array([7, 7 + 2**13, 7 + 2**26])
    encoded = Encoder(spaces.Discrete(2**30)).init_with_output(jax.random.key(0), symbols)[0]
    assert len(np.unique(encoded, axis=0)) == 3


@pytest.mark.parametrize("method", ["rnd", "selmo"])
def test_a_shaper_that_read_large_arrays_as_they_are_still_loads(method, monkeypatch, tmp_path):
    space = spaces.Dict(chars=pixels(9, 9), state=spaces.Discrete(9000), text=TEXT)
    space.seed(0)
    seen = itertools.cycle([space.sample(), space.sample()])

    def shaped():
        env = gym.wrappers.TransformObservation(
            gym.make("CartPole-v1"), lambda _: next(seen), space
        )
        return shaping.wrap(env, shaping.make(method, hidden=[4], center=False, normalize="none"))

    def first_bonus(env):
        env.reset(seed=0)
        return env.step(0)[4]["shaping"][method]

    with monkeypatch.context() as patch:
        patch.setattr(encoders, "WIDEST", 2**20)
        (old := shaped()).shaper.save(tmp_path / "old.npz")
        expected = first_bonus(old)
    (new := shaped()).shaper.load(tmp_path / "old.npz")
    jax.clear_caches()
    assert first_bonus(new) == pytest.approx(expected)
