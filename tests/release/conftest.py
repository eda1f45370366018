import pytest

from tests.chat_server import ChatServer
from tests.release import stored


@pytest.fixture
def server():
    with ChatServer(stored.reply) as server:
        yield server


@pytest.fixture
def fetch(folder, server, tmp_path, monkeypatch):
    """Work in an empty directory, with the user's modules at hand; the result copies files in."""
    monkeypatch.syspath_prepend(folder)
    monkeypatch.chdir(tmp_path)
    return lambda *names: stored.copy(folder, names, tmp_path, server.url)
