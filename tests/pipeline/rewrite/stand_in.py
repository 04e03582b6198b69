"""An OpenAI-compatible server on loopback, whose answers a test decides."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import Any, NamedTuple

MARK = "Well, "


class Seen(NamedTuple):
    path: str
    authorization: str | None
    body: dict[str, Any]
    headers: str

    @property
    def text(self) -> str:
        return json.loads(self.body["messages"][-1]["content"])["text"]

    @property
    def is_probe(self) -> bool:
        return self.text == "get_weather"


class Answer(NamedTuple):
    """A body that is not text is sent in chunks."""

    status: int
    body: str | Iterable[bytes] = ""
    headers: tuple[tuple[str, str], ...] = ()


def completion(text: str | None, finish_reason: str = "stop") -> Answer:
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return Answer(200, json.dumps({"choices": [choice]}))


def faithful(seen: Seen) -> Answer:
    """A rewrite that passes the checks, and that a test can find in a row."""
    return completion(f"{seen.text}_info" if " " not in seen.text else MARK + seen.text)


def skip_waits(monkeypatch) -> list[float]:
    """The seconds of each back-off, none of which is waited for."""
    asked: list[float] = []
    clock = SimpleNamespace(**vars(time) | {"sleep": asked.append})
    monkeypatch.setattr("openai._base_client.time", clock)
    return asked


class StandIn(ThreadingHTTPServer):
    """`answer` may return None, to hang up."""

    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer: Callable[[Seen], Answer | None] = faithful
        self.seen: list[Seen] = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def script(self, *answers: Answer | None) -> None:
        """Give these answers in turn, and the last from then on."""
        left = list(answers)
        self.answer = lambda seen: left.pop(0) if len(left) > 1 else left[0]

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A build that fails hangs up on its other requests, perhaps in the middle of one."""
        if not isinstance(sys.exception(), ConnectionError | json.JSONDecodeError):
            super().handle_error(request, client_address)

    def stop(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self._respond({})

    def do_POST(self) -> None:
        self._respond(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _respond(self, body: dict[str, Any]) -> None:
        self.close_connection = True
        seen = Seen(self.path, self.headers["Authorization"], body, str(self.headers))
        self.server.seen.append(seen)
        if (answer := self.server.answer(seen)) is None:
            return
        chunks = [answer.body.encode()] if isinstance(answer.body, str) else answer.body
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for header in (*answer.headers, ("Transfer-Encoding", "chunked")):
                self.send_header(*header)
            self.send_header("Connection", "close")
            self.end_headers()
            for chunk in filter(None, chunks):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments: Any) -> None:
        """Silent, as tests read the product's standard error."""
