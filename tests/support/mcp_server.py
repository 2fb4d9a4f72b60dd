"""A scripted MCP server, of the kind that keeps sessions, on a loopback WebServer.

server = McpServer(web)
server.tool("get-sum", lambda args: text(args["a"] + args["b"]), read_only=True)
"""

import itertools
import json
import queue

import anyio
import httpx2
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from tests.support.web_server import Reply


def text(*texts, **fields):
    return {"content": [{"type": "text", "text": str(each)} for each in texts], **fields}


def sdk_route(**handlers):
    """A WebServer route that the SDK's own server answers, in the protocol's latest version."""

    async def answer(request):
        manager = StreamableHTTPSessionManager(Server("sdk", **handlers), stateless=True)
        http = httpx2.AsyncClient(transport=httpx2.ASGITransport(manager.handle_request))
        async with manager.run(), http:
            got = await http.post("http://sdk/", headers=request.headers, content=request.body)
        return Reply(got.status_code, got.content, dict(got.headers))

    return lambda request: anyio.run(answer, request)


class Elicit:
    """A tool's answer that asks for input on the open call, and gives back the response."""

    def __init__(self, params):
        self.params = params


class McpServer:
    def __init__(self, web, path="/mcp"):
        self.url = web.url(path)
        self.page_size = 100
        self.protocol_version, self.session_prefix = "2025-06-18", "session-"
        self.streams = False
        """Answer in server-sent events, and not in plain JSON."""
        self.guard = lambda request: None
        """May give a Reply that refuses a request."""
        self.repeats_cursor = False
        self.resources = {}
        self.sessions, self.unknown_session = set(), 400
        self.requests = []
        """The session and the id of each call."""
        self.responses = queue.SimpleQueue()
        """What the client has answered to the server's own requests."""
        self.calls, self.methods = [], []
        self._tools, self._ids = {}, itertools.count()
        web.route(path, self._answer)

    def tool(self, name, answer, read_only=False, **fields):
        """`answer` is a result or a Reply, or a function from the arguments to either."""
        listing = {"name": name, "inputSchema": {"type": "object"}, **fields}
        self._tools[name] = listing | {"annotations": {"readOnlyHint": read_only}}, answer

    def _answer(self, request):
        if refusal := self.guard(request):
            return refusal
        session = request.headers.get("mcp-session-id")
        if request.method == "DELETE":
            self.sessions.discard(session)
            return Reply(200)
        if request.method != "POST":
            return Reply(405)
        message = request.json()
        method, params = message.get("method"), message.get("params") or {}
        self.methods.append(method)
        if method == "initialize":
            self.sessions.add(session := f"{self.session_prefix}{next(self._ids)}")
        elif session not in self.sessions:
            return Reply(self.unknown_session, "No session.")
        if method is None:
            self.responses.put(message["result"])
        if method is None or "id" not in message:
            return Reply(202)
        if method == "tools/call":
            self.requests.append((session, message["id"]))
        result = self._result(method, params)
        if isinstance(result, Elicit):
            stream = self._eliciting(result, message["id"])
            return Reply(body=stream, headers={"content-type": "text/event-stream"})
        if isinstance(result, Reply):
            return result
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        kind = "text/event-stream" if self.streams else "application/json"
        events = iter([b": working\n\n", f"event: message\ndata: {body}\n\n".encode()])
        headers = {"content-type": kind, "mcp-session-id": session}
        return Reply(body=events if self.streams else body, headers=headers)

    def _eliciting(self, asked, request_id):
        def event(**fields):
            return f"data: {json.dumps({'jsonrpc': '2.0', **fields})}\n\n".encode()

        yield event(id=0, method="elicitation/create", params=asked.params)
        yield event(id=request_id, result=text(json.dumps(self.responses.get(timeout=30))))

    def _page(self, field, items, params):
        start = int(params.get("cursor") or 0)
        end = start + self.page_size
        last = {"nextCursor": params.get("cursor")} if self.repeats_cursor else {}
        return {field: items[start:end]} | ({"nextCursor": str(end)} if items[end:] else last)

    def _result(self, method, params):
        if method == "initialize":
            info = {"name": "scripted", "version": "1"}
            return {
                "protocolVersion": self.protocol_version,
                "capabilities": {},
                "serverInfo": info,
            }
        if method == "tools/list":
            return self._page("tools", [listing for listing, _ in self._tools.values()], params)
        if method == "resources/list":
            listed = [{"uri": uri, "name": uri} for uri in self.resources]
            return self._page("resources", listed, params)
        if method == "resources/read" and params["uri"] in self.resources:
            return {"contents": [{"uri": params["uri"], **self.resources[params["uri"]]}]}
        if method == "ping":
            return {}
        if method != "tools/call":
            error = {"code": -32002 if method == "resources/read" else -32601, "message": "None"}
            return Reply(json={"jsonrpc": "2.0", "id": None, "error": error})
        self.calls.append((params["name"], params["arguments"]))
        answer = self._tools[params["name"]][1]
        return answer(params["arguments"]) if callable(answer) else answer
