"""The parts of a chat server's replies and errors that we read."""

import contextlib
import json
import re
from collections.abc import Container
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, OnErrorOmit, ValidationError

_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|maximum model length|prompt is too long", re.IGNORECASE
)


class Alternative(BaseModel):
    token: str
    logprob: Annotated[float, Field(le=1e-3)]


class Token(Alternative):
    top_logprobs: list[OnErrorOmit[Alternative]]


class _Optional(BaseModel):
    """A part of a reply that servers leave out, or fill with nulls."""

    @classmethod
    def of(cls, data: Any) -> Self | None:
        try:
            return cls.model_validate(data)
        except ValidationError:
            return None


class TokenCounts(_Optional):
    prompt_tokens: int
    completion_tokens: int


class Logprobs(_Optional):
    content: list[Token]


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: Any = None
    logprobs: Any = None


class Completion(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1)]
    model: str | None = None
    usage: Any = None


def says_too_long(refusal: str) -> bool:
    return bool(_TOO_LONG.search(refusal))


def field_named(refusal: str, fields: Container[str]) -> str | None:
    """Return which of a request's ``fields`` the server's error blames, or else names first."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        refusal = str(json.loads(refusal)["error"]["param"] or refusal)
    words = re.findall(r"\w+", refusal)
    return next((word for word in words if word in fields), None)


def fewest_tokens(text: str) -> int:
    """A lower bound: tokenizers do not join words, groups of digits or runs of punctuation."""
    return len(re.findall(r"[^\W\d_]{1,12}|\d{1,3}|[^\w\s]+(?![^\W\d_])", text))
