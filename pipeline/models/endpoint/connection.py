"""The HTTP client under the `openai` library, with the limits that the library lacks."""

import re
import time
from contextlib import closing
from typing import Any

import httpx2

from perturb.pipeline.models.endpoint.replies import Rejection, read_answer

_RATE_LIMIT = re.compile(r'rate_limit|"code": "?429')
_LASTING = re.compile(r'invalid_request|context_length|"code": "?4(?!08|09|29)\d\d\b')


class OversizedReply(Exception):
    pass


class Connection(httpx2.Client):
    """Follows no redirect, which would take the corpus to a host that the user did not name.

    A response's extensions hold its `answer`, as `read_answer` gives it.
    """

    def __init__(self, headers: dict[str, str], timeout: float, most_megabytes: int) -> None:
        headers = {"Content-Type": "application/json", **headers}
        super().__init__(headers=headers, timeout=timeout, limits=httpx2.Limits())
        self._seconds, self._most_bytes = timeout, most_megabytes << 20

    def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        # The library's headers stay behind: it fills them from variables meant for OpenAI alone.
        bare = self.build_request(request.method, request.url, content=request.content)
        deadline, body = time.monotonic() + self._seconds, bytearray()
        with closing(super().send(bare, stream=True)) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline:  # some gateways send blanks to hold a line open
                    raise httpx2.ReadTimeout("")
                if len(body) > self._most_bytes:
                    raise OversizedReply
        headers = response.headers
        headers.pop("Content-Encoding", None)  # the body is decoded already
        status = response.status_code
        answer = read_answer(status, body.decode(errors="replace"))
        if isinstance(answer, Rejection):
            is_servers_fault = answer.cause == "server_error"
            if status == 200 and is_servers_fault and not _LASTING.search(answer.body):
                status = 429 if _RATE_LIMIT.search(answer.body) else 500  # so that it is retried
            elif status == 500 and not is_servers_fault:
                headers["x-should-retry"] = "false"  # at temperature 0 the same would come again
        return httpx2.Response(
            status,
            headers=headers,
            content=bytes(body),
            request=request,
            extensions={"answer": answer},
        )
