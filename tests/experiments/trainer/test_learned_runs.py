import gymnasium as gym
import jax
import numpy as np
import pytest
from stable_baselines3 import PPO

import shaping
from envs import catalog
from experiments.run import main
from experiments.runs import directories, load_reward, run_config
from shaping.storage import archives
from tests.experiments.run_files import SMALL, interrupted, rows, without_timing
from tests.toys import play_episode, sampled

BARFI = ["env=GridWorld", "shaping=barfi", "shaping.aux=misaligned", *SMALL, "steps=320"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("barfi") / "run"
    assert main([*BARFI, f"out={path}"]) == 0
    return path


def test_a_run_logs_and_draws_its_reward(trained):
    first, last = rows(trained)[0], rows(trained)[-1]
    for name, start in {"heuristic_weight": 1, "discount": 0.99}.items():
        assert float(first[f"shaping/{name}"]) == pytest.approx(start)
        assert float(last[f"shaping/{name}"]) != pytest.approx(start)
    assert (trained / "learned_reward.png").stat().st_size > 10_000
    assert directories.RunDirectory(trained).read_config()["shaping"]["aux"] == "misaligned"


def test_a_resumed_run_equals_an_unbroken_one(trained, tmp_path):
    interrupted([*BARFI, f"out={tmp_path}"], after=2)
    assert main([f"resume={tmp_path}"]) == 0
    assert without_timing(tmp_path) == without_timing(trained)


def test_the_exported_reward_is_the_learned_one_and_stays_so_under_sb3(trained):
    shaper = load_reward(trained)
    env = shaping.wrap(catalog.make("GridWorld-v0"), shaper, update_every=8)
    saved = archives.load(max(trained.glob("checkpoints/*.npz"))).under("shaper")
    assert shaper.gamma == pytest.approx(float(jax.nn.sigmoid(np.log(99) + saved["params/psi"])))

    def first_step():
        obs, _ = env.reset(seed=0)
        return obs, env.step(1)[1]

    obs, paid = first_step()
    f1, log_f2, _ = shaper.shared.heads(shaping.Transition(obs[None], *[None] * 8))[:, 0]
    expected = f1 - 0.1 * np.exp(log_f2) / shaper.shared.root_mean_squares[0]
    assert paid == pytest.approx(float(expected), 1e-4)
    PPO("MlpPolicy", env, gamma=shaper.gamma, n_steps=32, batch_size=32).learn(64)
    assert first_step()[1] == paid
    with pytest.raises(shaping.ShapingError, match="learned for the actions Discrete"):
        shaping.wrap(gym.make("MountainCar-v0"), shaper)


def test_sb3_refuses_a_bilevel_method_and_the_remedy_works(trained, tmp_path, capsys):
    sb3 = ["env=GridWorld", "agent=sb3_a2c", "steps=64", "eval_episodes=1"]
    assert main([*sb3, "shaping=barfi", f"out={tmp_path / 'a'}"]) == 1
    assert "shaping=run:DIR" in capsys.readouterr().err
    assert main([*sb3, f"shaping=run:{trained}", f"out={tmp_path / 'b'}"]) == 0
    assert float(rows(tmp_path / "b")[-1]["reward/learned"])


def test_a_frozen_reward_runs_compiled(trained, tmp_path, capsys):
    arguments = ["env=GridWorld", f"shaping=run:{trained}", *SMALL, "steps=64", f"out={tmp_path}"]
    assert main(arguments) == 0
    assert "compiled" in capsys.readouterr().out
    assert float(rows(tmp_path)[-1]["reward/learned"])


OTHERS = [
    "env=Pendulum shaping=bipars compiled=false",
    "env=Pendulum shaping=heron task_weight=0",
    "env=DelayedPendulum shaping=lirpg",
    "env=MiniGrid-Empty-5x5-v0 shaping=barfi+first_visit shaping.barfi.aux=tests.toys:turns",
    "env=Chain shaping=explors",
    "env=FourRooms shaping=expadard",
]


@pytest.mark.parametrize("arguments", sampled(OTHERS, quick=OTHERS[:2]))
def test_each_learned_reward_trains_and_is_exported(arguments, tmp_path):
    arguments = [*arguments.split(), *SMALL[:-1], "eval_episodes=1", "steps=256", f"out={tmp_path}"]
    assert main(arguments) == 0
    env = shaping.wrap(
        catalog.make(
            directories.RunDirectory(tmp_path).read_config()["env"]["name"], max_episode_steps=5
        ),
        load_reward(tmp_path),
    )
    env.reset(seed=0), env.action_space.seed(0)
    paid = [env.step(env.action_space.sample())[-1]["shaping"]["learned"] for _ in range(5)]
    if "shaping=explors" in arguments:  # no task reward yet, and the count bonus stays behind
        assert paid == [0] * 5
    else:
        assert any(paid)
    if "env=FourRooms" in arguments:
        assert (tmp_path / "learned_reward.png").stat().st_size > 10_000
        with pytest.raises(shaping.ShapingError, match="gamma"):
            shaping.wrap(catalog.make("FourRooms-v0"), load_reward(tmp_path), gamma=0.5)
        with pytest.raises(shaping.ShapingError, match="learned for the observations"):
            shaping.wrap(gym.make("FrozenLake-v1"), load_reward(tmp_path))


@pytest.mark.parametrize("change", [{"task_weight": 0}, {"agent.task_clip": 1}])
@pytest.mark.parametrize("name", ["barfi", "exprd+count"])
def test_a_reward_that_replaces_the_tasks_needs_all_of_that(name, change):
    env = "GridWorld" if name == "barfi" else "FourRooms"
    with pytest.raises(shaping.ShapingError, match="Set task_weight=1"):
        run_config.resolve(run_config.compose({"env": env, "shaping": name} | change))


def test_so_does_its_export(trained):
    with pytest.raises(shaping.ShapingError, match="Set task_weight=1"):
        shaping.wrap(catalog.make("GridWorld-v0"), load_reward(trained), task_weight=0.1)


def test_a_heuristic_is_simply_added():
    shaper = shaping.make("heuristic", aux=lambda step: 2 if step.action == 0 else 0, weight=0.5)
    assert set(play_episode(shaping.wrap(gym.make("CartPole-v1"), shaper))) == {2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "CartPole", "shaping.aux": "misalined"}, "Did you mean 'misaligned'"),
        ({"env": "Acrobot-v1", "shaping.aux": "good"}, "only for a few tasks"),
        ({"env": "Acrobot-v1"}, "Set shaping.aux"),
    ],
)
def test_a_missing_heuristic_is_named(arguments, message):
    with pytest.raises(shaping.ShapingError, match=message):
        run_config.resolve(run_config.compose(arguments | {"shaping": "barfi"}))
