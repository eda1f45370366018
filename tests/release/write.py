"""Write a file of every stored format, and record what the same code then does with it.

  python -m tests.release.write FOLDER [PART ...]

README.md says how to run it against a release.
"""

import contextlib
import json
import os
import re
import shutil
import socket
import sys
import tempfile
import zipfile
from pathlib import Path

import shaping
from experiments.runs import load_reward
from experiments.workers import pool
from shaping.storage import demonstrations
from tests import manual
from tests.chat_server import ChatServer
from tests.experiments.sweep.sweeps import InThisProcess
from tests.release import cases, stored

# Nothing reads these, and the names of TensorBoard's files hold the host's.
LEFT_OUT = ("tensorboard", "*.png", "*.pdf", "*.html", "*.log", "*.lock", "__pycache__")
PARTS = "language labels shapers layouts runs script commands manual signatures"


class Writer:
    """Each part works in an empty directory, keeps some files, and returns what to expect."""

    def __init__(self, folder, server):
        self.folder, self.server = folder, server

    def language(self):
        self.do(f"run env=hallway:Errand-v0 {cases.PPO} steps=32 out=runs/errand")
        self.do(cases.DEMONSTRATE)
        shown = demonstrations.read(Path("errands-v0"))
        Path("models").mkdir()
        for case in cases.PRETRAINED.values():
            method = shaping.make(case["method"], **case["settings"] | {"model": None}, updates=20)
            method.make_model(shown).save(Path(case["settings"]["model"]))
        self.keep("errands-v0", "models")
        played = {key: getattr(shown, key).tolist() for key in ("lengths", "returns", "action")}
        return played | {"instructions": shown.instructions}

    def labels(self):
        Path("labels").mkdir()
        rows = "You enter the hall.,1\nYou enter the garden.,1\nYou enter the porch.,0\n"
        Path("labels/corrections.csv").write_text(f"caption,label\n{rows}")
        self.do(f"record {cases.HALLWAY} steps=200 out=labels/captions.csv")
        found = {}
        for name, case in cases.CACHED.items():
            with stored.wrapped(case, self.server.url) as env:
                found[name] = case | {"paid": stored.play(env, stored.LESSON)}
                assert env.shaper.summary()["labels"], name
        self.keep("labels")
        return found

    def shapers(self):
        self.fetch("models", "labels")
        Path("shapers").mkdir()
        found = {}
        for name, case in cases.SHAPERS.items():
            with stored.wrapped(case) as env:
                stored.play(env, stored.LESSON)
                env.shaper.save(f"shapers/{name}.npz")
            with stored.wrapped(case) as env:
                env.shaper.load(f"shapers/{name}.npz")
                summary, paid = env.shaper.summary(), stored.play(env, stored.TRIAL)
            assert any(paid), name
            found[name] = case | {"summary": summary, "paid": paid}
        self.keep("shapers")
        return found

    def layouts(self):
        self.fetch("models", "labels")
        return {
            name: case | stored.layout(*stored.blank(case)) for name, case in cases.LAYOUTS.items()
        }

    def runs(self):
        self.fetch("models", "labels")
        found = {}
        for name, (arguments, needs) in cases.RUNS.items():
            steps = 512 if name == "sb3_dqn" else 64  # SB3's agent reports after so many
            self.do(f"run {arguments} steps={steps} out=runs/{name}")
            self.keep(f"runs/{name}")
            found[name] = {"needs": needs, "steps": steps * 3 // 2}
        self.do("labels run=runs/oni out=sheet.csv")
        self.keep("sheet.csv")
        for name, run in found.items():
            with self.elsewhere(f"runs/{name}", *run["needs"]):
                if name in ("host", "sb3_ppo"):
                    files = [f"runs/{name}", *map(str, Path("runs").glob("*/snapshots/*"))]
                    run["policies"] = {file: stored.behaviour(file) for file in sorted(files)}
                if name == "barfi":
                    reward = load_reward("runs/barfi")
                    env = shaping.wrap(stored.hallway(), reward)
                    run["reward"] = {"gamma": reward.gamma, "paid": stored.play(env, stored.TRIAL)}
                self.do(f"run resume=runs/{name} steps={run['steps']}")
                run["metrics"] = stored.metrics(f"runs/{name}")
        return found

    def script(self):
        from stable_baselines3 import DQN

        from shaping.sb3 import recompute_in_replay

        Path("script").mkdir()
        env, small = stored.scripted_vec_env(), {"net_arch": [8]}
        model = DQN("MlpPolicy", env, buffer_size=200, policy_kwargs=small, seed=0)
        recompute_in_replay(model, n_steps=2)
        model.learn(128).save("whole.zip")
        model.save_replay_buffer("script/buffer.pkl")
        env.shaper.save("script/shaper.npz")
        with (
            zipfile.ZipFile("whole.zip") as whole,
            zipfile.ZipFile("script/model.zip", "w") as kept,
        ):
            for name in sorted({*whole.namelist()} - {"system_info.txt"}):
                kept.writestr(name, whole.read(name))
        self.keep("script")
        return stored.replayed(16)

    def commands(self):
        self.fetch("labels")
        self.do(f"{cases.SWEEP} trials=2")
        self.do(cases.BENCHMARK)
        self.do(cases.AUDIT, status=3)
        self.do(cases.JUDGE)
        with ChatServer(lambda _: f"```python\n{cases.REWARD}```") as coder:
            assert stored.command(cases.DESIGN.split(), coder.url) == 0
        self.keep("sweeps", "benchmark", "audit", "judged", "design")
        names = "sweep", "benchmark", "design", "audit", "judge"
        return {name: getattr(cases, name.upper()).split() for name in names}

    def manual(self):
        return [
            {"page": page.name, "language": language, "code": code}
            for page in manual.PAGES
            for language in ("python", "py", "console")
            for code in manual.blocks(page, language)
        ]

    def signatures(self):
        found = {}
        for name in (f"{at}.{name}" for at, names in cases.NAMES.items() for name in names.split()):
            parameters = stored.parameters(name).values()
            found[name] = {
                "positional": [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD],
                "keywords": [p.name for p in parameters if p.kind == p.KEYWORD_ONLY],
            }
        return found

    def do(self, line, status=0):
        assert stored.command(line.split(), self.server.url) == status, line

    def fetch(self, *names):
        stored.copy(self.folder, names, Path.cwd(), self.server.url)

    @contextlib.contextmanager
    def elsewhere(self, *names):
        with tempfile.TemporaryDirectory() as place, contextlib.chdir(place):
            os.environ["RL_SHAPING_CACHE"] = str(Path("cache").absolute())
            self.fetch(*names)
            yield

    def keep(self, *names):
        """Copy files into the folder, with nothing of this machine in them."""
        for name in names:
            if Path(name).is_file():
                shutil.copyfile(name, self.folder / name)
                continue
            shutil.rmtree(self.folder / name, ignore_errors=True)
            shutil.copytree(name, self.folder / name, ignore=shutil.ignore_patterns(*LEFT_OUT))
            for file in filter(Path.is_file, (self.folder / name).rglob("*")):
                if file.suffix in stored.TEXT:
                    data = file.read_bytes().replace(os.getcwdb(), stored.FOLDER.encode())
                    url = rb"http://127\.0\.0\.1:\d+/v1"
                    file.write_bytes(re.sub(url, stored.SERVER.encode(), data))
                check_anonymous(file)


def check_anonymous(file):
    contents = [file.read_bytes()]
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            contents = [archive.read(name) for name in archive.namelist()]
    private = os.getcwd(), sys.prefix, str(manual.ROOT), f"{Path.home()}/", socket.gethostname()
    for text in private:
        assert len(text) < 6 or not any(text.encode() in data for data in contents), (file, text)


def as_json(found):
    """One line for each field of an entry, which keeps the file short and its diffs readable."""
    if isinstance(found, list):
        return json.dumps(found, indent=1) + "\n"

    def entry(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        fields = (f"  {json.dumps(key)}: {json.dumps(item)}" for key, item in value.items())
        return "{\n" + ",\n".join(fields) + "\n }"

    return "{\n" + ",\n".join(f" {json.dumps(k)}: {entry(v)}" for k, v in found.items()) + "\n}\n"


def main(folder, *parts):
    folder = Path(folder).resolve()
    sys.path[:0] = str(folder), str(manual.ROOT)
    pool.LocalWorker = InThisProcess
    (folder / "expected").mkdir(exist_ok=True)
    with ChatServer(stored.reply) as server:
        writer = Writer(folder, server)
        for part in parts or PARTS.split():
            with writer.elsewhere():
                found = getattr(writer, part)()
            (folder / "expected" / f"{part}.json").write_text(as_json(found), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
