import jax
import pandas as pd
import pytest

from experiments.runs import run_config
from experiments.speed import agreement, command, main
from experiments.speed.suites import SUITES, Entry, Suite

SMALL = {"env.levels": 20, "agent.num_envs": 2, "agent.rollout_steps": 8, "agent.minibatch_size": 8}


def test_the_report_divides_total_speeds():
    turns = pd.DataFrame(
        {"round": [1, 1, 2, 2], "contender": list("abab"), "steps": [60, 10, 60, 30], "seconds": 1}
    )
    assert "a / b: 3.00" in command.report(turns, Suite({}, {}, [("a", "b"), ("a", "absent")]))


@pytest.mark.parametrize("suite", ["minigrid", "bonuses", "scaling", "gpu"])
def test_every_contender_has_the_benchmarks_network(suite):
    for entry in SUITES[suite].entries.values():
        plan = command._config(SUITES[suite], entry)
        assert plan.task.encoding(plan.task.make().observation_space).space.shape == (147,)
        assert (plan.agent_settings.hidden, plan.agent_settings.shared_torso) == ((64, 64), None)


def test_two_devices_agree():
    arguments = {"env": "DoorKey", "shaping": "first_visit"} | SMALL
    plan = run_config.resolve(run_config.compose(arguments))
    assert list(agreement.compare(plan, *jax.devices()[:2]).values()) == [0, 0]


@pytest.mark.integration
def test_a_race_writes_each_turn(tmp_path, monkeypatch, capsys):
    suite = SUITES["minigrid"]
    entries = {name: suite.entries[name] for name in ("compiled", "sb3")}
    entries["absent"] = Entry(needs=("no_such_module",))
    small = suite._replace(arguments=suite.arguments | SMALL, entries=entries)
    monkeypatch.setitem(SUITES, "minigrid", small)
    assert main(["rounds=2", "seconds=0.1", f"out={tmp_path / 'a.csv'}"]) == 0
    assert pd.read_csv(tmp_path / "a.csv")["contender"].tolist() == ["compiled", "sb3"] * 2
    output = capsys.readouterr().out
    assert "Leaving out absent" in output
    assert "compiled / sb3:" in output
