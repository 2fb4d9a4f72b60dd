"""Who may decide an approval over the API, which the CLI and the console use too."""

import pytest

from tests.support.model_server import script
from tests.support.world import ADMIN_TOKEN

ROLES = {"author": "member", "reviewer": "member", "lead": "admin", "auditor": "viewer"}


@pytest.fixture
def tokens(local_world):
    made = {id: local_world.person(id, role, slack=f"U{id.upper()}") for id, role in ROLES.items()}
    return made | {"plain": ADMIN_TOKEN}


def hold(world, token, **rule):
    """Gives the execution of a script that its rule holds."""
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.delete", **rule}]})
    started = world.ok(
        "POST", "/executions", {"code": "await ctx.state.delete('a')", "agent": "own"}, token=token
    )
    world.settle()
    return world.execution(started["executionId"])


def approve(world, token):
    (held,) = world.approvals()
    body = {"decision": "approve"}
    return world.http("POST", f"/approvals/{held['approvalId']}", body, token=token)


def who_may(world, tokens, act):
    listed = {id: world.ok("GET", "/approvals", token=each) for id, each in tokens.items()}
    return [id for id, page in listed.items() if any(act in a["youMay"] for a in page["approvals"])]


@pytest.mark.parametrize(
    ("rule", "approvers"),
    [
        ({}, ["lead", "plain"]),
        ({"approvers": ["reviewer", "auditor"]}, ["reviewer", "plain"]),
        ({"approvers": ["UREVIEWER", "slack:UAUTHOR"]}, ["author", "reviewer", "plain"]),
        ({"approvers": ["UAUTHOR", "reviewer"], "selfApproval": False}, ["reviewer", "plain"]),
    ],
)
def test_a_rules_approvers_hold_for_one_call_and_for_a_batch(local_world, tokens, rule, approvers):
    world = local_world
    batch = {
        "decision": "approve",
        "executionId": hold(world, tokens["author"], **rule)["executionId"],
    }

    assert who_may(world, tokens, "approve") == approvers
    for id in tokens.keys() - approvers:
        assert approve(world, tokens[id]).status in (403, 404)
        assert world.http("POST", "/approvals", batch, token=tokens[id]).status in (403, 404)
    decided = approve(world, tokens[approvers[0]]).json
    assert (decided["status"], decided["askerNames"]) == ("approved", ["Author"])
    assert decided["names"][decided["decidedBy"]] == approvers[0].title()


def test_whoever_asked_may_deny_and_any_operator_may_stop(local_world, tokens):
    hold(local_world, tokens["author"], approvers=["reviewer"])
    assert who_may(local_world, tokens, "deny") == ["author", "reviewer", "plain"]
    assert who_may(local_world, tokens, "stop") == ["author", "reviewer", "lead", "plain"]


@pytest.mark.parametrize(
    "rule",
    [{}, {"approvers": ["ULEAD", "auditor"]}, {"approvers": ["lead", "author"], "quorum": 2}],
)
def test_a_call_fails_at_once_if_too_few_remain_to_approve_it(local_world, tokens, rule):
    error = hold(local_world, tokens["lead"], selfApproval=False, **rule)["error"]
    assert (error["code"], local_world.approvals()) == ("DENIED", [])
    assert "selfApproval" in error["message"]


def test_a_token_with_no_person_is_barred_from_approving_its_own_script(local_world, tokens):
    hold(local_world, ADMIN_TOKEN, selfApproval=False)
    assert local_world.approvals()[0]["approverNames"] == ["Lead"]
    assert who_may(local_world, tokens, "approve") == ["lead"]


def test_a_sub_agents_call_is_its_own_askers_whoever_has_spoken_since(local_world, tokens):
    world, rule = local_world, {"path": "state.delete", "selfApproval": False}
    world.ok("PUT", "/approval-rules", {"rules": [rule]})
    scripts = {
        "Have it tidied.": 'await ctx.agents.create("kid").sendMessage({ message: "Wait." })',
        "Wait.": "await new Promise((go) => setTimeout(go, 3_600_000)); return 'rested'",
        "result: rested": "await ctx.state.delete('a')",
    }

    def respond(request):
        due = next((words for words in scripts if words in request.last), None)
        return script(scripts.pop(due)) if due else "Fine."

    world.model.respond = respond
    world.send("a", "Have it tidied.")
    world.settle()
    world.send("a", "Thanks.", person="lead")
    world.settle()
    world.advance(3600)

    assert world.approvals()[0]["askedBy"] == ["admin"]
    assert who_may(world, tokens, "approve") == ["lead"]


def test_a_check_of_the_rules_finds_an_approver_who_is_nobody(local_world, tokens):
    rules = [{"path": "fetch", "approvers": ["reviewer", "reveiwer"]}]
    (found,) = local_world.ok("POST", "/approval-rules/check", {"rules": rules})["findings"]
    assert found["problem"] == "there is no person reveiwer."
