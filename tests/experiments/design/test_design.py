"""The whole design loops, on scripted replies."""

import json

import pytest
import yaml

from experiments import design, run
from experiments.design import transcripts
from shaping.methods.generated_code import trial
from tests.chat_server import ChatServer
from tests.experiments.run_files import SMALL, contents, summary

CORRIDOR = ["env=tests.toys:Corridor-v0", "agent.learning_rate=0.01", *SMALL]
TASK = [*CORRIDOR, "steps=640", "goal=Reach the last cell.", "notes=obs is the cell, from 0 to 4."]


def reward(body):
    return f"Here it is.\n```python\ndef reward(state, action):\n    {body}\n```"


FORWARD = reward("x = state['obs'] // 4; return x, {'arrival': x}")
BACKWARD = reward("return -state['obs'], {'home': -state['obs']}")
BAD = [
    "I cannot help with that.",
    reward("import os; return 0, {}"),
    reward("return state['position'], {}"),
    reward("return sum(range(10**15)), {}"),
]


def scripted(*replies):
    pending = iter(replies)
    return ChatServer(lambda prompt: next(pending))


def command(server, out, *arguments):
    return design.main([*TASK, *server.arguments(""), f"out={out}", *arguments])


def test_card_resamples_bad_code_revises_and_skips_a_reward_that_prefers_failure(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(trial, "SECONDS", 2.0)
    nothing = reward("return 0, {'flat': 0}")
    with scripted(*BAD, nothing, BACKWARD, 503, FORWARD) as server:
        arguments = server, tmp_path, "shaping=card", "episodes=20", "task_weight=0"
        assert command(*arguments) == 1  # the server fails, and the command is run again
        first = contents(tmp_path / "candidate-1")
        assert command(*arguments) == 0
    assert contents(tmp_path / "candidate-1") == first

    reasons = [(tmp_path / f"rejected-{i}.txt").read_text().splitlines()[0] for i in (1, 2, 3, 4)]
    for reason, cause in zip(reasons, ["not Python", "import os", "KeyError", "took"], strict=True):
        assert cause in reason
    assert [len(request["messages"]) for request in server.requests] == [1] * 5 + [3, 5, 5]
    assert server.requests[-1] == server.requests[-2]
    brief, _, after_training, _, after_check = (
        m["content"] for m in server.requests[-1]["messages"]
    )
    assert all(text in brief for text in ("Reach the last cell.", "obs is the cell", "{'obs': "))
    assert after_training.count("sum of 'flat' 0 (0)") == 5
    assert "episode of the lowest return" in after_training
    assert "was not trained with" in after_check
    assert "How training went" not in after_check

    result = summary(tmp_path)
    accuracies = [candidate["preference_accuracy"] for candidate in result["candidates"]]
    assert accuracies[0] is None
    assert accuracies[1] < 0.8 <= accuracies[2]
    assert not (tmp_path / "candidate-2").exists()
    assert (result["best"], result["requests"]) == (3, 8)
    assert result["failures_by_cause"] == [{"cause": "status 503", "count": 1}]
    authors = {(c["model"], c["served_as"]) for c in result["candidates"]}
    assert authors == {("scripted:latest", "scripted-1")}
    assert result["success_rate"] >= 0.9
    assert yaml.safe_load((tmp_path / "final" / "config.yaml").read_text())["seed"] == 1
    assert (tmp_path / "best.py").read_text() == (tmp_path / "final" / "card.py").read_text()


@pytest.mark.integration
def test_progress_counts_picks_the_best_of_independent_functions(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(trial, "SECONDS", 2.0)
    monkeypatch.setattr(transcripts, "SAMPLE_STEPS", 10)  # too few to reach the end
    bodies = ["[1 / (4 - state['obs'])]", "[sum(range(10**15))]", "[open]", "[0]", "[state['obs']]"]
    replies = [f"def progress(state): return {body}, [True]" for body in bodies]
    out, arguments = tmp_path / "design", ["shaping=progress_counts", "candidates=3"]
    with scripted(*replies) as server:
        assert command(server, out, *arguments) == 0
    assert len({json.dumps(request) for request in server.requests}) == 1
    failed, *trained = (result := summary(out))["candidates"]
    assert "ZeroDivisionError" in failed["error"]
    best = max(trained, key=lambda candidate: candidate["success_rate"])
    assert result["best"] == best["candidate"]
    assert result["success_rate"] == summary(out / "final")["success_rate"]

    assert command(server, out, *arguments) == 0  # it is finished, and needs no server
    assert command(server, out, *arguments, "seed=5") == 1
    assert "holds a design with another seed" in capsys.readouterr().err

    assert command(server, out, arguments[0], "candidates=4") == 1
    assert "finished design of 3" in capsys.readouterr().err

    reuse = ["shaping=progress_counts", f"shaping.code={out}/best.py", f"out={tmp_path}/again"]
    assert run.main([*CORRIDOR, "steps=64", *reuse]) == 0
    (out / "best.py").unlink()
    assert run.main([f"resume={tmp_path}/again", "steps=128"]) == 0


def test_it_gives_up_on_a_model_that_writes_no_code(tmp_path, capsys):
    with ChatServer(lambda _: "Sure!") as server:
        assert command(server, tmp_path, "shaping=card", "attempts=2") == 1
    assert "None of 2 replies held usable code" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["shaping=oni"], "progress_counts and card"), (["shaping=card", "agent.gama=1"], "gamma")],
)
def test_bad_settings_cost_no_request(tmp_path, capsys, arguments, message):
    with ChatServer() as server:
        assert command(server, tmp_path / "out", *arguments) == 1
    assert message in capsys.readouterr().err
    assert not server.requests
    assert not (tmp_path / "out").exists()


def test_a_run_without_code_names_the_command(capsys):
    assert run.main([*CORRIDOR, "shaping=card"]) == 1
    assert "experiments.design" in capsys.readouterr().err
