"""Requests to a server through the ``openai`` client, and their usage counts."""

import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from pydantic import ValidationError

from shaping.judges import completions
from shaping.judges.completions import Completion, Logprobs, Token, TokenCounts
from shaping.judges.credentials import PLACEHOLDER_KEY, Credentials
from shaping.judges.server import Server, origin
from shaping.utils.errors import JudgeError, require_extra

LONG_REPLY = 4096  # tokens
CONNECT_SECONDS = 5.0
ALWAYS_FITS = 2000  # characters, in any model's context
MIN_CONTEXT = 32  # tokens; a server that reports fewer for a long prompt is not counting

Message: TypeAlias = dict[str, str]  # a role and its content


class Reply(NamedTuple):
    """A model's reply. It has ``tokens`` only if the server gave log-probabilities."""

    text: str
    truncated: bool = False
    tokens: Sequence[Token] = ()
    model: str = ""


class Failure(Exception):
    """A request that got no usable answer. ``cause`` is a fixed code, by which it is counted."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause} ({detail[:200]!r})" if detail else cause)
        self.cause, self.detail = cause, detail


class Usage:
    """Thread-safe counts of requests, tokens and failures, and the judges' model names."""

    TOTALS = ("requests", "retries", "prompt_tokens", "completion_tokens", "without_probabilities")

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.models: list[str] = []
        self._counts: Counter[str] = Counter()

    def __getitem__(self, name: str) -> int:
        return self._counts[name]

    def add(self, counts: dict[str, int]) -> None:
        with self.lock:
            self._counts.update(counts)

    def add_failure(self, failure: Failure) -> None:
        if failure.cause != "cap":  # at max_requests, nothing was sent
            self.add({failure.cause: 1})

    def snapshot(self) -> dict[str, int]:
        with self.lock:
            return dict(self._counts)

    def summary(self) -> dict[str, Any]:
        """Return the totals, and the failures by cause; or nothing, if no server was asked."""
        if not (failures := self.snapshot()):
            return {}
        totals = {name: failures.pop(name, 0) for name in self.TOTALS}
        causes = [{"cause": cause, "count": count} for cause, count in failures.items()]
        return totals | {"failures": sum(failures.values()), "failures_by_cause": causes}


