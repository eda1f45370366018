import contextlib

import pytest

import shaping
from shaping.judges.chat import Chat, Failure, Usage
from shaping.judges.server import Server
from tests.chat_server import ChatServer, Refusal, completion
from tests.toys import Script, play_episode

TALK = [
    {"role": "user", "content": "the rules " * 300},
    {"role": "assistant", "content": "some code"},
    {"role": "user", "content": "a report " * 300},
]


def complete(server, messages=TALK[1:2], times=1, **settings):
    with contextlib.closing(Chat(Server(**server.settings(**settings)), Usage())) as chat:
        return [chat.complete(messages, 8, 0.0).text for _ in range(times)]


@pytest.fixture
def strict():
    def script(_):
        if "max_tokens" in server.requests[-1]:
            return Refusal("'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        if "temperature" in server.requests[-1]:
            return Refusal("Only the default (1) value is supported.", param="temperature")
        return "yes"

    with ChatServer(script) as server:
        yield server


def test_a_refused_field_is_renamed_or_left_out_from_then_on(strict):
    assert complete(strict, times=2) == ["yes", "yes"]
    assert (len(strict.requests), strict.requests[-1]["max_completion_tokens"]) == (4, 8)


def test_a_field_that_the_user_set_is_never_left_out(strict):
    with pytest.raises(Failure, match="status 400"):
        complete(strict, temperature=0.2)


@pytest.mark.parametrize(("settings", "sent"), [({}, None), ({"temperature": 0.3}, 0.3)])
def test_a_reasoning_model_keeps_its_own_temperature(settings, sent):
    with ChatServer(greeting="Answer: yes") as server:
        oni = shaping.make("oni", goal="Go.", server=server.settings(reasoning=True, **settings))
        oni.start_judge(Usage()).close()
    assert server.requests[0].get("temperature") == sent


def shedding(context, words_a_token=1):
    """A server that drops the oldest messages until the rest fit, and says nothing."""

    def script(_):
        sizes = [
            len(m["content"].split()) // words_a_token for m in server.requests[-1]["messages"]
        ]
        while sum(sizes) > context:
            sizes = sizes[1:] or [context]
        return completion("yes") | {"usage": {"prompt_tokens": sum(sizes), "completion_tokens": 1}}

    return (server := ChatServer(script))


def test_a_server_that_sheds_the_start_of_a_conversation_is_found_out():
    with shedding(1000) as server, pytest.raises(Failure, match="it read 602 tokens"):
        complete(server, TALK)


@pytest.mark.parametrize(("words_a_token", "requests"), [(1, 2), (2, 3)])
def test_a_server_that_reads_it_all_is_doubted_at_most_once(words_a_token, requests):
    with shedding(2000, words_a_token) as server:
        assert complete(server, TALK, times=2) == ["yes", "yes"]
    assert len(server.requests) == requests


@pytest.mark.parametrize("silent", [True, False])
def test_an_account_that_the_model_cannot_take_stops_the_run_with_the_remedy(silent):
    refusal = Refusal("max_tokens is too large: the maximum context length is 512 tokens.")
    with shedding(512) if silent else ChatServer(lambda _: refusal) as server:
        judged = shaping.make("episode_judge", goal="Go.", server=server.settings())
        with (
            shaping.wrap(Script((["", "You go on. " * 300], "truncated")), judged) as env,
            pytest.raises(shaping.JudgeError, match="OLLAMA_CONTEXT_LENGTH"),
        ):
            play_episode(env)
