"""Runs whose environment fails, hangs or reports odd things, and runs whose sources change."""

import errno
import json
import os
import shutil
import signal
import threading
import time

import filelock
import gymnasium as gym
import numpy as np
import pytest

import shaping
from agents.episodes import describe_episode
from experiments.plots import curves
from experiments.run import main
from experiments.runs import directories, load_policy, load_reward, load_value, run_config
from experiments.trainer import evaluation, launch, stopping
from tests.experiments.run_files import SMALL, assert_whole, rows, summary

SMALL = [*SMALL[:-1], "eval_episodes=2"]
SB3 = ["agent=sb3_ppo", "agent.num_envs=4", "agent.n_steps=16", "agent.batch_size=64", SMALL[-1]]
ODD = {
    "task_return": 99.0,
    "$\\cost_$,\n;=1": np.array([2.0]),
    "lost": np.nan,
    "far": np.inf,
    "mood": "good",
    "path": np.zeros(3),
}


class Stairs(gym.Env):
    """Four steps, each of which pays 1. The class holds what goes wrong, and what was done."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(3, start=-1)
    trouble, actions, height = None, None, 4

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.age = 0, getattr(self, "age", 0)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.at, self.age = self.at + 1, self.age + 1
        self.actions.add(action)
        obs, reward = np.float32([self.at % 4 / 4]), 1.0
        if self.age == 40 and self.trouble:  # in the third rollout
            obs, reward = Stairs.trouble(obs)
        return obs, reward, self.at == self.height, False, {"success": True, "statistics": ODD}


gym.register("Stairs-v0", Stairs)
STAIRS = ["env=Stairs-v0", "steps=256"]


@pytest.fixture(autouse=True)
def _quick(monkeypatch, request):
    monkeypatch.setattr(Stairs, "actions", set())
    if "odd" not in request.node.name:
        monkeypatch.setattr(curves, "draw", lambda *_: None)


def saved_step(path):
    return directories.RunDirectory(path).latest_checkpoint().document["steps"]


def fail(obs):
    raise ValueError("The simulator is gone.")


def hang(obs):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)


@pytest.mark.parametrize(
    ("agent", "trouble", "status"),
    [
        (SMALL, fail, None),
        (SMALL, hang, 143),
        (SMALL, lambda obs: (obs, np.nan), 1),
        (SB3, fail, None),
        (SB3, lambda obs: (obs * np.nan, 1.0), 1),
    ],
)
def test_trouble_costs_only_its_rollout(tmp_path, monkeypatch, agent, trouble, status):
    monkeypatch.setattr(stopping, "ROLLOUT_SECONDS", 0.01)
    monkeypatch.setattr(Stairs, "trouble", trouble)
    if status:
        assert main([*STAIRS, *agent, f"out={tmp_path}"]) == status
    else:
        with pytest.raises(ValueError, match=r"simulator is gone.\nThe run is saved at step 128"):
            main([*STAIRS, *agent, f"out={tmp_path}"])
    assert saved_step(tmp_path) == 128
    if trouble is fail or agent is SB3:
        Stairs.trouble = None
        assert main([f"resume={tmp_path}"]) == 0
        assert [int(row["step"]) for row in rows(tmp_path)] == [64, 128, 192, 256]
        policy = load_policy(tmp_path)
        assert {policy.act(np.zeros(1)) for _ in range(60)} == Stairs.actions == {-1, 0, 1}


def test_a_hang_that_no_handler_can_end_is_saved_and_left(monkeypatch):
    events, left = [], threading.Event()
    monkeypatch.setattr(stopping, "ROLLOUT_SECONDS", 0.01)
    monkeypatch.setattr(stopping, "LEAVING_SECONDS", 0.01)
    monkeypatch.setattr(stopping.psutil.Process, "children", lambda *_, **__: [])
    monkeypatch.setattr(stopping.os, "_exit", lambda status: (events.append(status), left.set()))
    with stopping.StopSignals(lambda: events.append("saved")):
        signal.raise_signal(signal.SIGTERM)
        left.wait(20)
    assert events == ["saved", 143]


@pytest.mark.filterwarnings("error:.*could not be drawn")
def test_odd_statistics_stay_apart_from_our_own_and_harm_nothing(tmp_path):
    assert main([*STAIRS, *SMALL, f"out={tmp_path}"]) == 0
    result, numbers = summary(tmp_path), {"statistics/task_return": 99, "$\\cost_$,\n;=1": 2}
    assert (result["task_return"], result["success_rate"]) == (4, 1)
    assert result["eval_statistics"] == {"length": 4} | numbers
    assert {name: float(rows(tmp_path)[0][f"episode/{name}"]) for name in numbers} == numbers
    assert_whole(tmp_path, 256)


def test_success_has_one_meaning_under_each_name():
    def success(**info):
        return describe_episode(0, 1, info).get("success")

    assert success(is_success=False, success=True, statistics={"success": 1}) == 0
    assert success(statistics={"success": np.True_}) == 1
    assert success(success="perhaps") is None


def test_an_endless_evaluation_is_refused_and_takes_a_limit_afterwards(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(evaluation, "STEP_LIMIT", 20)
    monkeypatch.setattr(Stairs, "height", None)
    assert main([*STAIRS, *SMALL, f"out={tmp_path}"]) == 1
    assert "env.max_episode_steps=N" in capsys.readouterr().err
    monkeypatch.setattr(curves, "draw", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="curves.png could not be drawn"):
        assert main([f"resume={tmp_path}", "env.max_episode_steps=45"]) == 0
    assert (summary(tmp_path)["steps"], summary(tmp_path)["task_return"]) == (256, 45)
    assert main([f"resume={tmp_path}", "env.max_episode_steps=5"]) == 1


def resumed(path, **changes):
    return launch._resumed_run({"resume": str(path), **changes})[0]


def test_a_run_keeps_its_teachers_critic(tmp_path):
    teacher, pupil = tmp_path / "teacher", tmp_path / "pupil"
    assert main([*STAIRS, *SMALL, f"out={teacher}"]) == 0
    value = float(load_value(teacher)(np.zeros(1)))
    potential = ["shaping=potential", f"shaping.phi=run:{teacher}", "steps=64"]
    assert main([STAIRS[0], *SMALL, *potential, f"out={pupil}"]) == 0
    shutil.rmtree(teacher)
    assert float(resumed(pupil).shaper.phi(np.zeros(1))) == value != 0


def test_a_learned_reward_comes_with_its_discount_and_its_weight(tmp_path):
    def exported(method, settings):
        """Write a run as it stands before its first step."""
        typed = {"env": "Pendulum", "shaping": method, "compiled": False, "agent.hidden": [4]}
        plan = run_config.resolve(run_config.compose(typed | settings))
        directory = directories.RunDirectory(tmp_path / method)
        directory.path.mkdir()
        directory.write_config(plan.config)
        agent = plan.start_agent([0])
        directory.save_checkpoint(*agent.snapshots()[0])
        agent.close()
        return {"env": "Pendulum", "shaping": f"run:{directory.path}"}

    assert run_config.compose(exported("heron", {"task_weight": 0}))["task_weight"] == 0
    barfi = exported("barfi", {"agent.gamma": 0.8})
    assert run_config.compose(barfi)["agent"]["gamma"] == pytest.approx(0.8)
    with pytest.warns(UserWarning, match="learned together with the discount 0.8"):
        plan = run_config.resolve(run_config.compose(barfi | {"agent.gamma": 0.5}))
    assert plan.agent_settings.gamma == 0.5
    with pytest.raises(shaping.ShapingError, match=r"gamma=reward.gamma"):
        shaping.wrap(gym.make("Pendulum-v1"), load_reward(tmp_path / "barfi"), gamma=0.99)


def test_sheets_of_corrections_add_up_and_a_key_stays_with_its_host(tmp_path):
    typed = {"env": "Stairs-v0", "shaping": "oni", "shaping.goal": "Climb."}
    typed |= {"shaping.corrections": {"Up.": True, "Down.": True}, "shaping.server.model": "m"}
    typed |= {"shaping.server.url": "http://a.invalid", "shaping.server.key_variable": "KEY"}
    directories.RunDirectory(tmp_path).write_config(
        run_config.resolve(run_config.compose(typed)).config
    )
    (tmp_path / "a.csv").write_text("caption,label\nDown.,0\nLeft.,0\n")
    method = resumed(tmp_path, **{"shaping.corrections": str(tmp_path / "a.csv")}).shaper
    assert dict(method.corrections) == {"Up.": True, "Down.": False, "Left.": False}
    assert method.server.key_variable == "KEY"
    moved = resumed(tmp_path, **{"shaping.server.url": "http://b.invalid"})
    assert moved.shaper.server.key_variable is None


def test_a_failing_lock_is_explained(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with pytest.raises(shaping.ShapingError, match=r"Cannot lock .*\.lock .*local disk"):
        directories.RunDirectory(tmp_path).lock().__enter__()


def test_a_summary_is_json_whatever_it_holds(tmp_path):
    directories.write_json(tmp_path / "a.json", {"a": [np.nan, 1.0], "b": {"c": -np.inf}})
    assert json.loads((tmp_path / "a.json").read_text()) == {"a": [None, 1], "b": {"c": None}}


def test_a_run_resumes_without_its_workers_as_the_error_of_a_dead_one_advises(tmp_path):
    started = ["env=CartPole-v1", "compiled=false", *SMALL, "agent.workers=1", "steps=64"]
    assert main([*started, f"out={tmp_path}"]) == 0
    assert main([f"resume={tmp_path}", "agent.workers=0", "steps=256"]) == 0
    assert summary(tmp_path)["steps"] == 256
