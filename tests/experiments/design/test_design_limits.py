"""The design loop with a short context, a trial that cannot run, and candidates that tie."""

import subprocess
from types import SimpleNamespace

import gymnasium as gym
import pytest

from envs.task import Task
from experiments import design
from experiments.design import loops, transcripts
from shaping import JudgeError
from shaping.judges.chat import Failure, Reply, Usage
from shaping.methods.generated_code import coder
from tests.chat_server import ChatServer

BRIEF = coder.brief("reward", "Reach the end.", "", "{'obs': 0}", "Discrete(2)")
REPORTS = "\n".join(f"Step {t}: state {'7' * 1000}" for t in range(12))
ROUNDS = [BRIEF, *coder.revision("first = 1\n", REPORTS), *coder.revision("last = 1\n", REPORTS)]


class Model:
    """Reads so many characters, and its reply is what it read."""

    def __init__(self, context):
        self.context, self.usage = context, Usage()

    def complete(self, messages, *_):
        if len(text := "".join(message["content"] for message in messages)) > self.context:
            raise Failure("context too short")
        return Reply(text)

    def unusable(self, failure):
        return JudgeError(str(failure))


@pytest.mark.parametrize(("context", "whole_states"), [(40_000, 24), (16_000, 12), (4000, 0)])
def test_a_shorter_context_loses_old_rounds_and_long_states_but_no_rule(context, whole_states):
    read = coder.write(Model(context), ROUNDS).text
    assert read.endswith(BRIEF["content"])
    assert all(text in read for text in ("last = 1", "Step 11:", "The same rules hold."))
    assert read.count("7" * 1000) == whole_states


def test_a_context_too_short_for_any_report_stops_the_design():
    with pytest.raises(JudgeError, match="context too short"):
        coder.write(Model(1500), ROUNDS)


def test_a_trial_that_cannot_run_costs_no_request(tmp_path, monkeypatch, capsys):
    dead = subprocess.CompletedProcess([], 127, b"", b"libpython3.so: not found")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: dead)
    task = ["env=tests.toys:Corridor-v0", "shaping=card", "goal=Arrive.", f"out={tmp_path}"]
    with ChatServer() as server:
        assert design.main([*task, *server.arguments("")]) == 1
    assert "libpython3.so" in capsys.readouterr().err
    assert not server.requests


@pytest.mark.parametrize(
    ("codes", "returns", "best", "tied"),
    [("abc", [0, 1, 1], 2, [2, 3]), ("abb", [0, 1, 1], 2, []), ("abc", [1, 1, 2], 3, [])],
)
def test_candidates_of_other_code_and_equal_results_are_tied(codes, returns, best, tied):
    trained = [
        {"candidate": n + 1, "code": codes[n], "success_rate": None, "task_return": returns[n]}
        for n in range(3)
    ]
    assert loops._best(trained) == (trained[best - 1], tied)


def test_cards_episodes_take_success_by_either_name():
    class Coin(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.heads = seed == 1
            return 0, {}

        def step(self, action):
            return 1, 0.0, True, False, {"success": self.heads}

    settings = SimpleNamespace(task_weight=1)
    config = SimpleNamespace(task=Task(Coin), settings=settings, agent_settings=None)
    policy = SimpleNamespace(reset=id, act=lambda *_: 0, takes_masks=False)
    episodes = transcripts.transcribe(config, int, policy, [0, 1])
    assert [episode.success for episode in episodes] == [False, True]
