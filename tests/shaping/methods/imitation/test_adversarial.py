import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from scipy.stats import norm
from stable_baselines3 import SAC, HerReplayBuffer

import shaping
from shaping.methods.imitation.airl import ActionModel, RewardAndPotential
from shaping.storage.recorded_steps import RecordedSteps
from shaping.storage.steps import Steps
from tests.toys import Reach, Script, demonstrated, every_method, play_episode

STATES, CHOICES = spaces.Discrete(2), spaces.Discrete(2)


def rollout(obs, action, next_obs, terminated=False, truncated=False):
    no = np.zeros(jax.tree.leaves(action)[0].shape[:2], bool)
    return shaping.Transition(
        obs, action, 1.0 * no, next_obs, no | terminated, no | truncated, ~no, (), ()
    )


def expert_of(steps, observations=STATES, actions=CHOICES):
    blank = jax.tree.map(jnp.asarray, Steps.blank(observations, actions, steps.valid.size))
    return RecordedSteps(jax.tree.map(np.asarray, blank.followed_by(steps)))


def coin(chance):
    """Steps in one state, of which this share take action 1."""
    action = (np.arange(200) < 200 * chance).astype(int)[:, None]
    return rollout(0 * action, action, 0 * action)


def trained(name, experts, agents, **settings):
    settings = {"hidden": (8,), "penalty": 0, "epochs": 64, "batch_size": 64} | settings
    spec = shaping.Spec(STATES, CHOICES, 1, gamma=0.9)
    method = shaping.make(name, demonstrations=expert_of(experts), memory=200, **settings)
    state, update = (
        (method := method.bind(spec)).init(jax.random.key(0), spec),
        jax.jit(method.update),
    )
    for i in range(8):
        state, _ = update(state, agents, jax.random.key(i))
    return method, state


def both_actions(terminated=False):
    return jax.tree.map(
        lambda x: x[[-1, 0], 0], coin(0.5).replace(terminated=coin(0).valid & terminated)
    )


@pytest.mark.parametrize("chance", [0.8, 0.5])
def test_gail_pays_minus_log_one_minus_the_experts_share_of_a_step(chance):
    method, state = trained("gail", coin(chance), coin(0.5))
    best = np.array([1 - chance, chance]) / (np.array([1 - chance, chance]) + 0.5)
    assert method.score(state, both_actions(), ()) == pytest.approx(-np.log(1 - best), abs=0.08)


def test_airl_takes_the_agents_policy_out_of_its_logit():
    action = coin(0.2).action  # which also decides the next state
    agents = rollout(0 * action, action, action)
    experts = rollout(0 * action, 1 - action, 1 - action)
    steps = jax.tree.map(lambda x: x[[-1, 0], 0], agents)
    for actions in True, False:
        method, state = trained("airl", experts, agents, actions=actions)
        assert method.score(state, steps, ()) == pytest.approx(np.log([1 / 4, 4]), abs=0.2)
        log_pi = state.shared.model.read(state.shared.inputs(steps))[-1]
        assert np.exp(log_pi) == pytest.approx([0.8, 0.2], abs=0.05)


def test_airl_still_knows_a_state_for_poor_long_after_the_agent_has_left_it():
    good, poor = (rollout(0 * a, a, a) for a in (coin(1).action, coin(0).action))
    method, state = trained("airl", good, poor)
    for i in range(8):
        state, _ = jax.jit(method.update)(state, good, jax.random.key(i))
    assert state.shared.recent.action.tolist() == [0] * 50 + [1] * 150
    steps = jax.tree.map(lambda a, b: jnp.r_[a[0], b[0]], good, poor)
    kept_to, left = method.score(state, steps, ())
    assert kept_to == pytest.approx(np.log(1 / 0.75), abs=0.1)
    assert left < -3


def test_airls_penalty_smooths_the_exported_reward_and_leaves_the_bonus_sharp():
    agents, experts = (rollout(0 * a, a, a) for a in (coin(0.2).action, coin(0.8).action))
    steps, gaps = jax.tree.map(lambda x: x[[-1, 0], 0], agents), []
    for penalty in 0, 10:
        method, state = trained("airl", experts, agents, penalty=penalty)
        assert method.score(state, steps, ()) == pytest.approx(np.log([1 / 4, 4]), abs=0.2)
        gaps.append(np.ptp(method.for_export().score(state, steps, ())))
    assert gaps[1] < gaps[0] / 4


