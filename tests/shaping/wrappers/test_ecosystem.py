"""Environments, batches and recorders as other people write them."""

import copy
import functools
import pickle

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecFrameStack, VecMonitor

import shaping
from agents.jax_common.env_pool import EnvFactory, LocalPool
from shaping.runtime.env_batch import GymnasiumBatch
from shaping.utils.spaces import default_encoding
from tests.toys import Script, first_entry, play_episode, raw

HEIGHT = shaping.Potential(first_entry, gamma=1.0)
REPORTED = shaping.Potential("height", gamma=1.0)
STAY = np.zeros(2, int)


def walk(**settings):
    return Script(([1, 2, 4, 8], "truncated"), **settings)


class Reporting(gym.Wrapper):
    def __init__(self, *infos):
        super().__init__(Script((range(len(infos)), "truncated")))
        self.infos = infos

    def reset(self, **kwargs):
        return self.env.reset(**kwargs)[0], dict(self.infos[0])

    def step(self, action):
        return *self.env.step(action)[:4], dict(self.infos[self.env.t])


def heights(*values):
    return functools.partial(Reporting, *({"height": value} for value in values))


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_one_environments_type_does_not_round_anothers_info(kind, mode):
    base = kind([heights(False, 1, np.uint8(3)), heights(0.25, 1.5, 300.75)], autoreset_mode=mode)
    env = shaping.wrap(base, REPORTED)
    env.reset()
    paid = [env.step(STAY)[1].tolist() for _ in range(2)]
    env.close()
    assert paid == [[1, 1.25], [2, 299.25]]


def test_a_list_of_infos_is_read_and_stays_a_list():
    base = gym.wrappers.vector.DictInfoToList(SyncVectorEnv([heights(0, 1), heights(0, 2)]))
    env = shaping.wrap(base, REPORTED)
    env.reset()
    assert env.step(STAY)[-1][1] == {"height": 2, "task_reward": 0, "shaping": {"potential": 2}}


def test_a_potential_needs_its_key_at_reset():
    with pytest.raises(shaping.ShapingError, match=r"no 'height'.*both reset and step"):
        shaping.wrap(Reporting({}, {"height": 1}), REPORTED).reset()


class Without(gym.vector.VectorWrapper):
    def __init__(self, key):
        super().__init__(SyncVectorEnv([heights(0, 5)] * 2, autoreset_mode="SameStep"))
        self.key = key

    def step(self, actions):
        *rest, infos = self.env.step(actions)
        return *rest, {name: value for name, value in infos.items() if name != self.key}


def test_final_info_is_needed_only_for_an_info_key():
    def first_step(missing, shaper):
        env = shaping.wrap(Without(missing), shaper)
        env.reset()
        return env.step(STAY)[1].tolist()

    assert first_step("final_info", HEIGHT) == [1, 1]
    with pytest.raises(shaping.ShapingError, match="may belong to either episode"):
        first_step("final_info", REPORTED)
    with pytest.raises(shaping.ShapingError, match="without info\\['final_obs'\\]"):
        first_step("final_obs", HEIGHT)


class Adapter(VecEnvWrapper):
    """Holds no VecEnv. Its one counter ends each episode at 2."""

    def __init__(self, copies=True):
        self.venv, self.num_envs, self.render_mode, self.copies = object(), 1, None, copies
        self.observation_space, self.action_space = Script.observation_space, Script.action_space

    def get_attr(self, attr_name, indices=None):
        return [vars(self)[attr_name]]

    def reset(self):
        self.counter = np.zeros((1, 1), np.float32)
        return self.counter

    def step_async(self, actions):
        self.counter += 1

    def step_wait(self):
        done, last = self.counter[0] == 2, self.counter[0]
        infos = [{"terminal_observation": last.copy() if self.copies else last}]
        self.counter[done] = 0
        return self.counter, np.zeros((1, 1)), done, [infos[0] | {"TimeLimit.truncated": True}]


def test_an_adapter_is_shaped_unless_it_overwrites_its_last_observation():
    def paid(adapter):
        env = shaping.wrap(adapter, HEIGHT)
        env.reset()
        return [env.step(STAY[:1])[1].tolist() for _ in range(3)]

    assert paid(Adapter()) == [[1], [1], [1]]
    with pytest.raises(shaping.ShapingError, match="overwrote"):
        paid(Adapter(copies=False))


