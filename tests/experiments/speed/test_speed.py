import jax
import numpy as np
import pandas as pd
import pytest

from agents.jax_ppo.compiled_agent import iterate, start
from agents.jax_ppo.iteration import plain_update
from experiments.runs import run_config
from experiments.speed import agreement, command, main, readiness
from experiments.speed.suites import SUITES, Entry, Suite, wide

SMALL = {"env.levels": 20, "agent.num_envs": 2, "agent.rollout_steps": 8, "agent.minibatch_size": 8}


def test_the_report_divides_total_speeds():
    turns = pd.DataFrame(
        {"round": [1, 1, 2, 2], "contender": list("abab"), "steps": [60, 10, 60, 30], "seconds": 1}
    )
    assert "a / b: 3.00" in command.report(turns, Suite({}, {}, [("a", "b"), ("a", "absent")]))


@pytest.mark.parametrize("suite", ["minigrid", "bonuses", "scaling", "gpu"])
def test_every_contender_has_the_benchmarks_network(suite):
    for entry in SUITES[suite].entries.values():
        plan = command.configured(SUITES[suite], entry)
        assert plan.task.encoding(plan.task.make().observation_space).space.shape == (147,)
        assert (plan.agent_settings.hidden, plan.agent_settings.shared_torso) == ((64, 64), None)


def test_two_devices_agree():
    arguments = {"env": "DoorKey", "shaping": "first_visit"} | SMALL
    plan = run_config.resolve(run_config.compose(arguments))
    assert list(agreement.compare(plan, *jax.devices()[:2]).values()) == [0, 0]


def for_a_gpu(envs, method):
    sizes = {key: value for key, value in wide(envs).arguments.items() if key.startswith("agent")}
    entry = Entry(sizes | {"shaping": method, "env.levels": 20})
    return readiness.trace(command.configured(SUITES["gpu"], entry))


@pytest.mark.parametrize("method", ["first_visit", "auto", "e3b"])
def test_a_gpus_program_never_waits_for_the_host_and_has_no_loop_over_environments(method):
    few, many = for_a_gpu(512, method), for_a_gpu(2048, method)
    assert readiness.waits(many) == []
    assert 128 in readiness.serial_steps(many)
    assert sum(readiness.serial_steps(many)) <= sum(readiness.serial_steps(few)) + 2  # a bisection


def test_a_table_that_all_environments_share_does_wait():
    assert set(readiness.waits(for_a_gpu(512, "count"))) == {"while"}


@pytest.mark.integration
def test_a_gpus_program_computes_what_the_cpus_does(monkeypatch):
    arguments = {"env": "DoorKey", "env.encoding": "pixels", "shaping": "e3b"} | SMALL
    config = run_config.resolve(run_config.compose(arguments | {"env.max_episode_steps": 5}))

    def first_update():
        model, encoding, inputs = agreement.program_parts(config)
        run = jax.jit(lambda: start(model, encoding, np.uint32(0), inputs))()
        report = jax.jit(lambda: iterate(model, encoding, plain_update, run, inputs)[1])()
        return {name: float(x) for name, x in (report.learner | report.shaper).items()}

    on_cpu = first_update()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert first_update() == pytest.approx(on_cpu, rel=1e-2, abs=1e-4)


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
