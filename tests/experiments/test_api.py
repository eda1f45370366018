"""Training, ablating and sweeping with objects that no module holds."""

import textwrap

import gymnasium as gym
import nbclient
import nbformat
import pytest

import shaping
from experiments import api, benchmark
from experiments.runs import load_policy, objects
from experiments.workers import pool
from tests.experiments.run_files import contents
from tests.experiments.sweep.sweeps import InThisProcess
from tests.toys import Corridor, JaxCorridor

AGENT = {"num_envs": 4, "rollout_steps": 16, "minibatch_size": 32, "learning_rate": 0.03}
SMALL = {"steps": 1280, "eval_episodes": 10, "agent": AGENT | {"hidden": []}}


def corridor():
    return lambda: gym.wrappers.TimeLimit(Corridor(), 12)


def cost(size):
    return shaping.combine(idle=lambda step: 0, effort=lambda step: -size * step.action)


def test_a_run_is_returned_continued_or_refused_by_what_its_objects_are(tmp_path, monkeypatch):
    run = api.train(corridor(), cost(0.01), out=tmp_path, **SMALL)
    assert run.summary["task_return"] == 1
    assert run.metrics["step"].tolist() == list(range(64, 1281, 64))
    assert run.metrics["reward/effort"].between(-0.01, -0.001).all()
    assert run.policy.act(3) == 1

    monkeypatch.setattr(objects, "_held", {})  # as in another process
    with pytest.raises(shaping.ShapingError, match="Pass it again"):
        load_policy(tmp_path)
    assert load_policy(tmp_path, env=Corridor).act(3) == 1
    stored = contents(tmp_path)
    assert api.train(corridor(), cost(0.01), out=tmp_path, **SMALL).summary == run.summary
    with pytest.raises(shaping.ShapingError, match=r"other settings \(shaping.name\)"):
        api.train(corridor(), cost(0.02), out=tmp_path, **SMALL)
    assert contents(tmp_path) == stored
    assert api.train(corridor(), cost(0.01), resume=run, steps=1344).summary["steps"] == 1344


def test_a_name_follows_code_and_values_but_not_their_place():
    def name(source):
        exec(textwrap.dedent(source), scope := {"__name__": "__main__"})
        return objects.name_of(scope["it"], "it")

    source = """
        import numpy as np
        WALLS = np.arange(3)
        class Maze:
            def step(self):
                return super().step() + WALLS.sum() + 1
        it = lambda: Maze()
    """
    assert name(source) == name(f"\n\n        unused = 5{source}")
    edits = [source.replace(*change) for change in [("(3)", "(4)"), ("+ 1", "+ 2"), ("sum", "max")]]
    assert len({*map(name, [source, *edits])}) == 4


SHARED = Corridor()


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (SHARED, "Pass env=lambda"),
        (lambda: SHARED, "the same environment twice"),
        (lambda: shaping.wrap(Corridor(), "count"), "Make the plain task"),
        (lambda: gym.make_vec("CartPole-v1"), "Make one gymnasium.Env"),
    ],
    ids=["instance", "shared", "shaped", "vector"],
)
def test_an_environment_that_would_give_wrong_results_is_refused(env, message, tmp_path):
    with pytest.raises(shaping.ShapingError, match=message):
        api.train(env, out=tmp_path, **SMALL)


def test_an_ablation_names_the_harmful_and_the_idle_term(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pool, "LocalWorker", InThisProcess)
    reward = shaping.combine(
        idle=shaping.traceable(lambda step: 0.0),
        retreat=shaping.traceable(lambda step: 1.0 - step.action),
    )
    result = api.ablate(JaxCorridor(), reward, seeds=2, out=tmp_path, **SMALL)
    assert result.summary["terms"] == {
        "idle": {"effect": 0, "low": 0, "high": 0, "verdict": "does nothing"},
        "retreat": {"effect": -1, "low": -1, "high": -1, "verdict": "harms"},
    }
    assert result.policy.act(0) == 0
    api.ablate(JaxCorridor(), reward, seeds=2, out=tmp_path, **SMALL)
    assert "0 of 8 runs are left" in capsys.readouterr().out
    with pytest.raises(shaping.ShapingError, match=r"other settings \(agent.gamma\)"):
        api.ablate(JaxCorridor(), reward, out=tmp_path, **SMALL, **{"agent.gamma": 0.5})
    with pytest.raises(shaping.ShapingError, match="no terms to leave out"):
        api.ablate(JaxCorridor(), "count", **SMALL)


def test_the_benchmark_scales_your_task_by_its_own_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pool, "LocalWorker", InThisProcess)
    own = ["tasks=[tests.toys:JaxCorridor]", "methods=[none,tests.toys:Wage]", "seeds=1"]
    small = ["steps=640", "agent.hidden=[]", *(f"agent.{k}={v}" for k, v in AGENT.items())]
    assert benchmark.main([*own, *small, "eval_episodes=10", f"out={tmp_path}"]) == 0
    assert "| `none` | 1.00 |\n| `tests.toys:Wage` | 0.00 |" in capsys.readouterr().out


@pytest.mark.integration
def test_a_notebooks_own_class_and_lambdas_reach_the_workers(tmp_path):
    cells = [
        """
        import gymnasium as gym, shaping
        from experiments import api

        class Hall(gym.Env):
            observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

            def reset(self, *, seed=None, options=None):
                super().reset(seed=seed)
                self.x = 0
                return 0, {}

            def step(self, action):
                self.x = max(0, self.x + 2 * int(action) - 1)
                return self.x, float(self.x == 4), self.x == 4, False, {}

        gym.register("Hall-v0", Hall, max_episode_steps=12)
        reward = shaping.combine(effort=lambda step: -2 * step.action)
        """,
        f"""
        by_hand = api.train("Hall-v0", reward, **{SMALL})
        weights = {{"shaping.effort.weight": "choice(1,0)", "first.shaping.effort.weight": 0}}
        tuned = api.sweep("Hall-v0", reward, trials=1, seeds=1, confirm=1, **weights, **{SMALL})
        assert tuned.policy.act(3) == 1
        assert api.compare(by_hand, tuned).metrics["task_return"].tolist() == [0, 1]
        """,
    ]
    cells = [nbformat.v4.new_code_cell(textwrap.dedent(cell)) for cell in cells]
    nbclient.execute(nbformat.v4.new_notebook(cells=cells), cwd=str(tmp_path))
    assert len(list(tmp_path.glob("runs/compare-*/curves.png"))) == 1


def test_continuous_actions_do_not_overflow_in_a_task_that_never_pays(tmp_path):
    agent = {"learning_rate": 0.5, "anneal": False}  # as millions of steps would do
    run = api.train("DeceptiveMaze", agent=agent, steps=16384, eval_episodes=1, out=tmp_path)
    assert run.metrics["ppo/entropy"].iloc[-1] == pytest.approx(2 * (3 + 1.4189), abs=0.01)


def test_a_run_that_is_older_than_an_optional_setting_is_still_the_same_run(tmp_path):
    own = {"env": "CartPole", "steps": 1, "eval_episodes": 1, "out": tmp_path}
    first, config = api.train(**own), tmp_path / "config.yaml"
    older = config.read_text().replace("  initial_gamma: null\n", "")
    assert older != config.read_text()
    config.write_text(older)
    assert api.train(**own).summary == first.summary
