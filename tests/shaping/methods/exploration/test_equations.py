"""Each bonus against numbers worked out by hand. The embedding is the observation itself."""

import flax.linen as nn
import gymnasium as gym
import jax
import numpy as np
import pytest

import shaping
from shaping.memory.embeddings import LifelongMemory
from tests.toys import BONUSES, Script, every_method, play_episode, raw, sampled


class Identity(nn.Module):
    def __call__(self, obs):
        return obs


class Points(gym.Env):
    """Shows ``points`` in turn."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, points):
        self.points = np.array(points, np.float32).reshape(len(points), -1)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.points.shape[1:])

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.points[0], {}

    def step(self, action):
        self.t += 1
        return self.points[self.t], 0.0, False, self.t == len(self.points) - 1, {}


def along(points, name, **settings):
    shaper = raw(name, **{"encoder": Identity, "standardize": False} | settings)
    return shaping.wrap(Points(points), shaper, update_every=10**6)


def set_weights(env, **values):
    """Fill the weights whose paths hold both parts of a name such as ``target_kernel``."""

    def value(path, old):
        path = jax.tree_util.keystr(path)
        given = [v for name, v in values.items() if all(p in path for p in name.split("_"))]
        return jax.numpy.zeros_like(old) + (given[0] if given else 0)

    model = env.shaper.state.shared["inner"]
    model = model.replace(params=jax.tree.map_with_path(value, model.params))
    env.shaper.state = env.shaper.state.replace(shared=env.shaper.state.shared | {"inner": model})
    return env


def test_icm_pays_half_the_squared_error():
    env = set_weights(along([(0, 0), (3, 4), (3, 4)], "icm"))  # it predicts no change
    assert play_episode(env) == [12.5, 0]


def test_selmo_pays_the_squashed_error():
    env = set_weights(along([0, 1, 1, 100], "selmo", scale=0.5))
    assert play_episode(env) == pytest.approx([np.tanh(0.5), 0, 1])


def test_rnd_pays_the_mean_squared_error_at_the_next_observation():
    env = set_weights(along([5, 2, 3], "rnd", encoder=nn.Dense(2)), predictor_kernel=np.arange(2))
    assert play_episode(env) == [2, 4.5]


def test_disagreement_pays_the_population_variance():
    env = along([0, 1], "disagreement", members=2, hidden=())
    assert play_episode(set_weights(env, models_bias=np.array([[0], [2]]))) == [1]


def test_ride_divides_the_change_by_the_root_of_the_count():
    there = (3, 4)
    assert play_episode(along([there, there, there, (0, 0), there], "ride")) == [0, 0, 5, 2.5]


def test_noveld_pays_the_rise_in_novelty_once():
    env = set_weights(along([2, 3, 2, 3, 1], "noveld", encoder=nn.Dense(1)), predictor_kernel=1)
    assert play_episode(env) == [2, 0, 0, 0]


def test_pseudo_counts_of_exact_copies():
    env = along([7] * 13, "pseudo_counts")
    for _ in range(2):
        rewards = np.array(play_episode(env))
        assert rewards[[0, 3, 9, 11]] == pytest.approx([0.99900, 0.49975, 0.31613, 0.31613], 1e-4)


def test_pseudo_counts_measure_distance_by_its_running_mean():
    # The squared distances are 4, and then 9 and 1: a running mean of 4, and then 14/3.
    def bonus(*d):
        return 1 / (np.sqrt(np.sum(1e-4 / (np.array(d) - 0.008 + 1e-4))) + 0.001)

    expected = [bonus(1), bonus(27 / 14, 3 / 14)]
    assert play_episode(along([0, 2, 3], "pseudo_counts")) == pytest.approx(expected, 1e-4)


def test_pseudo_counts_are_cut_off_and_forget_beyond_their_capacity():
    assert play_episode(along([7] * 70, "pseudo_counts", k=100))[62:65] == [
        pytest.approx(1 / (63**0.5 + 0.001)),
        0,
        0,
    ]
    walk = [0, 1, 2, 3, 0]
    assert play_episode(along(walk, "pseudo_counts", k=1, capacity=4))[-1] < 1
    assert play_episode(along(walk, "pseudo_counts", k=1, capacity=3))[-1] > 50


def test_ngu_multiplies_by_the_clipped_standard_score_of_rnd():
    # The errors are 1, 1, 1, 4 and 0, while the learned embedding never moves.
    env = set_weights(along([0, 1, 1, 1, 2, 0], "ngu", encoder=nn.Dense(1)), predictor_kernel=1)
    factors = np.array(play_episode(env)) * (np.arange(1, 6) ** 0.5 + 0.001)
    assert factors == pytest.approx([1, 1, 1, 1 + 3**0.5, 1], 1e-4)


@pytest.mark.parametrize(
    ("name", "expected"), [("re3", [0.6931, 0.6931, 1.0986, 1.6094]), ("rise", [1, 1, 1.4142, 2])]
)
def test_entropy_bonuses_use_the_nearest_other_point(name, expected):
    assert side_by_side([[9, x] for x in (0, 1, 3, 7)], name)[0] == pytest.approx(expected, 1e-4)


def test_revd_compares_the_newer_window_with_the_older():
    walks = [[9, before, x] for before, x in zip((2, 10, 50, 60), (0, 1, 3, 7), strict=True)]
    first, second = side_by_side(walks, "revd", capacity=8, epsilon=1e-9)
    assert first.tolist() == [0] * 4
    assert second == pytest.approx([2.8284, 2, 1.4142, 1.7321], 1e-4)


def side_by_side(walks, name, **settings):
    base = gym.vector.SyncVectorEnv([lambda walk=walk: Points(walk) for walk in walks])
    env = shaping.wrap(
        base, raw(name, encoder=Identity, standardize=False, k=1, stride=1, **settings)
    )
    env.reset()
    return [env.step(np.zeros(len(walks), int))[1] for _ in walks[0][1:]]


def test_the_store_keeps_an_even_share_of_every_environment():
    store, which = LifelongMemory.create(16, 256, 1), np.arange(16.0)[:, None]
    for _ in range(128):
        store, _ = jax.jit(LifelongMemory.add, static_argnums=3)(store, which, np.ones(16, bool), 8)
    assert abs(np.bincount(store.items[:, 0].astype(int)) - 16).max() <= 4


def test_e3b_on_one_hot_inputs_counts():
    e1, e2 = np.eye(2)
    env = along([(0, 0), e1, e1, e1, e2], "e3b", ridge=0.1)
    for _ in range(2):
        assert play_episode(env) == pytest.approx([10, 0.90909, 0.47619, 10], 1e-4)


def test_e3b_keeps_the_inverse_of_the_covariance_first_observation_included():
    points = np.random.default_rng(0).normal(size=(200, 5))
    env = along(points, "e3b", ridge=0.1)
    last, before = play_episode(env)[-1], points[:-1]
    covariance = 0.1 * np.eye(5) + before.T @ before
    assert last == pytest.approx(points[-1] @ np.linalg.solve(covariance, points[-1]), 1e-3)
    expected = np.linalg.inv(0.1 * np.eye(5) + points.T @ points)
    np.testing.assert_allclose(env.shaper.state.episodic["inner"][1][0], expected, atol=1e-5)


def test_deir_divides_by_the_difference_of_routes_and_pays_no_revisit():
    points = np.array([[1.0], [3], [4], [3]], np.float32)
    env = along(points, "deir", dimension=3)
    nets, routes = env.shaper.state.shared["inner"].nets, [np.zeros((1, 3), np.float32)]
    for point in points[:2]:
        routes.append(np.asarray(nets.extend(routes[-1], point[None])))
    apart = [[np.linalg.norm(one - other) + 1e-6 for other in routes] for one in routes]
    expected = [4 / apart[0][1], min(9 / apart[0][2], 1 / apart[1][2]), 0]
    assert play_episode(env) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("name", sampled(BONUSES))
def test_constant_observations_one_at_a_time_pay_finite_and_modest_rewards(name, monkeypatch):
    monkeypatch.setattr(Script, "action_space", gym.spaces.Discrete(1))
    env = shaping.wrap(Script(([3] * 40, "truncated")), every_method(name), update_every=1)
    sizes = jax.tree.map(np.shape, env.shaper.state)
    rewards = np.array([play_episode(env) for _ in range(2)])
    assert abs(rewards).mean() <= 2 * env.shaper.method.weight
    assert jax.tree.map(np.shape, env.shaper.state) == sizes


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("e3b", {"dimension": 1024}, r"E3B's matrices would take 16\.0 GiB \(4096 x 1024 x 1024"),
        ("ngu", {"capacity": 10**5}, r"episodic memory would take 48\.8 GiB"),
        ("re3", {"capacity": 10**6}, r"distances to the store would take 15\.3 GiB"),
        ("re3", {"capacity": 5}, "above its k"),
        ("revd", {"capacity": 8}, "12 or more"),
        ("rnd", {"encoder": nn.Embed(3, 3)}, "encoder failed"),
        ("rnd", {"encoder": nn.BatchNorm(False)}, "no running statistics"),
    ],
)
def test_what_cannot_fit_is_refused_with_its_size(name, settings, message):
    spec = shaping.Spec(Script.observation_space, Script.action_space, 4096)
    with pytest.raises(shaping.ShapingError, match=message):
        shaping.make(name, **settings).init(jax.random.key(0), spec)


def test_a_forward_model_from_every_pixel_to_every_pixel_is_refused():
    spec = shaping.Spec(gym.spaces.Box(0, 255, (210, 160, 3), np.uint8), Script.action_space, 1)
    with pytest.raises(shaping.ShapingError, match=r"forward model would take 37\.9 GiB"):
        shaping.make("selmo", hidden=()).init(jax.random.key(0), spec)


def test_pixels_are_told_apart_before_there_are_any_statistics():
    env = Points([100, 200])
    env.observation_space = gym.spaces.Box(0, 255, (1,))
    rewards = play_episode(shaping.wrap(env, raw("ride", encoder=Identity)))
    assert rewards == pytest.approx([100 / 255 * 12**0.5], 1e-5)


def test_a_plain_function_chooses_what_the_networks_read():
    def parity(obs):
        return [1] if obs[0] % 2 else [2, 5]

    first, second, third = play_episode(along([1, 3, 4, 6], "ride", encoder=parity))
    assert first == third == 0 < second
    with pytest.raises(shaping.ShapingError, match=r"parity.*got 2 numbers.*`dimension`"):
        play_episode(along([1, 4], "re3", encoder=parity, dimension=1))
