import contextlib

import httpx2
import openai
import pytest

import shaping
from shaping.judges.chat import Chat, Failure, Usage
from shaping.judges.server import Server
from tests.chat_server import completion

ACCOUNT = {
    "OPENAI_API_KEY": "secret-key",
    "OPENAI_ADMIN_KEY": "secret-admin",
    "OPENAI_ORG_ID": "secret-org",
    "OPENAI_PROJECT_ID": "secret-project",
    "OPENAI_CUSTOM_HEADERS": "X-Team: secret-team\nUser-Agent: secret-agent",
}
ALL = {"secret-key", "secret-org", "secret-project", "secret-team", "secret-agent"}
OPENAI, OTHER = "https://api.openai.com/v1", "https://other.invalid/v1"


@pytest.fixture
def heard(monkeypatch):
    """Ask through a transport that opens no socket; return the secrets that each hop got."""
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for name, value in (ACCOUNT | {"OTHER_KEY": "secret-other"}).items():
        monkeypatch.setenv(name, value)

    def ask(url, moved_to=None, status=200, **settings):
        hops = []

        def answer(request):
            words = " ".join(request.headers.values()).split()
            hops.append({word for word in words if "secret" in word})
            if moved_to and len(hops) == 1:
                return httpx2.Response(307, headers={"Location": moved_to})
            echo = {"error": f"Refused: {sorted(hops[-1])}"}
            return httpx2.Response(status, json=completion("yes") if status == 200 else echo)

        def client(event_hooks, **_):
            mocked = {"transport": httpx2.MockTransport(answer), "trust_env": False}
            return httpx2.Client(event_hooks=event_hooks, follow_redirects=True, **mocked)

        monkeypatch.setattr(openai, "DefaultHttpxClient", client)
        with contextlib.closing(Chat(Server(url, "m", **settings), Usage())) as chat:
            try:
                assert chat.complete([{"role": "user", "content": "Hi."}], 8, 0).text == "yes"
            except Failure as failure:
                raise chat.unusable(failure) from None
        return hops

    return ask


@pytest.mark.parametrize(
    ("url", "secrets"),
    [
        (OPENAI, ALL),
        ("https://eu.api.openai.com/v1", ALL),
        (OTHER, set()),
        ("http://api.openai.com/v1", set()),
        ("https://api.openai.com:8443/v1", set()),
        ("https://api.openai.com.other.invalid/v1", set()),
        ("http://127.0.0.1:8000/v1", set()),
    ],
)
def test_the_account_is_named_only_to_its_own_host(heard, url, secrets):
    assert heard(url) == [secrets]


def test_the_base_url_says_whose_account_it_is(heard, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://OTHER.invalid:443/v2")
    assert heard(OTHER) + heard(OPENAI) == [ALL, set()]


def test_a_named_variable_gives_its_key_and_nothing_else(heard, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer secret-custom")
    assert heard(OTHER) == [set()]
    assert heard(OTHER, key_variable="OTHER_KEY") == [{"secret-other"}]
    assert heard(OTHER, key_variable="OPENAI_API_KEY") == [{"secret-key"}]


def test_a_redirect_takes_no_secret_to_another_host(heard):
    assert heard(OPENAI, OTHER) == [ALL, set()]
    assert heard(OTHER, OPENAI, key_variable="OTHER_KEY") == [{"secret-other"}, set()]
    assert heard(OTHER, f"{OTHER}/new", key_variable="OTHER_KEY") == [{"secret-other"}] * 2


def test_a_server_that_wants_a_key_leads_to_the_setting(heard):
    with pytest.raises(shaping.JudgeError, match=r"sent no key.*server\.key_variable"):
        heard(OTHER, status=401)


@pytest.mark.parametrize("typed", ["sk-secret-123", "hf_secret123"])
def test_a_key_in_the_variables_place_is_refused_and_not_repeated(typed):
    server = {"url": "http://127.0.0.1:8000/v1", "model": "m", "key_variable": typed}
    with pytest.raises(shaping.ShapingError, match="key_variable") as caught:
        Chat(shaping.make("oni", goal="Go.", server=server).server, Usage())
    assert typed not in str(caught.value)


def test_no_header_of_the_account_is_repeated_from_an_error(heard, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret-team\nX-Pass: Bearer secret-pass")
    with pytest.raises(shaping.JudgeError, match=r"Refused.*\[hidden\]") as caught:
        heard(OPENAI, status=403)
    assert "secret" not in str(caught.value)
