"""The settings that name an OpenAI-compatible server."""

import dataclasses
import urllib.parse
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints

from shaping.utils.errors import ShapingError
from shaping.utils.settings import Mark, Natural, NonNegative, Positive, Size


def origin(url: str) -> tuple[str, str, int]:
    """Return the scheme, host and port, which decide who reads a request."""
    parts = urllib.parse.urlsplit(url.strip())
    return parts.scheme, parts.hostname or "", parts.port or (80, 443)[parts.scheme == "https"]


def _variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ShapingError("give the name of an environment variable, and not the key itself.")
    return name


def _address(url: str) -> str:
    parts = urllib.parse.urlsplit(url.strip())
    if "@" in url or parts.query:
        raise ShapingError(
            "the address is saved with the run, so it can hold no password and no query. Put the "
            "key in an environment variable, such as OPENAI_API_KEY, and name that in "
            "server.key_variable."
        )
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ShapingError("write the whole address, as in http://127.0.0.1:8000/v1")
    return parts.geturl()


VariableName = Annotated[str, AfterValidator(_variable)]


@dataclasses.dataclass(frozen=True)
class Server:
    """A chat model behind an OpenAI-compatible server. Its key is never a setting.

    Attributes:
        concurrency: The most requests under way at once.
        timeout: Seconds to wait for one reply.
        retries: How often the client repeats a request that timed out or met a 429 or a 5xx.
        outage: Seconds without a usable reply, after which the run is saved and stopped.
        max_requests: The most that a run sends, retries included.
        reasoning: Whether the model is asked to reason before its verdict.
        max_tokens: Of a reply. By default 8 for a bare verdict, and otherwise 4,096.
        temperature: By default 0 for a bare verdict, the server's own for a reasoned one, and
            0.7 for code.
        body: Further fields of each request. A value of None removes a default field.
        key_variable: The environment variable that holds this server's key. Without it, only
            OpenAI's own host, or that of ``OPENAI_BASE_URL``, gets a key.
    """

    url: Annotated[str, AfterValidator(_address), Mark.MAY_CHANGE_ON_RESUME] = dataclasses.field(
        metadata={"help": "the server's address, such as http://127.0.0.1:8000/v1"}
    )
    model: Annotated[str, StringConstraints(min_length=1)] = dataclasses.field(
        metadata={"help": "the model's name on that server"}
    )
    concurrency: Annotated[Size, Field(le=512), Mark.MAY_CHANGE_ON_RESUME] = 8
    timeout: Annotated[Positive, Mark.MAY_CHANGE_ON_RESUME] = 60.0
    retries: Annotated[Natural, Field(le=20), Mark.MAY_CHANGE_ON_RESUME] = 2
    outage: Annotated[NonNegative, Mark.MAY_CHANGE_ON_RESUME] = 120.0
    max_requests: Annotated[Size, Mark.MAY_CHANGE_ON_RESUME] = 100_000
    reasoning: bool = False
    max_tokens: Size | None = None
    temperature: NonNegative | None = None
    body: dict[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    key_variable: Annotated[VariableName | None, Mark.MAY_CHANGE_ON_RESUME] = None