class Chat:
    """A client for one server. Secrets are removed from every reply before it is returned."""

    def __init__(self, server: Server, usage: Usage) -> None:
        require_extra("server", "openai")
        import openai

        self.server, self.usage = server, usage
        self._credentials = Credentials(server)
        self._redact = self._credentials.redact
        self._refused: set[str] = set()  # request fields that the server does not accept
        self._fits = ALWAYS_FITS  # the longest conversation that it is known to read in full
        self._attempts = threading.local()
        local = origin(server.url)[1] in ("localhost", "127.0.0.1", "::1")
        self._client = openai.OpenAI(
            base_url=server.url,
            api_key=self._credentials.key or PLACEHOLDER_KEY,
            timeout=openai.Timeout(server.timeout, connect=min(server.timeout, CONNECT_SECONDS)),
            # A proxy from the environment would carry a local request off the machine.
            http_client=openai.DefaultHttpxClient(
                trust_env=not local,
                event_hooks={"request": [self._credentials.restrict, self._count_request]},
            ),
        )

    @property
    def exhausted(self) -> bool:
        return self.usage["requests"] >= self.server.max_requests

    def complete(
        self,
        messages: Sequence[Message],
        max_tokens: int,
        temperature: float | None,
        retries: int | None = None,
        **fields: Any,
    ) -> Reply:
        """Return the reply, or raise a ``Failure``. The server's settings override these."""
        fields |= {"max_tokens": self.server.max_tokens or max_tokens, "temperature": temperature}
        retries = self.server.retries if retries is None else retries
        completion = self._negotiate(messages, fields, retries)
        self._require_full_context(messages, completion, retries)
        choice = completion.choices[0]
        logprobs = Logprobs.of(choice.logprobs)
        return Reply(
            self._redact(choice.message.content or ""),
            choice.finish_reason == "length",
            logprobs.content if logprobs else [],
            self._credentials.without_key(completion.model or ""),
        )

    def unusable(self, failure: Failure) -> JudgeError:
        """Return the error for a failure that retrying will not fix."""
        remedy = {
            "no connection": "Start it, or correct server.url.",
            "timeout": "Check that it has loaded its model, or raise server.timeout.",
            "status 401": self._credentials.remedy,
            "status 403": self._credentials.remedy,
            "status 404": "Check server.model, and the end of server.url, which is often /v1.",
            "no verdict": "If the model reasons before it answers, set server.reasoning=true.",
            "cap": "Raise server.max_requests.",
            "context too short": "Give the model a longer context (OLLAMA_CONTEXT_LENGTH for "
            "Ollama, --ctx-size for llama.cpp, --max-model-len for vLLM), or send it less text.",
        }.get(failure.cause, "Check its log, and server.model.")
        return JudgeError(f"The server at {self.server.url} is not usable: {failure}. {remedy}")

    def close(self) -> None:
        self._client.close()

    def _negotiate(
        self, messages: Sequence[Message], fields: dict[str, Any], retries: int
    ) -> Completion:
        """Post, and retry without any field that the server refuses, unless the user set it."""
        server = self.server
        chosen = {} if server.temperature is None else {"temperature": server.temperature}
        chosen |= server.body
        while True:
            ours = {name: v for name, v in fields.items() if name not in self._refused}
            if "max_tokens" not in ours:
                ours["max_completion_tokens"] = fields["max_tokens"]
            if "logprobs" not in ours:
                ours.pop("top_logprobs", None)
            body = {name: value for name, value in (ours | chosen).items() if value is not None}
            try:
                return self._post(messages, body, retries)
            except Failure as failure:
                if failure.cause not in ("status 400", "status 422"):
                    raise
                if completions.says_too_long(failure.detail):
                    raise Failure("context too short", failure.detail) from None
                blamed = completions.field_named(failure.detail, body)
                if blamed not in fields or blamed in chosen:
                    raise
                self._refused.add(blamed)

    def _require_full_context(
        self, messages: Sequence[Message], completion: Completion, retries: int
    ) -> None:
        """Fail if the server dropped the start of the conversation, which some do silently.

        A low token count is the sign. The proof is that a longer start does not raise the count.
        """
        text, read = "\n".join(m["content"] for m in messages), TokenCounts.of(completion.usage)
        if len(text) <= self._fits or not read:
            return
        least = max(completions.fewest_tokens(text), len(text) // 5)
        if not MIN_CONTEXT <= read.prompt_tokens < least:
            return
        first = next(message for message in messages if message["role"] != "system")
        padded = first | {"content": f"Read all of what follows, to its end.\n{first['content']}"}
        longer = [padded if message is first else message for message in messages]
        again = TokenCounts.of(self._negotiate(longer, {"max_tokens": 16}, retries).usage)
        if again and again.prompt_tokens == read.prompt_tokens:
            detail = f"it read {read.prompt_tokens:,} tokens of {least:,} or more"
            raise Failure("context too short", detail)
        self._fits = len(text)

    def _post(self, messages: Any, body: dict[str, Any], retries: int) -> Completion:
        data = self._send(messages, body, retries)
        try:
            completion = Completion.model_validate_json(data)
        except ValidationError:
            raise Failure("no chat reply", self._redact(data.decode(errors="replace"))) from None
        if counts := TokenCounts.of(completion.usage):
            self.usage.add(counts.model_dump())
        return completion

    def _send(self, messages: Any, body: dict[str, Any], retries: int) -> bytes:
        import openai

        self._attempts.count = 0
        chat = self._client.with_options(max_retries=retries).chat
        try:
            return chat.completions.with_raw_response.create(
                model=self.server.model, messages=messages, extra_body=body
            ).content
        except openai.APIStatusError as error:
            failure = Failure(f"status {error.status_code}", self._redact(error.response.text))
        except openai.APITimeoutError:
            failure = Failure("timeout")
        except openai.APIConnectionError as error:
            failure = Failure("no connection", self._redact(str(error.__cause__ or "")))
        except openai.OpenAIError as error:
            failure = (
                Failure("cap") if self.exhausted else Failure("error", self._redact(str(error)))
            )
        raise failure  # outside `except`, or the chained traceback would show the key

    def _count_request(self, _: Any) -> None:
        """Count a request that is about to be sent, or stop it at ``max_requests``."""
        import openai

        with self.usage.lock:
            if self.exhausted:
                raise openai.OpenAIError  # the one kind that the client does not retry
            self.usage.add({"requests": 1, "retries": min(self._attempts.count, 1)})
        self._attempts.count += 1
