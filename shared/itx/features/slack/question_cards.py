"""A question's card: posted once, and changed in place when the question closes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from itx.access.people import People
from itx.approvals.deciders import names_a_person
from itx.executions.events import QuestionAsked, QuestionClosed
from itx.features.slack.markup import escaped, inert
from itx.features.slack.posting import PROGRESS_SECONDS, Part, Posting
from itx.features.slack.posts import Post, Posts
from itx.features.slack.records import QUESTION_ACTION, SLACK
from itx.features.slack.web_api import SlackApi, SlackError
from itx.platform.clock import epoch_seconds
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.store import Stored, put
from itx.platform.table import Delete, Key
from itx.platform.taint import Taint

_HEADING = "Question from the agent"
"""The script writes none of the frame, so its words cannot pass for an approval's card."""
_MAX_BLOCK_CHARS = 3_000
_SHOWN_ANSWER_CHARS = 500
_ENDINGS = {"expired": "Nobody answered in time.", "withdrawn": "The question was withdrawn."}


class _Card(Record):
    channel: str
    ts: str
    question: str
    metadata: Json


@dataclass(frozen=True)
class QuestionCards:
    api: SlackApi
    posts: Posts
    incarnation: str

    def post(self, posting: Posting, asked: QuestionAsked, post: Post, people: People) -> None:
        channel, store = posting.route.channel, self.posts.store
        post = post.replace(question_id=asked.question_id)
        posting = replace(posting, on_posted=partial(self.posts.add, channel, post=post))
        names = [self._name(people, each) for each in asked.respondents]
        ts = posting.post([_open_card(asked, names)]).ts
        metadata = posting.marked({})["metadata"]
        card = _Card(channel=channel, ts=ts, question=asked.question, metadata=metadata)
        kept_until = epoch_seconds(asked.expires_at) + PROGRESS_SECONDS
        store.write(put(Key(self._partition, asked.question_id), card, expires_at=kept_until))

    def close(self, closed: QuestionClosed, taint: Taint | None) -> None:
        stored = self.posts.store.get(Key(self._partition, closed.question_id), _Card)
        if stored is None:
            return
        if taint:
            self.posts.mark(stored.value.channel, stored.value.ts, taint)
        self._redraw(stored, _ending(closed))

    def withdraw_all(self) -> None:
        for stored in list(self.posts.store.query(self._partition, _Card)):
            self._redraw(stored, [_plain(_ENDINGS["withdrawn"])])

    def _redraw(self, stored: Stored[_Card], ending: Sequence[Json]) -> None:
        card = stored.value
        # An edit cannot turn previews off, so no address may stay live in it.
        content = _card(inert(card.question), [{"type": "context", "elements": list(ending)}])
        try:
            self.api.call(
                "chat.update", channel=card.channel, ts=card.ts, metadata=card.metadata, **content
            )
        except SlackError as error:
            if error.reason != "message_not_found":
                raise
        self.posts.store.write(Delete(stored.key))

    def _name(self, people: People, respondent: str) -> str:
        """Whoever is asked is mentioned, so that Slack notifies them."""
        if not names_a_person(respondent):
            return f"<@{respondent}>"
        person = people.get(self.posts.project, respondent)
        ids = [each.name for each in person.identities if each.kind == SLACK] if person else []
        return f"<@{ids[0]}>" if ids else f"`{respondent}`"

    @property
    def _partition(self) -> str:
        return f"slack-questions#{self.incarnation}"


def _open_card(asked: QuestionAsked, names: Sequence[str]) -> Part:
    buttons = [
        {
            "type": "button",
            "action_id": f"{QUESTION_ACTION}_{index}",
            "text": _plain(option),
            "value": option,
        }
        for index, option in enumerate(asked.options)
    ]
    who = f"For {' or '.join(names)}. " if names else ""
    how = "Choose one." if buttons else "Reply in this thread to answer."
    hint = {"type": "mrkdwn", "verbatim": True, "text": (who + how)[-_MAX_BLOCK_CHARS:]}
    actions = [{"type": "actions", "elements": buttons}] if buttons else []
    return _card(asked.question, [*actions, {"type": "context", "elements": [hint]}], who)


def _card(question: str, below: Sequence[Json], who: str = "") -> Part:
    blocks = [
        {"type": "context", "elements": [_plain(_HEADING)]},
        {"type": "section", "text": _plain(question[:_MAX_BLOCK_CHARS])},
        *below,
    ]
    text = f"{who}{_HEADING}: {escaped(inert(question[:_SHOWN_ANSWER_CHARS]))}"
    return {"text": text, "blocks": blocks}


def _ending(closed: QuestionClosed) -> list[Json]:
    if closed.status != "answered":
        return [_plain(_ENDINGS[closed.status])]
    answer = closed.answer or "(a file)"
    if len(answer) > _SHOWN_ANSWER_CHARS:
        answer = f"{answer[:_SHOWN_ANSWER_CHARS]}…"
    who = _plain(inert(f"Answered by {closed.person.name}:") if closed.person else "Answered:")
    if closed.actor and closed.actor.kind == SLACK:
        who = {"type": "mrkdwn", "text": f"Answered by <@{escaped(closed.actor.name)}>:"}
    return [who, _plain(inert(answer))]


def _plain(text: str) -> dict[str, Json]:
    return {"type": "plain_text", "text": text, "emoji": False}
