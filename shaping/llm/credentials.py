"""Which secrets of the environment a request may carry, and to which host."""

import os
from typing import Any

from shaping.errors import ShapingError
from shaping.llm.server import Server, origin

ACCOUNT_KEY = "OPENAI_API_KEY"
STAND_IN = "none"  # the client, and some local servers, want a key to be there


class Credentials:
    """The key of one server.

    The ``openai`` client fills its headers from the environment, whatever the address: with a key,
    an organisation, a project and custom headers. Those belong to the account's host alone.

    Attributes:
        variable: The environment variable that holds this server's key, if it has one.
    """

    def __init__(self, server: Server) -> None:
        self._server, self._is_account = server, _is_account_host(server.url)
        self.variable = server.key_variable or (ACCOUNT_KEY if self._is_account else None)
        self.key = os.environ.get(self.variable, "").strip() if self.variable else ""
        if server.key_variable and not self.key:  # what it says may be the key, so it is not shown
            raise ShapingError(
                "server.key_variable names an environment variable that is not set. Export the "
                "key, and give the variable's name."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise ShapingError(f"{self.variable} holds characters that no key has. Set it again.")

    @property
    def remedy(self) -> str:
        """What to do when the server refuses them."""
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
        """Leave a request, or a redirected one, only the headers that its host may see."""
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
            headers["Authorization"] = f"Bearer {self.key or STAND_IN}"

    def cleared(self, text: str) -> str:
        """Cut the key out of what a server said."""
        # A short key is a stand-in that local servers want, and may well be a word of the reply.
        return text.replace(self.key, "[key]") if len(self.key) >= 8 else text


def _is_account_host(url: str) -> bool:
    """Whether the client itself would send the account's key there."""
    if base := os.environ.get("OPENAI_BASE_URL", "").strip():
        try:
            return origin(url) == origin(base)
        except ValueError:
            return False
    scheme, host, port = origin(url)
    return (scheme, port) == ("https", 443) and f".{host}".endswith(".api.openai.com")
