"""A scripted OpenAI-compatible server on loopback. Its replies are no model's."""

import http.server
import json
import math
import re
import threading
from typing import NamedTuple


class Refusal(NamedTuple):
    """A 400, and the field that it blames."""

    message: str
    param: str | None = None


def completion(text, chances=None, finish="stop"):
    """A reply. ``chances`` holds the probabilities of the tokens in the place of its last word."""
    logprobs = None
    if chances:
        tops = [{"token": token, "logprob": math.log(p)} for token, p in chances.items()]
        *words, last = re.findall(r"\s*\S+", text)
        content = [{"token": word, "logprob": -0.1, "top_logprobs": []} for word in words]
        content.append({"token": last, "logprob": math.log(chances[last]), "top_logprobs": tops})
        logprobs = {"content": content}
    choice = {"message": {"content": text}, "finish_reason": finish, "logprobs": logprobs}
    usage = {"prompt_tokens": 10, "completion_tokens": 1}
    return {"choices": [choice], "model": "scripted-1", "usage": usage}


def texts_in(prompt):
    """Return what a question quotes."""
    return [json.loads(text) for text in re.findall(r'^[\w ,]+: (".*")$', prompt, re.MULTILINE)]


def is_greeting(prompt):
    return ": Open the door.\n" in prompt


def approval(prompt):
    return "9" if "one digit" in prompt else "A" if "Report A" in prompt else "yes"


class ChatServer(http.server.ThreadingHTTPServer):
    """Answers with ``script(prompt)``: a text, a completion, a status, a ``Refusal``, bytes, or
    None to hang.

    A judge's own opening question gets ``greeting``, if that is set.
    """

    request_queue_size = 64

    def __init__(self, script=lambda prompt: "no", greeting=approval):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.greeting = script, greeting
        self.requests, self.keys, self.ended = [], set(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def settings(self, **more):
        return {"url": self.url, "model": "scripted:latest", "retries": 0} | more

    def arguments(self, prefix="shaping.", **more):
        return [f"{prefix}server.{key}={value}" for key, value in self.settings(**more).items()]

    @property
    def asked(self):
        prompts = (request["messages"][-1]["content"] for request in self.requests)
        return [text for prompt in prompts if not is_greeting(prompt) for text in texts_in(prompt)]

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a client that gave up


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        server, request = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        server.requests.append(request)
        server.keys.add(key := self.headers["Authorization"])
        prompt = request["messages"][-1]["content"]
        script = server.greeting if server.greeting and is_greeting(prompt) else server.script
        answer = script(prompt) if callable(script) else script
        if answer is None:
            server.ended.wait(60)
            return
        status = answer if isinstance(answer, int) else 200
        if status != 200:
            answer = {"error": {"message": f"Refused, with {key}"}}  # as some servers do
        if isinstance(answer, Refusal):
            status, answer = 400, {"error": answer._asdict()}
        answer = completion(answer) if isinstance(answer, str) else answer
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