def test_env_method_resets_the_shapers_episode_too():
    env = shaping.wrap(VecMonitor(DummyVecEnv([walk] * 2)), HEIGHT)
    env.reset()
    env.step(STAY)
    env.env_method("reset", indices=-1)
    assert env.step(STAY)[1].tolist() == [2, 1]
    with pytest.raises(shaping.ShapingError, match="goes past VecFrameStack"):
        shaping.wrap(VecFrameStack(DummyVecEnv([walk]), 2), HEIGHT).env_method("reset")


class Motor(gym.Wrapper):
    """Scales its action in place, and pays an array that it overwrites."""

    def __init__(self):
        super().__init__(walk())
        self.action_space, self.pay = spaces.Box(-1, 1, (1,)), np.zeros(1)

    def step(self, action):
        action *= 100
        self.pay += 1
        obs, _, *rest = self.env.step(action)
        return obs, self.pay, *rest


EFFORT = shaping.make("heuristic", aux=lambda step: step.action[0] + 10 * step.reward)


def test_the_shaper_sees_the_chosen_action_and_a_reward_of_one_number():
    env = shaping.wrap(Motor(), EFFORT)
    env.reset()
    assert env.step(np.float32([0.5]))[1] == 1 + 10.5
    for base in SyncVectorEnv, DummyVecEnv:
        env = shaping.wrap(base([lambda: gym.wrappers.TransformReward(Motor(), sum)]), EFFORT)
        env.reset()
        assert env.step(np.float32([[0.5]]))[1].tolist() == [1 + 10.5]


def test_so_does_a_learners_pool():
    actions = np.float32([[0.5]])
    pool = LocalPool(EnvFactory(Motor, default_encoding, EFFORT.features()), 1)
    pool.reset([0])
    step, _ = pool.step([*actions])
    assert (step.reward.tolist(), step.successor.features["aux"].tolist()) == ([1], [10.5])
    batch = GymnasiumBatch(Motor, 1)
    batch.reset([0])
    assert list(batch.step(actions).reward) == [1]
    assert actions.item() == 0.5


def test_a_reward_of_several_numbers_is_refused():
    with pytest.raises(shaping.ShapingError, match="Return a single number"):
        play_episode(shaping.wrap(walk(reward=np.ones(2)), HEIGHT))


class Bag(gym.Space):
    def __eq__(self, other):
        return isinstance(other, Bag)


def graph(n):
    return spaces.GraphInstance(np.zeros((n, 1), np.float32), None, None)


GRAPHS = spaces.Graph(spaces.Box(0, 1, (1,)), None)
SHAPELESS = {  # a space, its member of size n, and the size of a member
    "graph": (GRAPHS, graph, lambda obs: len(obs.nodes)),
    "sequence": (spaces.Sequence(spaces.Discrete(2)), lambda n: (0,) * n, len),
    "one of": (spaces.OneOf([spaces.Discrete(9)]), lambda n: (0, n), lambda obs: obs[1]),
    "custom": (Bag(), lambda n: set(range(n)), len),
    "nested": (
        spaces.Dict(both=spaces.Tuple([GRAPHS, spaces.Discrete(2)])),
        lambda n: {"both": (graph(n), 1)},
        lambda obs: len(obs["both"][0].nodes),
    ),
}


def growing(kind):
    space, member, _ = SHAPELESS[kind]
    env = gym.wrappers.TransformObservation(walk(), lambda obs: member(int(obs[0])), space)
    env.action_space = space
    return env


@pytest.mark.parametrize("kind", SHAPELESS)
def test_any_space_works_through_the_users_function(kind):
    _, member, size = SHAPELESS[kind]
    reach = shaping.make("heuristic", aux=lambda step: size(step.action) * size(step.obs))
    shaper = shaping.combine(
        size=shaping.Potential(size, gamma=1.0), new=raw("first_visit", key=size), reach=reach
    )
    env = shaping.wrap(growing(kind), shaper)
    env.reset()
    paid = [env.step(member(3))[-1]["shaping"] for _ in range(2)]
    assert paid == [{"size": 1, "new": 1, "reach": 3}, {"size": 2, "new": 1, "reach": 6}]

    def make():
        (env := growing(kind)).action_space = Script.action_space
        return env

    base = SyncVectorEnv([make] * 2, autoreset_mode="SameStep")
    env = shaping.wrap(base, shaper.members["size"])
    env.reset()
    assert [env.step(STAY)[1][1] for _ in range(4)] == [1, 2, 4, 1]


