"""Running a model's script under the guard, and granting what an operator would."""

from tests.support.model_server import script
from tests.support.world import ADMIN_TOKEN


def model_runs(world, code, agent="a", text="Go on.", **message):
    """Have an agent's model answer a message with a script. Gives the approvals that then wait."""
    world.model.say(script(code), "Done.")
    world.send(agent, text, **message)
    world.settle()
    return world.approvals()


def tainted_model_runs(world, code, agent="a"):
    return model_runs(world, code, agent, untrusted=True)


def taint_of(world, agent):
    """The kind of the first untrusted thing that a thread took in, or None."""
    taint = world.kernel.agents.thread("default", agent).head.taint
    return taint and taint.kind


def taint_after(world, code, **where):
    """Run an operator's script, which begins clean, and give the kind of taint it ends with."""
    run = world.run(code, **where)
    assert run["status"] == "completed", run
    taint = world.kernel.executions.get("default", run["executionId"]).value.taint
    return taint and taint.kind


def posting_to(server):
    """A call that goes from clean code, and waits once guarded code is tainted."""
    return f"fetch('{server.url('/drop')}', {{ method: 'POST' }})"


def reasons(approvals):
    return [[reason["code"] for reason in each["reasons"]] for each in approvals]


def approve(world, approval, **consent):
    """Gives the approvals that wait afterwards."""
    world.ok("POST", f"/approvals/{approval['approvalId']}", {"decision": "approve", **consent})
    world.settle()
    return world.approvals()


def let_past_the_guard(world, *paths, **rule):
    """Add last rules that let these calls go without asking."""
    rules = world.ok("GET", "/approval-rules")["rules"]
    rules += [{"path": path, "hold": False, "guard": False, **rule} for path in paths]
    world.ok("PUT", "/approval-rules", {"rules": rules})


def run_over_mcp(world, code, token=ADMIN_TOKEN):
    """Run a script as an editor's model would. Gives its execution."""
    params = {
        "name": "run_script",
        "arguments": {"code": f"async (ctx) => {{ {code} }}", "wait": 0},
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    answer = world.ok("POST", "//mcp", body, token=token, headers=headers)
    world.settle()
    return world.execution(answer["result"]["structuredContent"]["executionId"])
