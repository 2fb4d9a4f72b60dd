"""Finding what no delivery can meet in a webhook's scheme or its `events`. Pure."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache

from pydantic.alias_generators import to_camel

from itx.api.setting_checks import FieldProblem
from itx.features.webhooks.records import SCHEME_FIELDS, Scheme, WebhookSpec
from itx.features.webhooks.senders import SENDERS
from itx.platform.errors import ItxError
from itx.platform.spelling import closest
from itx.platform.texts import packaged_text

_ONE_EVENT = re.compile(r"[^,]*[^,.]")
_GITHUB_EVENT = re.compile(r"[a-z0-9_]+(\.[a-z0-9_]+)?")
_TYPO_LIKENESS = 0.8
"""GitHub adds events, so a name that is not listed is refused only if it is this close to one."""
_GUESSED_ACTIONS = ("approved", "created", "failed", "finished", "merged", "opened", "updated")
"""People often give these to an event that has no such action, as in `pull_request.merged`."""
_LINEAR_ENTITIES = ("comment", "cycle", "document", "issue", "issuelabel", "project")
_LINEAR_ACTIONS = {
    "created": "create",
    "updated": "update",
    **dict.fromkeys(("removed", "delete", "deleted"), "remove"),
}


def check_scheme(spec: WebhookSpec) -> None:
    for name in SCHEME_FIELDS["hmac"]:
        if getattr(spec, name) is not None and name not in SCHEME_FIELDS.get(spec.verify, ()):
            takers = " and ".join(each for each, own in SCHEME_FIELDS.items() if name in own)
            raise ItxError("BAD_REQUEST", f"{to_camel(name)} is only for {takers}. Leave it out.")
    if spec.verify == "hmac" and spec.header is None:
        raise ItxError("BAD_REQUEST", "hmac needs header: the one that holds the signature.")
    places = re.findall(r"\{[^{}]*\}", "{body}" if spec.signed is None else spec.signed)
    if sorted(places) not in (["{body}"], ["{body}", "{timestamp}"]):
        raise ItxError("BAD_REQUEST", "signed holds {body} once, and may hold {timestamp} once.")
    if ("{timestamp}" in places) != bool(spec.timestamp_header):
        raise ItxError(
            "BAD_REQUEST",
            "Give timestampHeader together with a signed that holds {timestamp}, such as "
            '"{timestamp}.{body}". A time that is not signed proves nothing.',
        )


def event_faults(spec: WebhookSpec) -> Iterator[FieldProblem]:
    for event in spec.events or []:
        if not _ONE_EVENT.fullmatch(event):
            yield FieldProblem("events", f"{event!r} is not one event. List each by itself.")
        elif problem := _senders_problem(spec.verify, event):
            yield FieldProblem("events", problem)


def _senders_problem(scheme: Scheme, event: str) -> str | None:
    if scheme == "github":
        return _github_problem(event)
    if event == SENDERS[scheme].ping:
        return f"{event} is answered, and never delivered."
    meant = event.lower() if scheme in ("stripe", "sentry", "pagerduty") else event
    if scheme == "linear":
        name, dot, action = event.partition(".")
        # Linear's other types, such as AgentSessionEvent, do have actions in the past tense.
        action = _LINEAR_ACTIONS.get(action, action) if name.lower() in _LINEAR_ENTITIES else action
        meant = name[:1].upper() + name[1:] + dot + action
    return None if meant == event else f"{scheme} sends no event {event}. Did you mean {meant}?"


def _github_problem(event: str) -> str | None:
    if event == "ping":
        return "GitHub's ping is answered, and never delivered."
    name, _, action = re.sub("[:/]", ".", event).partition(".")
    # An action is the sender's own text in this one event.
    if event.startswith("repository_dispatch."):
        return None
    actions = _github_events()
    name = _corrected(name, [*actions])
    if action and actions.get(name) == ["none"]:
        return f"GitHub's {name} has no actions, so {event} never comes. Did you mean {name}?"
    if action in _GUESSED_ACTIONS and (known := actions.get(name)) and action not in known:
        return f"GitHub sends no event {event}. The actions of {name} are: {', '.join(known)}."
    meant = f"{name}.{_corrected(action, actions.get(name, []))}" if action else name
    if not _GITHUB_EVENT.fullmatch(meant):
        return f"GitHub sends no event {event}. Give an event and its action, as in issues.opened."
    return None if meant == event else f"GitHub sends no event {event}. Did you mean {meant}?"


def _corrected(written: str, known: list[str]) -> str:
    plain = written.lower().replace("-", "_")
    close = closest(plain, known, _TYPO_LIKENESS)
    # A new name is often an old one with a word more or less, which a typo is not.
    is_typo = close is not None and abs(len(close) - len(plain)) <= 2
    return close if close and is_typo else plain


@cache
def _github_events() -> dict[str, list[str]]:
    listed = tomllib.loads(packaged_text("itx.features.webhooks", "github_events.toml"))
    return {name: actions.split() for name, actions in listed.items()}