def test_an_action_at_a_bound_has_the_probability_of_all_beyond_it():
    model, action = ActionModel(spaces.Box(-1, 1, (1,)), ()), jnp.array([[1.0], [-1.0], [0.5]])
    params = jax.tree.map(jnp.zeros_like, model.init(jax.random.key(0), jnp.ones((3, 1)), action))
    normal = norm(0, 0.02 + np.log(2))
    expected = [normal.logsf(1), normal.logcdf(-1), normal.logpdf(0.5)]
    assert model.apply(params, jnp.ones((3, 1)), action)[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("length", [1, 30])
def test_a_discriminator_that_cannot_tell_does_not_pay_for_staying_alive(length):
    env = shaping.wrap(Script(([0] * (length + 1), "terminated")), every_method("gail"), gamma=0.9)
    shared = env.shaper.state.shared
    blank = shared.replace(params=jax.tree.map(jnp.zeros_like, shared.params))
    env.shaper.state = env.shaper.state.replace(shared=blank)
    assert 0.9 ** np.arange(length) @ play_episode(env) == pytest.approx(10 * np.log(2))


def test_a_relabelled_goal_is_achieved_later_in_the_same_episode():
    clock = np.arange(24, dtype=float).reshape(2, 12).T[..., None]  # two environments
    ends = np.isin(clock[..., 0], [3, 4, 19])

    def seen(x):
        return {"observation": x, "achieved_goal": x, "desired_goal": 0 * x - 1}

    steps = rollout(seen(clock), clock, seen(clock + 0.5), truncated=ends)
    expert = expert_of(steps, Reach.observation_space, Reach.action_space)
    method = shaping.make("goalgail", demonstrations=expert, batch_size=4096, relabelled=0.8)
    drawn = method.drawn(expert.steps, jax.random.key(0))
    now, goal = drawn.obs["observation"][:, 0], drawn.obs["desired_goal"][:, 0]
    assert np.array_equal(goal, drawn.next_obs["desired_goal"][:, 0])
    assert (goal == -1).mean() == pytest.approx(0.2, abs=0.03)
    episodes = [range(4), [4], range(5, 12), range(12, 20), range(20, 24)]
    allowed = {(t, later + 0.5) for own in episodes for t in own for later in own if later >= t}
    assert {*zip(now[goal >= 0].tolist(), goal[goal >= 0].tolist(), strict=True)} == allowed


@pytest.mark.parametrize("weight", [0, 0.1])
def test_under_her_goalgail_judges_a_step_by_its_new_goal(weight, tmp_path):
    path = demonstrated(Reach(), tmp_path / "a", lambda obs: np.float32([1]))
    method = shaping.make("goalgail", demonstrations=path, weight=weight, hidden=())
    env = shaping.wrap(Reach(), method, gamma=0.99)
    settings = {"buffer_size": 99, "learning_starts": 99, "policy_kwargs": {"net_arch": []}}
    model = SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, **settings).learn(32)
    batch = jax.tree.map(lambda x: x.numpy(), model.replay_buffer.sample(64)[:5])
    obs, action, after, _, reward = batch
    task = Reach().compute_reward(after["achieved_goal"], after["desired_goal"], {})
    step = shaping.Transition(obs, 2 * action, task, after, *[task > 0] * 3, (), ())
    log_d = np.asarray(jax.nn.log_sigmoid(env.shaper.method.logit(env.shaper.state, step)))
    assert reward[:, 0] == pytest.approx(task + weight * log_d, abs=1e-5)


def test_goalgail_conforms_and_needs_goals(tmp_path):
    path = demonstrated(Reach(), tmp_path / "a", lambda obs: np.float32([1]))
    method = shaping.make("goalgail", demonstrations=path, hidden=())
    shaping.check_shaper(method, Reach())
    with pytest.raises(shaping.ShapingError, match="Use gail for a task without goals"):
        shaping.wrap(gym.make("CartPole-v1"), method)


def test_with_one_task_and_no_task_reward_csirl_has_the_loss_of_airl():
    action, spec = coin(0.2).action, shaping.Spec(STATES, CHOICES, 1, gamma=0.9)
    expert = expert_of(rollout(0 * action, 1 - action, 1 - action))
    agents = expert_of(rollout(0 * action, action, action)).steps
    airl = shaping.make("airl", demonstrations=expert, hidden=(8,), penalty=0).bind(spec)
    csirl = shaping.make("csirl", demonstrations=expert, hidden=(8,), task_keys=()).bind(spec)
    plain = airl.init(jax.random.key(0), spec).shared
    usual = plain.model.reward(expert.steps).mean()
    model = csirl.network(spec).bind({"params": plain.params["params"] | {"usual": usual}})
    one_pair = RewardAndPotential(STATES, CHOICES, (8,), True).bind(plain.params)
    expected = airl._loss(one_pair, expert.steps, agents)
    assert csirl._loss(model, expert.steps, agents) == pytest.approx(expected)
    paid = agents.replace(reward=agents.reward + 3)
    assert np.allclose(model(paid, 0.9), one_pair(agents, 0.9) + 3, atol=1e-5)


def test_the_curriculum_follows_the_task_return_from_the_worst_to_the_experts():
    action, spec = np.zeros((1, 500), int), shaping.Spec(STATES, CHOICES, 500, gamma=0.9)
    episodes = rollout(action, action, action, terminated=True)
    shown = expert_of(episodes.replace(reward=episodes.reward + 10))
    method = shaping.make("csirl", demonstrations=shown, hidden=(), task_keys=()).bind(spec)
    state, shares = method.init(key := jax.random.key(0), spec), []
    for paid in (2, 6, 10):
        state, metrics = method.update(state, episodes.replace(reward=episodes.reward + paid), key)
        shares.append(float(metrics["curriculum"]))
    assert shares == pytest.approx([0.1, 0.1 + 0.9 / 4, 1], abs=0.01)


def test_the_common_sense_reward_cannot_see_the_goal_and_never_pays(tmp_path):
    path = demonstrated(Reach(), tmp_path / "a", lambda obs: np.float32([1]))
    spec = shaping.Spec(Reach.observation_space, Reach.action_space, 1, gamma=0.9)
    method = shaping.make("csirl", demonstrations=path, hidden=(8,)).bind(spec)
    state, x = method.init(jax.random.key(1), spec), np.linspace(-50, 50, 20)[:, None]

    def exported(goal, ends):
        obs = {"observation": x, "achieved_goal": -x, "desired_goal": 0 * x + goal}
        step = shaping.Transition(
            obs, x, x[:, 0], obs, np.full(20, ends), *[x[:, 0] < 99] * 2, (), ()
        )
        return np.asarray(method.for_export().score(state, step, ()))

    assert np.array_equal(exported(1, False), exported(-7, True))
    assert exported(1, False).min() < 0 >= exported(1, False).max()
    with pytest.raises(shaping.ShapingError, match=r"no 'desired_goal'. List them in task_keys"):
        shaping.wrap(Script(), shaping.make("csirl", demonstrations=path))