def test_a_network_needs_an_encoder_for_a_graph():
    with pytest.raises(shaping.ShapingError, match=r"Graph.*has no fixed shape.*encoder="):
        shaping.wrap(growing("nested"), "rnd")
    novelty = raw("rnd", encoder=lambda obs: [len(obs.nodes)], hidden=(), dimension=4)
    assert min(play_episode(shaping.wrap(growing("graph"), novelty))) > 0


@pytest.mark.parametrize("kind", [SyncVectorEnv, DummyVecEnv])
def test_a_copy_of_a_shaped_batch_carries_on(kind):
    settings = {"autoreset_mode": "SameStep"} if kind is SyncVectorEnv else {}
    shaper = shaping.combine(up=REPORTED, new=raw("first_visit", key="height"))
    env = shaping.wrap(kind([heights(0, 2, 2)] * 2, **settings), shaper)
    env.reset()
    env.step(STAY)
    for each in pickle.loads(pickle.dumps(env)), copy.deepcopy(env), env:
        assert [each.step(STAY)[1][0] for _ in range(2)] == [0, 3]


def test_an_encoding_with_text_can_be_pickled():
    space = spaces.Dict(room=spaces.Text(9), lamp=spaces.Discrete(2))
    encoding = pickle.loads(pickle.dumps(default_encoding(space)))
    assert encoding.encode([{"room": "hall", "lamp": 1}]) == {"room": (), "lamp": 1}


@pytest.mark.parametrize(
    "shaper",
    [
        "first_visit",
        shaping.combine(new=raw("first_visit", weight=3, invariant={"delay": 2})),
        shaping.Potential("prob", weight=2),
    ],
    ids=["name", "sum", "potential"],
)
def test_the_spec_rebuilds_the_shaped_task_from_json(shaper):
    env = shaping.wrap(gym.make("FrozenLake-v1"), shaper, gamma=0.5, task_weight=2)
    twin = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert twin.shaper.method == env.shaper.method
    assert twin.shaping_requirements == env.shaping_requirements


def test_the_spec_of_a_function_makes_environments_and_no_json():
    spec = shaping.wrap(gym.make("FrozenLake-v1"), shaping.Potential(lambda s: 1), gamma=0.5).spec
    envs = gym.make_vec(spec, 2)
    envs.reset(seed=0)
    assert envs.step(STAY)[1].tolist() == [-0.5, -0.5]
    with pytest.raises(TypeError):
        spec.to_json()


@pytest.mark.filterwarnings("ignore:.*(is set to None|eval_env)")
def test_minari_records_the_parts_of_the_reward(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    base = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=2)
    env = minari.DataCollector(shaping.wrap(base, raw("first_visit")), record_infos=True)
    env.reset()
    env.step(2)
    env.step(0)
    dataset = env.create_dataset("shaped-v0")
    assert dataset[0].infos["shaping"]["first_visit"].tolist() == [0, 1, 0]
    assert dataset.recover_environment().shaper.method.traits().stored_as == "FirstVisit"


def test_a_bad_observation_is_named_and_the_episodes_go_on_from_the_next():
    factories = [functools.partial(Script, ([0, 1, x, 4, 8], "truncated")) for x in (2, np.nan)]
    env = shaping.wrap(SyncVectorEnv(factories), HEIGHT)
    env.reset()
    env.step(STAY)
    with pytest.raises(
        shaping.ShapingError, match=r"After 2 steps.*environment 1, obs\[0\] is nan"
    ):
        env.step(STAY)
    assert [env.step(STAY)[1].tolist() for _ in range(2)] == [[0, 0], [4, 4]]


def test_a_refused_reward_leaves_the_shaper_as_it_was():
    env = shaping.wrap(walk(reward=np.inf), raw("count", capacity=64))
    with pytest.raises(shaping.ShapingError, match="inf at step 1"):
        play_episode(env)
    env.unwrapped.reward = 0.0
    assert play_episode(env) == [1, 1, 1]


def test_a_potential_ignores_an_entry_that_it_does_not_read():
    space = spaces.Box(-np.inf, np.inf, (2,))
    base = gym.wrappers.TransformObservation(walk(), lambda x: np.append(x, np.nan), space)
    assert play_episode(shaping.wrap(base, HEIGHT)) == [1, 2, 4]
