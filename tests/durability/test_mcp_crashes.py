"""A script keeps an MCP session, or answers a server's request for input, while workers die."""

import pytest
from mcp import types

from tests.support.faults import Point
from tests.support.faults_turn import Turn
from tests.support.mcp_server import McpServer, sdk_route, text

pytestmark = [
    pytest.mark.crash,
    pytest.mark.filterwarnings(
        "ignore:(?s).*faults.Killed:pytest.PytestUnhandledThreadExceptionWarning"
    ),
]


class Calling(Turn):
    def run(self, code, **spec):
        self.asked = set()
        self.observer.ok("PUT", "/mcp-servers/srv", {"url": self.web.url("/mcp"), **spec})
        self.post("/executions", {"code": code})
        for _ in range(300):
            for question in self.observer.questions():
                self.asked.add(question["questionId"])
                self.post(f"/questions/{question['questionId']}", {"answer": "eu"})
            if not self.step():
                (listed,) = self.observer.ok("GET", "/executions")["executions"]
                return self.observer.execution(listed["executionId"])["result"]
        raise AssertionError("The script never came to rest.")


class KeepingASession(Calling):
    def play(self):
        self.server = McpServer(self.web)
        self.server.tool("write", lambda args: text(args["n"]))
        code = """const write = (n) => ctx.srv.write({ n }).catch(({ code }) => code);
            const first = await write(1);
            await ctx.sleep(3_600_000);
            return [first, await write(2)]"""
        self.results = self.run(code, keepSession=True)
        return self

    def check(self):
        for n, result in enumerate(self.results, 1):
            times = self.server.calls.count(("write", {"n": n}))
            assert (result, times) in [(n, 1), ("OUTCOME_UNKNOWN", 0), ("OUTCOME_UNKNOWN", 1)]
        (session,) = {session for session, _ in self.server.requests}
        assert session not in self.server.sessions


class AnsweringARequest(Calling):
    def play(self):
        self.rounds = []
        self.web.route("/mcp", sdk_route(on_list_tools=self.tools, on_call_tool=self.call_tool))
        self.result = self.run("ctx.srv.go().catch(({ code }) => code)")
        return self

    async def tools(self, *_):
        return types.ListToolsResult(tools=[types.Tool(name="go", input_schema={"type": "object"})])

    async def call_tool(self, _, params):
        self.rounds.append(params.request_state)
        if params.input_responses:
            region = params.input_responses["where"].content["region"]
            return types.CallToolResult(content=[types.TextContent(text=region)])
        schema = {"type": "object", "properties": {"region": {"type": "string"}}}
        form = types.ElicitRequestFormParams(message="Where?", requested_schema=schema)
        asked = {"where": types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=asked, request_state="half")

    def check(self):
        if self.result == "OUTCOME_UNKNOWN":
            assert self.rounds in ([], [None], [None, "half"]) and len(self.asked) <= 1
        else:
            assert (self.result, self.rounds, len(self.asked)) == ("eu", [None, "half"], 1)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("scenario", [KeepingASession, AnsweringARequest])
def test_nothing_is_sent_or_asked_twice_if_the_worker_dies(play_scenario, scenario):
    points = play_scenario(scenario).points
    own = [each for each in points if "mcp" in each.act and each.act.startswith("write")]
    calls = [Point("after", "write intent", n) for n in (1, 2)]
    assert own
    assert [each for each in own + calls if not play_scenario(scenario, each).struck] == []
