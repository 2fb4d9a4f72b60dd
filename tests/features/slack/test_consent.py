"""People's ids, `selfApproval` and own credentials on Slack's cards."""

from tests.features.slack.test_reaching_approvers import ask, direct, hold, words
from tests.support.slack_server import OPERATOR
from tests.support.web_server import Reply


def press(app, slack, card, user):
    """Gives what they were told, if anything."""
    before = len(slack.called("chat.postEphemeral"))
    slack.press(card, "Approve", user)
    app.settle()
    return "".join(each["text"] for each in slack.called("chat.postEphemeral")[before:])


def test_a_person_counts_once_under_all_their_identities(app, slack):
    token = app.person("reviewer", slack="UBOB")
    app.person("lead", "admin", slack=OPERATOR)
    hold(app, approvers=["reviewer", "lead"], quorum=2)
    (card,) = slack.posts(ask(app, slack))
    assert f"*May approve:* <@UBOB>, <@{OPERATOR}>" in words(card)

    path = f"/approvals/{app.approvals()[0]['approvalId']}"
    app.ok("POST", path, {"decision": "approve"}, token=token)
    assert "already" in press(app, slack, card, "UBOB")
    press(app, slack, card, OPERATOR)
    assert card["text"].endswith(f"Approved by `Reviewer` and <@{OPERATOR}>.")


def test_whoever_asked_in_a_dm_is_barred_and_the_approver_sees_only_the_call(app, slack):
    asker, approver = app.person("author", slack="UBOB"), app.person("reviewer", slack="UALICE")
    hold(app, approvers=["author", "reviewer"], selfApproval=False)
    dm = slack.direct("UBOB")
    (card,) = slack.posts(ask(app, slack, channel=dm), dm)
    assert "*May approve:* <@UALICE>. Whoever asked may not." in words(card)
    assert len(direct(slack, "UALICE")) == 1

    (held,) = app.ok("GET", "/approvals", token=approver)["approvals"]
    path, body = f"/approvals/{held['approvalId']}", {"decision": "approve"}
    assert "selfApproval" in press(app, slack, card, "UBOB")
    assert app.http("POST", path, body, token=asker).status == 403
    assert app.ok("POST", path, body, token=approver)["status"] == "approved"


def test_a_viewer_never_approves_even_as_one_of_slacks_operators(app, slack):
    app.person("auditor", "viewer", slack=OPERATOR)
    hold(app)
    assert "viewer" in press(app, slack, slack.posts(ask(app, slack))[0], OPERATOR)


def test_only_its_person_confirms_an_own_credential(app, slack, web):
    web.route("/pulls", Reply(body="ok"))
    app.person("author", slack="UBOB")
    app.ok("PUT", "/secrets/KEY", {"value": "own-value", "hosts": [web.host], "person": "author"})
    options = """{ method: 'POST', headers: { authorization: 'getSecret("KEY")' } }"""
    (card,) = slack.posts(ask(app, slack, code=f"await fetch('{web.url('/pulls')}', {options})"))
    assert "*Must confirm:* <@UBOB>" in words(card) and "everyone in <#C100>" in words(card)
    assert "May approve" not in words(card) and slack.called("conversations.open") == []

    assert "only Author can approve" in press(app, slack, card, OPERATOR)
    press(app, slack, card, "UBOB")
    assert [each.headers["authorization"] for each in web.requests] == ["own-value"]
