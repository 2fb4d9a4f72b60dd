"""One Chromium and one `itx serve` for all of these tests, and a fresh project for each."""

import itertools

import httpx
import pytest

from tests.support.model_server import ModelServer
from tests.support.served import Served
from tests.support.web_server import Reply, WebServer
from tests.support.world import ADMIN_TOKEN, eventually

_project_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def reachable_server():
    with WebServer() as server:
        server.route("/*", Reply(body="ok"))
        yield server


@pytest.fixture
def site(reachable_server):
    """The one host that scripts may reach. It answers everything."""
    reachable_server.requests.clear()
    return reachable_server


@pytest.fixture(scope="session")
def served(tmp_path_factory, reachable_server):
    with ModelServer() as model:
        env = {**model.env_for("openai", "gpt-5"), "ITX_EGRESS_ALLOW": reachable_server.host}
        with Served(tmp_path_factory.mktemp("console"), **env) as served:
            served.model = model
            yield served


class Project:
    """A project as its operator reaches it over HTTP, and the addresses of its pages."""

    def __init__(self, served, client):
        self.id, self.model, self.url = f"team{next(_project_numbers)}", served.model, served.url
        self._client = client
        client.post("/v1/projects", json={"id": self.id}).raise_for_status()

    def ok(self, method, path, body=None):
        response = self._client.request(method, f"/v1/projects/{self.id}{path}", json=body)
        assert response.is_success, response.text
        return response.json()

    def send(self, agent, text, *replies, until="idle"):
        self.model.say(*replies)
        policy = "after-current-request" if replies else "dont-trigger-request"
        self.ok("POST", f"/agents/{agent}/messages", {"text": text, "policy": policy})
        eventually(lambda: self.ok("GET", f"/agents/{agent}")["status"] == until)

    def run(self, code, **fields):
        return self.ok("POST", "/executions?wait=25", {"code": code, **fields})

    def hold(self, path):
        self.ok("PUT", "/approval-rules", {"rules": [{"path": path}]})

    def address(self, path):
        return f"{self.url}/#/{self.id}/{path}"


@pytest.fixture
def project(served):
    headers = {"authorization": f"Bearer {ADMIN_TOKEN}"}
    with httpx.Client(base_url=served.url, headers=headers, timeout=60, trust_env=False) as client:
        yield Project(served, client)


@pytest.fixture
def visit(project, open_page):
    """Sign in by link, and go to a page of the project."""

    def visit(path=None, token=ADMIN_TOKEN, **options):
        page = open_page(**options)
        page.goto(f"{project.url}/#token={token}")
        page.get_by_role("navigation").wait_for()
        if path:
            page.goto(project.address(path))
        return page

    return visit
