"""Which secrets from environment variables a request may carry, and to which host."""

import json
import os
import re
from typing import Any

from shaping.judges.server import Server, origin
from shaping.utils.errors import ShapingError

ACCOUNT_KEY = "OPENAI_API_KEY"
_ACCOUNT_VARIABLES = (ACCOUNT_KEY, "OPENAI_ORG_ID", "OPENAI_PROJECT_ID")
PLACEHOLDER_KEY = "none"  # the client, and some local servers, require some key


class Credentials:
    """The ``key`` of one server, and the environment ``variable`` that holds it, if any.

    Whatever the address, the ``openai`` client sends the key, organisation, project and custom
    headers that it finds in the environment. Only the account's own host may see those.
    """

    def __init__(self, server: Server) -> None:
        self._server, self._is_account = server, _is_account_host(server.url)
        self._private = _account_values() if self._is_account else []
        self.variable = server.key_variable or (ACCOUNT_KEY if self._is_account else None)
        self.key = os.environ.get(self.variable, "").strip() if self.variable else ""
        if server.key_variable and not self.key:  # not quoted, since it may be the key itself
            raise ShapingError(
                "server.key_variable names an environment variable that is not set. Export the "
                "key, and give the variable's name."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise ShapingError(f"{self.variable} holds characters that no key has. Set it again.")

    @property
    def remedy(self) -> str:
        """What to do when the server refuses the key."""
        if self.variable:
            return (
                f"Put its key in the environment variable {self.variable}, or name another "
                "variable in server.key_variable."
            )
        return (
            "It was sent no key. Put its key in an environment variable, and give that "
            f"variable's name as server.key_variable, as in server.key_variable={ACCOUNT_KEY}."
        )

    def restrict(self, request: Any) -> None:
        """Remove the headers that the host of a request, or of a redirect, may not see."""
        (scheme, host, port), place = origin(self._server.url), origin(str(request.url))
        at_server = place in [(scheme, host, port), *[("https", host, 443)] * (port == 80)]
        headers = request.headers
        if not (at_server and self._is_account):
            for name in list(headers):
                # The client reads its own X-Stainless headers back from the request.
                if name != "content-length" and not name.startswith("x-stainless-"):
                    del headers[name]
            headers["Host"] = request.url.netloc.decode()
            headers["Accept"] = headers["Content-Type"] = "application/json"
            headers["User-Agent"] = "rl-shaping"
        if at_server and (self._server.key_variable or not self._is_account):
            headers["Authorization"] = f"Bearer {self.key or PLACEHOLDER_KEY}"

    def without_key(self, text: str) -> str:
        """Remove only the key. A model's name may well contain another header's value."""
        return _replace_secrets([self.key], text, "[key]")

    def redact(self, text: str) -> str:
        """Remove the key, and the account's other headers, from a server's reply."""
        return _replace_secrets(self._private, self.without_key(text), "[hidden]")


def _account_values() -> list[str]:
    """Return each header's value, and its parts, such as the token after "Bearer"."""
    headers = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    values = [line.partition(":")[2].strip() for line in headers]
    values += [os.environ.get(name, "").strip() for name in _ACCOUNT_VARIABLES]
    return values + [part for value in values for part in re.split(r"[\s;,=]+", value)]


def _replace_secrets(secrets: list[str], text: str, mark: str) -> str:
    # A short one is a placeholder or a switch, and may well be a word of the reply.
    long = [secret for secret in secrets if len(secret) >= 8]
    in_json = [json.dumps(secret)[1:-1] for secret in long]
    spellings = {*long, *in_json, *(secret.replace("/", "\\/") for secret in in_json)}
    for secret in sorted(spellings, key=len, reverse=True):
        text = text.replace(secret, mark)
    return text


def _is_account_host(url: str) -> bool:
    """Whether the client itself would send the account's key there."""
    if base := os.environ.get("OPENAI_BASE_URL", "").strip():
        try:
            return origin(url) == origin(base)
        except ValueError:
            return False
    scheme, host, port = origin(url)
    return (scheme, port) == ("https", 443) and f".{host}".endswith(".api.openai.com")
