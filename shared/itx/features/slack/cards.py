"""What an approval looks like in Slack. Whatever an agent may have written stays inert. Pure."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from itx.approvals.approvals import MAX_REASON_CHARS, Approval
from itx.approvals.consent import Audience, ConsentScope
from itx.features.slack.card_blocks import CHARS_A_BLOCK, code_block, inert, plain, section
from itx.features.slack.markup import escaped
from itx.features.slack.plan_cards import PlanCard, strike_input
from itx.features.slack.records import APPROVAL_ACTION, SLACK, Press, ThreadRoute
from itx.platform.actors import Actor
from itx.platform.clock import epoch_seconds
from itx.platform.jsontext import Json, arguments_text
from itx.platform.texts import clip

_MAX_MESSAGES = 10
_MAX_LINES = 30
"""Slack takes 50 blocks in a message, and 3,000 characters in a block."""
_MAX_NAMES = 50
_REASON = f"{APPROVAL_ACTION}_reason"


@dataclass(frozen=True)
class Choice:
    label: str
    does: Literal["approve", "deny", "stop"]
    with_earlier: bool = False
    with_plan: bool = False
    scope: ConsentScope = "call"
    audience: Audience | None = None

    @property
    def is_lasting(self) -> bool:
        return self.scope == "always" or self.audience is not None


_CHOICES = {
    "approve": Choice("Approve", "approve"),
    "deny": Choice("Deny", "deny"),
    "approve_all": Choice("Approve all", "approve", with_earlier=True),
    "deny_all": Choice("Deny all", "deny", with_earlier=True),
    "approve_plan": Choice("Approve plan", "approve", with_plan=True),
    "stop": Choice("Stop", "stop"),
    "approve_script": Choice("Approve for this script", "approve", scope="script"),
    "approve_thread": Choice("Approve for this thread", "approve", scope="thread"),
    "approve_always": Choice("Always approve", "approve", scope="always"),
    "allow_channel": Choice("Allow this channel", "approve", audience="channel"),
    "allow_everyone": Choice("Allow every agent", "approve", audience="everyone"),
}
_STYLES = {"approve": "primary", "approve_plan": "primary", "deny": "danger"}
_REACH = {
    "script": "and calls like it for the rest of the script",
    "thread": "and calls like it in the thread",
    "always": "and calls like it from now on",
}
_AUDIENCES = {"thread": "the thread", "channel": "the channel", "everyone": "every agent"}


def choice_of(press: Press) -> Choice | None:
    return _CHOICES.get(press.action_id.removeprefix(f"{APPROVAL_ACTION}_"))


def reason_in(press: Press) -> str | None:
    match press.inputs:
        case {"itx_reason": {"itx_approval_reason": {"value": str(reason)}}}:
            return reason.strip()[:MAX_REASON_CHARS] or None
    return None


@dataclass(frozen=True)
class Card:
    approval: Approval
    approvers: Sequence[str]
    """The ids of users and of user groups."""
    origin: ThreadRoute | None
    link: str
    lenders: Sequence[str] = ()
    """The ids of those whose own credential it may use."""
    plan: PlanCard | None = None

    def parts(self, waiting: int) -> list[dict[str, Json]]:
        """The exact call, in as many messages as it needs. The last says all the rest.

        waiting: the number of the script's open approvals in this place, this one included.
        """
        approval, call = self.approval, _call_text(self.approval)
        is_pending = approval.status == "pending"
        starts = range(0, min(len(call), CHARS_A_BLOCK * _MAX_MESSAGES), CHARS_A_BLOCK)
        parts: list[dict[str, Json]] = []
        for number, start in enumerate(starts, 1):
            title = "Approval needed" if is_pending else "Approval"
            title += f" (part {number} of {len(starts)})" if len(starts) > 1 else ""
            blocks = [section(f"*{title}*"), code_block(call[start : start + CHARS_A_BLOCK])]
            parts.append({"text": f"{title}: {_name(approval)}", "blocks": blocks})
        last = parts[-1]
        if (unseen := len(call) - CHARS_A_BLOCK * _MAX_MESSAGES) > 0:
            warning = f"*{unseen:,} more characters are not shown.* <{self.link}|Read all of it>"
            last["blocks"].append(section(f"{warning} first."))
        last["blocks"] += [*self._explanation(), section(self._asker())]
        if is_pending:
            last["blocks"] += [section(self._terms()), *_controls(approval, waiting)]
            last["blocks"] += self._plan_blocks()
            last["text"] += f". {mentions([*self.lenders, *self.approvers])}".rstrip()
        else:
            last["blocks"].append(section(verdict_text(approval)))
            last["blocks"] += [plain(f"Reason: {approval.reason}")] if approval.reason else []
            if self.plan and approval.was_planned:
                last["blocks"] += self.plan.blocks(self.link)
            last["text"] += f". {verdict_text(approval)}"
        return parts

    def _plan_blocks(self) -> list[Json]:
        """They come last, so that a plan which arrives late moves no button under a finger."""
        if self.plan is None:
            return []
        blocks = self.plan.blocks(self.link)
        if self.plan.is_on_offer:
            button = _button(self.approval, "approve_plan", len(self.plan.plan.granted))
            blocks += [strike_input(), {"type": "actions", "elements": [button]}]
        return blocks

    def _explanation(self) -> list[Json]:
        """Each line is a block of its own, so that no text can pass itself off as another line."""
        approval = self.approval
        lines = []
        if approval.host:
            lines.append(
                f"Goes to: {approval.host}{f' ({approval.method})' if approval.method else ''}"
            )
        if approval.credentials or approval.host:
            lines.append(f"Credential: {', '.join(map(str, approval.credentials)) or 'none'}")
        lines += [
            f"{label.capitalize()}: {value}"
            for label, value in approval.pinned.items()
            if _fits_a_line(value)
        ]
        lines += [f"Held because: {reason.text}" for reason in approval.reasons]
        lines = lines[:_MAX_LINES]
        if approval.claim:
            lines.append(f"The agent's claim, which nothing has checked: “{approval.claim}”")
        return [plain(line) for line in lines]

    def _asker(self) -> str:
        approval, origin = self.approval, self.origin
        who = ", ".join(_askers(approval)) or "unknown"
        where = f", through the agent {_code(approval.agent)}" if approval.agent else ""
        if origin and origin.thread_ts:
            is_direct = origin.channel.startswith("D")
            where = ", in a direct message" if is_direct else f", in <#{origin.channel}>"
        return f"*Asked by* {who}{where}. <{self.link}|Open in the console>"

    def _terms(self) -> str:
        approval = self.approval
        who = mentions(self.approvers) or "nobody in Slack, so use the console"
        lines = [*self._lending()]
        if approval.needs_approver:
            barred = "" if approval.self_approval else ". Whoever asked may not."
            lines.append(f"*May approve:* {who}{barred}")
        if approval.quorum > 1 or (approval.lenders and approval.approved_by):
            so_far = ", ".join(_named(approval, each) for each in approval.approved_by) or "nobody"
            needs = f"*Needs {approval.quorum} people.* " if approval.quorum > 1 else ""
            lines.append(f"{needs}Approved so far by {so_far}.")
        return "\n".join([*lines, f"*Until* {_time(approval.expires_at)}"])

    def _lending(self) -> Iterator[str]:
        approval, origin = self.approval, self.origin
        if approval.confirmed_by:
            lender = _named(approval, approval.confirmed_by)
            yield f"*Confirmed by* {lender}, whose credential it uses."
        elif approval.lenders:
            names = (_code(each.person.name) for each in approval.lenders[:5])
            who = mentions(self.lenders) or f"{', '.join(names)}, in the console"
            whose = "Whoever approves lends" if len(approval.lenders) > 1 else "It uses"
            yield f"*Must confirm:* {who}. {whose} their own credential."
            if origin and not origin.channel.startswith("D"):
                yield f"*Who will see the result:* everyone in <#{origin.channel}>"


def discreet_note(approval: Approval) -> str:
    """What a thread that outsiders can read is told. It names neither the call nor a person."""
    if approval.status == "pending":
        return "This needs an approval, which I have asked for privately."
    ending = "expired" if approval.status == "expired" else f"was {approval.status}"
    return f"The request for approval {ending}."


def reminder_text(approvals: Sequence[Approval], approvers: Iterable[str], link: str) -> str:
    until = _time(min(each.expires_at for each in approvals))
    who = mentions(approvers)
    return (
        f"Reminder{f' for {who}' if who else ''}: {_names(approvals)} still waiting for approval, "
        f"until {until}. Decide above, or <{link}|in the console>."
    )


def expiry_text(approvals: Sequence[Approval]) -> str:
    askers = dict.fromkeys(name for each in approvals for name in _askers(each))
    asked = f" Asked by {', '.join(askers)}." if askers else ""
    return (
        f"Expired: nobody decided in time, so {_names(approvals, 'was', 'were')} not made.{asked}"
    )


def verdict_text(approval: Approval) -> str:
    if approval.status == "expired":
        return "Expired before anyone decided."
    if approval.status == "withdrawn":
        by = approval.decided_by
        return f"Withdrawn by {_person(by)}." if by else "Withdrawn: the script no longer needs it."
    agreed = [approval.confirmed_by, *approval.approved_by] if approval.status == "approved" else []
    deciders = dict.fromkeys(filter(None, [*agreed, approval.decided_by]))
    who = " and ".join(_named(approval, each) for each in deciders)
    text = f"{approval.status.capitalize()} by {who or 'unknown'}"
    if (consent := approval.consent) and consent.scope in _REACH:
        text += f", {_REACH[consent.scope]}"
    if approval.was_planned:
        text += ", with its plan"
    if consent and consent.struck:
        text += f" (struck out: {clip(', '.join(map(str, consent.struck)), 500)})"
    if consent and consent.audience:
        text += f". Its credential is allowed for {_AUDIENCES[consent.audience]}"
    return f"{text}."


def mentions(ids: Iterable[str]) -> str:
    named = list(dict.fromkeys(ids))[:_MAX_NAMES]
    return ", ".join(f"<!subteam^{id}>" if is_group(id) else f"<@{id}>" for id in named)


def is_group(id: str) -> bool:
    return id.startswith("S")


def _controls(approval: Approval, waiting: int) -> Iterator[Json]:
    yield {
        "type": "input",
        "block_id": "itx_reason",
        "optional": True,
        "label": {"type": "plain_text", "text": "If you deny it, tell the agent why"},
        "element": {
            "type": "plain_text_input",
            "action_id": _REASON,
            "max_length": MAX_REASON_CHARS,
        },
    }
    names = ["approve", "deny", *(["approve_all", "deny_all"] if waiting > 1 else []), "stop"]
    yield {"type": "actions", "elements": [_button(approval, name, waiting) for name in names]}
    wider = [
        name
        for name, choice in _CHOICES.items()
        if choice.audience in approval.audiences
        or (choice.scope != "call" and choice.scope in approval.scopes)
    ]
    if wider:
        yield {"type": "actions", "elements": [_button(approval, name, waiting) for name in wider]}
    notes = []
    if len(approval.scopes) > 1:
        notes.append("A wider approval covers this path, method, host and credential.")
    if approval.audiences:
        audience = _AUDIENCES[approval.audiences[0]]
        notes.append(f"An operator's approval also lets {audience} go on using the credential.")
    if notes:
        yield {"type": "context", "elements": [{"type": "plain_text", "text": " ".join(notes)}]}


def _button(approval: Approval, name: str, count: int) -> Json:
    choice = _CHOICES[name]
    label = f"{choice.label} {count}" if choice.with_earlier else choice.label
    label += f" ({count} calls)" if choice.with_plan else ""
    button: dict[str, Json] = {
        "type": "button",
        "text": {"type": "plain_text", "text": label},
        "action_id": f"{APPROVAL_ACTION}_{name}",
        "value": approval.approval_id,
    }
    if name in _STYLES:
        button["style"] = _STYLES[name]
    if choice.is_lasting:
        texts = {
            "title": label,
            "text": "This approves the call, and lasts until an operator takes it back.",
            "confirm": "Approve",
            "deny": "Go back",
        }
        button["confirm"] = {key: {"type": "plain_text", "text": texts[key]} for key in texts}
    return button


def _call_text(approval: Approval) -> str:
    args = arguments_text(approval.args, indent=2)
    pins = (
        f"\n\n{label.capitalize()}:\n{value}"
        for label, value in approval.pinned.items()
        if not _fits_a_line(value)
    )
    return inert(f"ctx.{'.'.join(approval.path)}({args}){''.join(pins)}")


def _fits_a_line(pinned: str) -> bool:
    """A line is cut and loses its breaks, so anything else goes with the call, which is whole."""
    return len(pinned) <= 200 and "\n" not in pinned


def _name(approval: Approval) -> str:
    """A script chooses a path's names, so only what no markup can use is kept of them."""
    return "ctx." + re.sub(r"[^\w.$-]", "?", ".".join(approval.path), flags=re.ASCII)[:200]


