import contextlib
import itertools
import threading
import traceback

import pytest

import shaping
from shaping.judges.chat import Usage
from tests.chat_server import ChatServer, completion, is_greeting, texts_in
from tests.toys import Script, play_episode

pytestmark = pytest.mark.filterwarnings("ignore:The server at")
KEY = "sk-test-0123456789"


def likes_kills(prompt):
    return "yes" if "kill" in texts_in(prompt)[0] else "no"


def scores(server, captions, method="oni", **settings):
    usage = Usage()
    shaper = shaping.make(method, goal="Fight.", server=server.settings(**settings))
    with contextlib.closing(shaper.start_judge(usage)) as judge:
        return judge("Fight.", captions), usage.summary()


def wrapped(server, *texts, **settings):
    oni = shaping.make("oni", goal="Fight.", synchronous=True, server=server.settings(**settings))
    return shaping.wrap(Script((["", *texts], "terminated")), oni, update_every=len(texts))


def test_probabilities_are_used_where_offered_and_the_text_where_not():
    broken = completion("no")
    broken["choices"][0]["logprobs"] = {"content": [{"token": "no", "logprob": None}]}
    answers = {"a": completion("Yes", {"Yes": 0.6, "No": 0.2}), "b": "Yes.", "c": broken}
    with ChatServer(lambda prompt: answers[texts_in(prompt)[0]]) as server:
        found, usage = scores(server, ["a", "b", "c"])
    assert found == pytest.approx([0.75, 1, 0])
    assert (usage["requests"], usage["prompt_tokens"], usage["completion_tokens"]) == (4, 40, 4)
    assert (usage["without_probabilities"], usage["failures"]) == (2, 0)
    sent = {key: server.requests[-1][key] for key in ("model", "logprobs", "temperature")}
    assert sent == {"model": "scripted:latest", "logprobs": True, "temperature": 0}


def test_a_server_that_refuses_probabilities_is_asked_without():
    with ChatServer(lambda _: 400 if "logprobs" in server.requests[-1] else "yes", None) as server:
        assert scores(server, ["a"])[0] == [1]


def test_the_body_can_add_fields_and_take_ours_out():
    with ChatServer() as server:
        scores(server, ["a"], body={"max_tokens": None, "seed": 3})
    assert ("max_tokens" in server.requests[-1], server.requests[-1]["seed"]) == (False, 3)


def test_a_reasoning_model_is_read_at_its_last_line():
    reply = completion("Yes, a wall.\nAnswer: no", {" no": 0.8, " yes": 0.2})
    with ChatServer(lambda _: reply, "Doors open.\nAnswer: yes") as server:
        assert scores(server, ["a"], reasoning=True)[0] == pytest.approx([0.2])


def test_a_direct_score_is_a_ninth_of_the_rating():
    with ChatServer(lambda _: "6") as server:
        assert scores(server, ["a"], "direct_score")[0] == pytest.approx([6 / 9])


def test_requests_overlap_up_to_the_concurrency():
    together, lock, counts = threading.Barrier(3), threading.Lock(), [0]

    def script(prompt):
        with lock:
            counts.append(counts[-1] + 1)
        together.wait(30)
        with lock:
            counts.append(counts[-1] - 1)
        return "yes"

    with ChatServer(script) as server:
        assert scores(server, list("abcdefghi"), concurrency=3)[0] == [1] * 9
    assert max(counts) == 3


def test_the_client_retries_a_busy_server():
    answers = iter([429, 503, "yes"])
    with ChatServer(lambda _: next(answers)) as server:
        found, usage = scores(server, ["a"], retries=2)
    assert (found, usage["requests"], usage["retries"], usage["failures"]) == ([1], 4, 2, 0)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (429, "status 429"),
        (503, "status 503"),
        (None, "timeout"),
        ("Bananas.", "no verdict"),
        (completion(None), "no verdict"),
        (b"<html>", "no chat reply"),
        ({"choices": []}, "no chat reply"),
    ],
)
def test_a_failure_costs_no_label_invents_none_and_is_counted(fault, cause):
    faults = [fault]

    def script(prompt):
        return faults.pop() if texts_in(prompt) == ["kill 2"] and faults else likes_kills(prompt)

    timeout = 3 if fault is None else 60
    with ChatServer(script) as server, wrapped(server, "kill 1", "kill 2", timeout=timeout) as env:
        with pytest.warns(UserWarning, match=cause):
            play_episode(env)
        assert env.shaper.service.labels.scores == {"kill 1": 1}
        assert env.shaper.summary()["failures_by_cause"] == [{"cause": cause, "count": 1}]
        assert env.shaper.metrics["failures"] == 1
        assert play_episode(env) + play_episode(env) == pytest.approx([0.4, 0, 0.4, 0.4])


