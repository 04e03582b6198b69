from contextlib import ExitStack

import pytest

from perturb.pipeline.models.endpoint.agent import EndpointAgent
from tests.pipeline.rewrite.stand_in import StandIn, completion, skip_waits


@pytest.fixture
def server(monkeypatch):
    for name in ("PERTURB_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    skip_waits(monkeypatch)
    stand_in = StandIn()
    stand_in.script(completion("Sunny."))
    yield stand_in
    stand_in.stop()


@pytest.fixture
def connect(server):
    with ExitStack() as stack:

        def agent(model="tiny", route="", **options):
            made = EndpointAgent(server.url + route, model, **options)
            stack.callback(made.close)
            return made

        yield agent
