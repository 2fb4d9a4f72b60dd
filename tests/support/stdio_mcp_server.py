"""A small MCP server on stdio, as they were before 2026. Run it as a program."""

import json
import os
import sys

tools = {"read": True, "write": False, "ask": False, "grow": False, "exit": False}
written, asking = [], []


def send(**fields):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **fields}) + "\n")
    sys.stdout.flush()


def give(request_id, value):
    send(id=request_id, result={"content": [{"type": "text", "text": json.dumps(value)}]})


def call(request_id, name, arguments):
    if name == "ask":
        asking.append(request_id)
        schema = {"type": "object", "properties": {"sure": {"type": "boolean"}}}
        params = {"message": "Really?", "requestedSchema": schema}
        return send(id="asked", method="elicitation/create", params=params)
    if name == "exit":
        sys.exit()
    if name == "grow":
        tools["grown"] = True
    if name == "write":
        written.append(arguments)
    return give(request_id, os.environ.get(arguments["env"]) if "env" in arguments else written)


def answer(message):
    match message:
        case {"method": "initialize", "id": id}:
            about = {"capabilities": {}, "serverInfo": {"name": "small", "version": "1"}}
            send(id=id, result={"protocolVersion": "2025-06-18", **about})
        case {"method": "tools/list", "id": id}:
            listed = [
                {"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": reads}}
                for name, reads in tools.items()
            ]
            send(id=id, result={"tools": listed})
        case {"method": "tools/call", "id": id, "params": params}:
            call(id, params["name"], params["arguments"])
        case {"method": "resources/read", "id": id, "params": params}:
            send(id=id, result={"contents": [{"uri": params["uri"], "text": "A note."}]})
        case {"id": "asked", "result": response}:
            give(asking.pop(), response)
        case {"method": _, "id": id}:
            send(id=id, error={"code": -32601, "message": "No such method"})


if __name__ == "__main__":
    for line in sys.stdin:
        answer(json.loads(line))
