"""Each tutorial's files are saved, and its commands run, as a reader would."""

import json
import re
import shlex
import subprocess
import sys

import nbclient
import nbformat
import pytest

from tests.manual import ROOT, blocks

pytestmark = pytest.mark.integration


def save_files(page, folder):
    text = (ROOT / page).read_text("utf-8")
    for name, content in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', text, re.DOTALL):
        (folder / name).write_text(content)


def follow(page, folder, changes=()):
    """Return each command's exit status and output. ``changes`` replaces some arguments."""
    save_files(page, folder)
    results = []
    for block in blocks(page, "console"):
        for old, new in dict(changes).items():
            block = block.replace(old, new)
        _, *words = shlex.split(block.replace("\\\n", " "))
        done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
        assert done.returncode in (0, 3), done.stderr
        results.append((done.returncode, done.stdout + done.stderr))
    return results


def task_return(output):
    return float(re.search(r"  task return +(\S+)", output)[1])


def test_shaping_your_own_environment(tmp_path):
    page = "docs/tutorials/own-environment.md"
    (_, steps), (_, training) = follow(page, tmp_path)
    assert steps == blocks(page, "text")[0]
    returns = {name: float(x) for name, x in re.findall(r"(\w+): task return (\S+)", training)}
    assert returns["none"] < 0.2 < 0.8 < min(returns["potential"], returns["first_visit"])


def test_writing_auditing_and_sweeping_a_reward(tmp_path):
    page = "docs/tutorials/write-audit-sweep.md"
    save_files("docs/tutorials/own-environment.md", tmp_path)
    changes = {"trials=8": "trials=2", "out=audits/closer": "seconds=600"}  # on a busy machine too
    statuses, outputs = zip(*follow(page, tmp_path, changes), strict=True)
    faulty, exploited, repaired, swept, best = outputs
    assert statuses == (3, 0, 0, 0, 0)
    assert blocks(page, "text")[0].partition("\n")[2] in faulty
    assert "may make stalling better than finishing" in exploited
    assert blocks(page, "text")[1] in repaired
    assert task_return(exploited) < 0.2 < 0.8 < min(task_return(swept), task_return(best))


SHORT = {"5e4": "2048", "trials=16": "trials=2", "seeds=5": "seeds=2", "confirm=5": "confirm=2"}
TERMS = ["distance", "precision", "calm", "posture", "alive"]


def test_finding_the_term_that_hurts(tmp_path):
    brief = "config=reaching.yaml steps=2048 eval_episodes=2"
    changes = SHORT | {"config=reaching.yaml": brief, "out=ablations": "seeds=2 out=ablations"}
    changes["out=sweeps"] = "confirm=2 out=sweeps"
    statuses, (ablated, *_, compared) = zip(
        *follow("docs/tutorials/reward-terms.md", tmp_path, changes), strict=True
    )
    assert statuses == (0,) * 4
    assert re.findall(r"\| `(\w+)` \| [a-z ]+ \|", ablated) == TERMS
    assert "| 2 | 2,048 |" in compared


def test_the_notebook_does_the_same(tmp_path):
    notebook = nbformat.read(ROOT / "docs/examples/reward_terms.ipynb", 4)
    for cell in notebook.cells:
        for old, new in (SHORT | {'"agent":': '"eval_episodes": 2, "agent":'}).items():
            cell.source = cell.source.replace(old, new)
    cells = nbclient.execute(notebook, cwd=str(tmp_path)).cells
    assert "cm from the target" in cells[-1].outputs[-1].text
    assert (
        list(json.loads((tmp_path / "ablations/reaching/summary.json").read_text())["terms"])
        == TERMS
    )
    fresh = {path.name for path in tmp_path.glob("sweeps/reaching/trial-*/seed-*")}
    assert fresh == {path.name for path in tmp_path.glob("runs/by-hand/seed-*")} != set()


def test_oni_on_nethack(tmp_path):
    shortened = {"steps=20000": "steps=3000", "steps=5e5": "steps=6e4", "steps=7e5": "steps=6.5e4"}
    results = follow("docs/tutorials/oni-on-nethack.md", tmp_path, shortened)
    statuses, (_, judged, *_) = zip(*results, strict=True)
    assert statuses == (0,) * 6
    assert "read as: kill monsters\n  read as: collect gold" in judged
    assert "You kill the fox!" in (tmp_path / "runs/oni/config.yaml").read_text()
    assert {gif.name for gif in tmp_path.glob("runs/oni/*.gif")} == {"play-0.gif", "play-1.gif"}