def test_a_caption_that_never_gets_a_verdict_is_asked_ever_less_and_is_no_outage():
    with ChatServer(lambda _: "Hmm.") as server, wrapped(server, "odd", outage=0) as env:
        for _ in range(16):
            play_episode(env)
    assert len(server.asked) == 5


def test_a_model_that_judges_no_real_caption_stops_training():
    texts = [f"Event {i}." for i in range(32)]
    with (
        ChatServer(lambda _: "Hmm.") as server,
        wrapped(server, *texts, outage=0) as env,
        pytest.raises(shaping.JudgeError, match="no verdict on 32 new captions"),
    ):
        play_episode(env)


@pytest.mark.parametrize("method", ["direct_score", "motif"])
def test_the_first_question_is_the_methods_own(method):
    with ChatServer(greeting="yes") as server, pytest.raises(shaping.JudgeError, match="verdict"):
        scores(server, [], method)


def test_a_short_outage_is_waited_out():
    answers = itertools.chain([503] * 3, itertools.repeat("yes"))
    with ChatServer(lambda _: next(answers)) as server, wrapped(server, "kill") as env:
        server.greeting = None
        assert [play_episode(env)[0] for _ in range(3)] == pytest.approx([0, 0, 0.4])


@pytest.mark.parametrize("fault", [503, "Bananas."])
def test_a_lasting_outage_stops_training(fault):
    with ChatServer(lambda _: fault) as server, wrapped(server, "kill", outage=0.1) as env:
        server.greeting = None
        with pytest.raises(shaping.JudgeError, match=f"no verdict for 0.1 s.*{server.url}"):
            play_episode(env)


def test_the_cap_counts_retries_and_ends_the_asking_but_not_the_training():
    script = lambda prompt: 429 if texts_in(prompt) == ["b"] else "yes"  # noqa: E731
    limits = {"max_requests": 4, "concurrency": 1, "retries": 5}
    with (
        ChatServer(script) as server,
        wrapped(server, "a", "b", "c", **limits) as env,
        pytest.warns(UserWarning, match="All 4 of server.max_requests"),
    ):
        rewards = [play_episode(env) for _ in range(3)]
    assert len(server.requests) == 4
    assert rewards[-1][1] == 0


def test_labels_are_cached_by_model_and_failures_are_not():
    with ChatServer(lambda prompt: 500 if "b" in texts_in(prompt) else "yes") as server:
        for model in ("one", "one", "two"):
            with wrapped(server, "a", "b", model=model) as env:
                play_episode(env)
    assert sorted(server.asked) == ["a", "a", "b", "b", "b"]


def test_a_server_that_is_down_is_named_at_once():
    with ChatServer() as server:
        pass
    with pytest.raises(shaping.JudgeError, match=f"{server.url} is not usable: no connection"):
        wrapped(server, "a", retries=20)


def test_a_model_that_gives_no_verdict_is_refused_at_the_start():
    with ChatServer(greeting="<think>") as server, pytest.raises(shaping.JudgeError) as caught:
        wrapped(server, "a")
    assert "server.reasoning=true" in str(caught.value)


def test_the_key_comes_from_the_environment_and_is_in_no_error(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    with ChatServer(greeting=401) as server, pytest.raises(shaping.JudgeError) as caught:
        wrapped(server, "a", key_variable="OPENAI_API_KEY")
    assert server.keys == {f"Bearer {KEY}"}
    shown = "".join(traceback.format_exception(caught.value))
    assert ("[key]" in shown, KEY in shown) == (True, False)


def test_only_the_named_server_is_asked(monkeypatch):
    with ChatServer() as other, ChatServer() as server:
        for variable in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(variable, other.url)
        for variable in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(variable, raising=False)
        scores(server, ["a"])
    assert not other.requests
    assert is_greeting(server.requests[0]["messages"][0]["content"])


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({"url": f"http://me:{KEY}@127.0.0.1/v1", "model": "m"}, "OPENAI_API_KEY"),
        ({"url": f"http://127.0.0.1/v1?key={KEY}", "model": "m"}, "OPENAI_API_KEY"),
        ({"url": "localhost:8000", "model": "m"}, "whole address"),
        ({"url": "http://127.0.0.1/v1"}, "Set server.model"),
        ({"api_key": KEY}, "Unknown setting 'server.api_key'"),
        ("http://127.0.0.1/v1", "Write server.url="),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_secret(server, message):
    with pytest.raises(shaping.ShapingError, match=message) as caught:
        shaping.make("oni", goal="Fight.", server=server)
    assert KEY not in str(caught.value)