def _names(approvals: Sequence[Approval], one: str = "is", several: str = "are") -> str:
    names = ", ".join(list(dict.fromkeys(f"`{_name(each)}`" for each in approvals))[:5])
    return (
        f"{names} {one}" if len(approvals) == 1 else f"{len(approvals)} calls ({names}) {several}"
    )


def _askers(approval: Approval) -> list[str]:
    """Those who asked in Slack are mentioned, and anyone else is named."""
    if approval.askers and any(each.kind != SLACK for each in approval.asked_by):
        return [*map(_code, approval.asker_names[:10])]
    return [*map(_person, approval.asked_by)]


def _named(approval: Approval, actor: Actor) -> str:
    person = approval.people.get(actor)
    return _code(person.name) if person and actor.kind != SLACK else _person(actor)


def _person(actor: Actor) -> str:
    if actor.kind == SLACK and re.fullmatch("[UW][A-Z0-9]+", actor.name):
        return f"<@{actor.name}>"
    if actor.kind == "agent":
        return "the agent"
    return actor if actor.isalpha() else _code(actor)


def _code(text: str) -> str:
    return f"`{escaped(inert(' '.join(text.split())).replace('`', chr(39))[:200])}`"


def _time(iso: str) -> str:
    """Slack shows it in each reader's own time zone."""
    fallback = f"{iso[:10]} {iso[11:16]} UTC"
    return f"<!date^{int(epoch_seconds(iso))}^{{date_short_pretty}} at {{time}}|{fallback}>"
