import shutil

import pytest

from envs import catalog
from experiments import demonstrate, run
from experiments.runs import load_policy
from shaping.methods.instructions import image_text
from shaping.storage import archives
from tests.experiments.run_files import rows
from tests.toys import Colours

SMALL = ["agent.num_envs=2", "agent.rollout_steps=8", "agent.updates=2", "agent.hidden=[4]"]
CASES = {
    "distance": ("GoalMaze-v0", ["agent.buffer_size=64", "agent.bridges=0"]),
    "pldm": ("GoalMaze-v0", ["agent.demonstrations={}", "agent.samples=4"]),
    "arp": ("Gallery-v0", ["agent.demonstrations={}", "agent.encoder=colours"]),
}


@pytest.mark.parametrize("agent", CASES)
def test_a_run_resumes_without_its_dataset_and_its_policy_loads(agent, tmp_path, monkeypatch):
    monkeypatch.setattr(image_text, "load", lambda name: Colours())
    (task, own), out = CASES[agent], tmp_path / "run"
    assert demonstrate.main([f"env={task}", "episodes=3", f"out={tmp_path}/a"]) == 0
    own = [f"agent={agent}", *SMALL, *(setting.format(tmp_path / "a") for setting in own)]
    assert run.main([f"env={task}", *own, "steps=16", "eval_episodes=1", f"out={out}"]) == 0
    shutil.rmtree(tmp_path / "a")
    assert run.main([f"resume={out}", "steps=32"]) == 0
    assert [row["step"] for row in rows(out)] == ["16", "32"]
    last = archives.load(max(out.glob("checkpoints/step-*"))).arrays
    assert [int(x) for key, x in last.items() if key.endswith("optimizer/0/count")] == [4]
    assert agent != "distance" or last["replay/valid"].sum() == 32
    env = catalog.make(task)
    assert load_policy(out).act(env.reset(seed=0)[0]) in env.action_space


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["env=Pendulum", "agent=distance"], "Wrap it as a goal environment"),
        (["env=Hazards", "agent=distance"], "needs Box actions"),
        (["env=GoalMaze", "agent=distance", "shaping=rnd"], "Leave out shaping"),
        (["env=GoalMaze", "agent=pldm"], "Set agent.demonstrations"),
        (["env=GoalMaze", "agent=pldm", "shaping.demonstrations=a"], "as agent.demonstrations"),
        (["env=GoalMaze", "agent=pldm", "agent.demonstrations=nowhere"], "no Minari dataset"),
    ],
)
def test_what_an_agent_cannot_do_is_refused(arguments, message, tmp_path, capsys):
    assert run.main([*arguments, f"out={tmp_path}/a"]) != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "a" / "config.yaml").exists()
