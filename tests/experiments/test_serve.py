"""Each method that talks to a server, against llama.cpp's. The model is the smallest there is."""

import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request

import pytest

from experiments import design, run, serve
from tests.experiments.run_files import SMALL, summary
from tests.toys import wait_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("needs: conda install -c conda-forge llama.cpp")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "experiments.serve", f"model={MODEL}", f"port={port}"]
    cache = {"RL_SHAPING_CACHE": str(tmp_path_factory.mktemp("cache"))}

    def is_up():
        assert process.poll() is None, "the server ended"
        try:
            return DIRECT.open(f"http://127.0.0.1:{port}/health", timeout=5).status == 200
        except OSError:
            return False

    with subprocess.Popen([*command, "threads=1"], env=os.environ | cache) as process:
        try:
            wait_for(is_up, 600)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


@pytest.mark.slow
def test_the_converted_model_answers_as_the_original_does(url):
    import transformers

    messages = [{"role": "user", "content": "What is the capital of France?"}]
    original = transformers.pipeline("text-generation", MODEL, dtype="float32")
    expected = original(messages, max_new_tokens=7, do_sample=False)[0]["generated_text"][-1]
    body = json.dumps({"messages": messages, "max_tokens": 7, "temperature": 0}).encode()
    reply = json.load(DIRECT.open(f"{url}/chat/completions", body, timeout=300))
    assert reply["choices"][0]["message"]["content"] == expected["content"]
    assert "Paris" in expected["content"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["oni", "episode_judge"])
def test_a_judge_gets_verdicts_with_probabilities(url, method, tmp_path):
    task = ["env=tests.toys:Corridor-v0", *SMALL, "steps=64", f"out={tmp_path}"]
    judge = [f"shaping={method}", "shaping.goal=Reach cell 4."]
    judge += ["shaping.synchronous=true"] * (method == "oni")
    judge += [f"shaping.server.url={url}", "shaping.server.model=m", "shaping.server.timeout=300"]
    assert run.main([*task, *judge]) == 0
    result = summary(tmp_path)
    assert result["requests"] >= result["labels"] > 0 == result["without_probabilities"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["progress_counts", "card"])
def test_a_design_asks_the_model_and_says_that_its_code_is_unusable(url, method, tmp_path, capsys):
    server = [f"server.url={url}", "server.model=m", "server.timeout=600", "server.max_tokens=12"]
    sizes = ["candidates=1", "attempts=1", "steps=64", f"out={tmp_path}"]
    assert design.main(["env=KeyCorridor", f"shaping={method}", *server, *sizes]) == 1
    assert "attempt" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("installed", "remedy"), [(None, "conda install"), ("llama-server", "There is no file")]
)
def test_errors_name_the_remedy(installed, remedy, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "which", lambda _: installed)
    assert serve.main(["model=missing.gguf"]) == 1
    assert remedy in capsys.readouterr().err


def test_a_model_that_cannot_be_converted_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    assert serve.main([f"model={tmp_path}"]) == 1
    assert "Download a GGUF file" in capsys.readouterr().err
