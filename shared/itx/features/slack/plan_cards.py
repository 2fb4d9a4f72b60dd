"""What a plan looks like in Slack, and which of its calls a press strikes out. Pure."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from itx.approvals.approvals import Approval
from itx.approvals.forecasts import MAX_PLANNED_CALLS, Forecast
from itx.approvals.plans import ApprovalPlan, PlanGroup
from itx.features.slack.card_blocks import CHARS_A_BLOCK, code_block, inert, plain, section
from itx.features.slack.records import APPROVAL_ACTION, Press
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, arguments_text

_CHARS_ON_THE_CARD = 2 * CHARS_A_BLOCK
_MAX_MESSAGES = 20
_STRIKE = f"{APPROVAL_ACTION}_strike"
_RANGE = re.compile(r"([0-9]{1,4})(?:[-\u2013]([0-9]{1,4}))?")


@dataclass(frozen=True)
class PlanCard:
    plan: ApprovalPlan
    left_out: int = 0
    """How many calls at its end there is no room for. A press does not grant them."""

    @classmethod
    def of(cls, approval: Approval, forecast: Forecast) -> "PlanCard":
        """A card goes to one call's approvers, so it has only the calls that are theirs too."""

        def is_theirs(call: Approval) -> bool:
            return (
                (call.approvers, call.needs_approver)
                == (approval.approvers, approval.needs_approver)
                and call.lenders == approval.lenders
                and call.asker_may_approve >= approval.asker_may_approve
            )

        def first(count: int) -> "PlanCard":
            part = forecast.replace(calls=forecast.calls[:count])
            return cls(part.shown(is_theirs, is_theirs), len(forecast.calls) - count)

        whole = first(len(forecast.calls))
        if whole.is_readable:
            return whole
        counts = range(len(forecast.calls))
        part = first(bisect_left(counts, True, key=lambda n: not first(n).is_readable) - 1)
        return part if part.is_on_offer else whole

    @property
    def is_readable(self) -> bool:
        """What Slack cannot show whole is not approved there."""
        return len(self._text) <= CHARS_A_BLOCK * _MAX_MESSAGES

    @property
    def messages(self) -> list[dict[str, Json]]:
        """The calls of a plan that is too long for the card. They are posted below it."""
        if len(self._text) <= _CHARS_ON_THE_CARD or not self.is_readable:
            return []
        starts = range(0, len(self._text), CHARS_A_BLOCK)
        titles = (f"Plan (part {n} of {len(starts)})" for n in range(1, len(starts) + 1))
        pieces = (self._text[start : start + CHARS_A_BLOCK] for start in starts)
        return [
            {"text": title, "blocks": [section(f"*{title}*"), code_block(piece)]}
            for title, piece in zip(titles, pieces, strict=True)
        ]

    def blocks(self, link: str) -> list[Json]:
        plan, certain = self.plan, len(self.plan.granted)
        total = len(plan.calls) + plan.hidden + self.left_out
        heading = f"*Plan: {total} calls, this one included.*"
        if not self.is_readable:
            heading += f" It is too long for Slack. <{link}|Read and approve it in the console>."
        elif self.messages:
            heading += " They are listed in the messages below."
        if self.left_out:
            heading += (
                f" The last {self.left_out} do not fit in Slack, and will ask again."
                f" <{link}|The console has the whole plan>."
            )
        notes = [f"Not complete: {' '.join(plan.gaps)}"] if plan.gaps else []
        if unsure := len(plan.calls) - certain:
            notes.append(f"{unsure} cannot be known yet, and will ask again.")
        if plan.hidden:
            notes.append(f"{plan.hidden} must be approved by others, and will ask them.")
        listing = [code_block(self._text)] if len(self._text) <= _CHARS_ON_THE_CARD else []
        return [section(heading), *listing, *([plain(" ".join(notes))] if notes else [])]

    @property
    def is_on_offer(self) -> bool:
        return self.is_readable and len(self.plan.granted) > 1

    @cached_property
    def _text(self) -> str:
        """A call's lines are numbered or indented, so no argument can pass for a heading."""
        calls = {each.number: each for each in self.plan.calls}
        paragraphs = []
        for group in self.plan.groups:
            lines = [*_heading(group)]
            for number in group.numbers:
                args = arguments_text(calls[number].args).rstrip().replace("\n", "\n   ")
                lines.append(f"{number}. {args}")
            paragraphs.append("\n".join(lines))
        return inert("\n\n".join(paragraphs))


def _heading(group: PlanGroup) -> Iterator[str]:
    fate = "" if group.certain else ", which will ask again"
    count = f"{len(group.numbers)} call{'s' * (len(group.numbers) > 1)}"
    facts = {
        f"{count} of": f"ctx.{'.'.join(group.path)}{fate}",
        "Goes to:": " ".join(filter(None, [group.method, group.host])),
        "Credential:": ", ".join(map(str, group.credentials)),
        **{f"{label.capitalize()}:": value for label, value in group.pinned.items()},
        "Held because:": " ".join(each.text for each in group.reasons),
    }
    return (f"{label} {' '.join(value.split())}" for label, value in facts.items() if value)


def strike_input() -> Json:
    label = "Calls to strike out of the plan, such as 3, 7-9"
    hint = "Those are denied. Calls that would wait for them ask again, if the script goes on."
    return {
        "type": "input",
        "block_id": "itx_strike",
        "optional": True,
        "label": {"type": "plain_text", "text": label},
        "hint": {"type": "plain_text", "text": hint},
        "element": {"type": "plain_text_input", "action_id": _STRIKE, "max_length": 1_000},
    }


def struck_in(press: Press) -> set[int]:
    """Raises for what it cannot read, since a call that was meant to be struck must not go."""
    match press.inputs:
        case {"itx_strike": {"itx_approval_strike": {"value": str(text)}}}:
            words = re.split(r"[\s,;]+", text)
        case _:
            return set()
    numbers: set[int] = set()
    for word in filter(None, words):
        found = _RANGE.fullmatch(word)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 0 < first <= last <= MAX_PLANNED_CALLS:
            message = "Nothing was approved. Write the calls to strike out as numbers: 3, 7-9."
            raise ItxError("BAD_REQUEST", message)
        numbers.update(range(first, last + 1))
    return numbers
