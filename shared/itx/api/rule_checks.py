"""Finding approval rules that would match no call, now or after a planned change."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPMethod
from itertools import product
from typing import NamedTuple

from pydantic import Field

from itx.access.outgoing import check_method
from itx.access.people import People
from itx.api.definitions import Define
from itx.api.procedure import ProcedureTable
from itx.api.setting_checks import FieldProblem
from itx.approvals.conditions import Compile, ConditionError
from itx.approvals.deciders import names_a_person
from itx.approvals.rules import Rule, spelt_plainly
from itx.contexts import resolution
from itx.contexts.capability import ANY_MEMBER, Capability, Declaration, Holdable
from itx.contexts.contexts import BUILTIN, Revision
from itx.contexts.registry import Registry, is_capability_name
from itx.contexts.scope import Scope
from itx.platform.errors import ItxError
from itx.platform.records import Input, Record
from itx.platform.spelling import closest, is_jumbled

_METHOD = re.compile(r"[A-Z][A-Z_-]*")
_TYPO_SIMILARITY = 0.75
"""Servers have methods of their own, so only a word this similar to a standard one is refused."""
_MAX_LISTED = 12


class PlannedCapability(Input):
    definition: Define
    declarations: list[Declaration] = Field([], description="A source's functions, if known.")


class PlannedChanges(Input):
    """How the project's capabilities are about to change."""

    defining: list[PlannedCapability] = Field([], max_length=1_000)
    revoking: list[str] = Field([], max_length=1_000)
    later: list[str] = Field([], max_length=1_000, description="Paths that are yet to be defined.")
    people: list[str] = Field([], max_length=100_000, description="People who are to be added.")


class RuleFinding(Record):
    index: int
    field: str
    problem: str
    is_new: bool
    """This is false if the stored rule has the same problem, or could not be checked."""
    may_come_later: bool = False
    """This is true if the only problem is that the rule names something not yet defined."""


class Miss(NamedTuple):
    problem: FieldProblem
    missing: Sequence[str] = ()
    """If the rule names something unknown, this is its path up to the first unknown segment."""

    def is_supplied_by(self, path: str) -> bool:
        """The path `shop` supplies a missing capability, but not a call that `shop` lacks."""
        return bool(self.missing) and spelt_plainly(path)[: len(self.missing)] == self.missing


class RuleChecker:
    def __init__(
        self,
        scope: Scope,
        builtins: Mapping[str, Capability],
        defined: Mapping[str, Capability],
        aliases: Sequence[Holdable],
        compile_condition: Compile,
    ) -> None:
        self._scope, self._builtins, self._defined = scope, builtins, defined
        self._aliases, self._compile_condition = aliases, compile_condition
        self._unreachable: dict[str, ItxError] = {}

    def permanent_problems(self, rule: Rule) -> Iterator[FieldProblem]:
        """Find what no later definition could put right. This contacts no server."""
        for method in rule.methods or []:
            if problem := _method_problem(method):
                yield FieldProblem("methods", problem)
        try:
            if rule.condition:
                self._compile_condition(rule.condition)
        except ConditionError as error:
            yield FieldProblem("if", str(error))
        chat_ids = (each for each in rule.approvers or [] if not names_a_person(each))
        for approver, capability in product(chat_ids, self._builtins.values()):
            if problem := capability.approver_problem(approver):
                yield FieldProblem("approvers", f"{problem} Nor is it a person's id.")
        if found := self._permanent_path_problem(rule):
            yield found

    def miss(self, rule: Rule) -> Miss | None:
        """Say why a rule matches no call. This raises if a capability cannot list its calls."""
        segments = rule.segments
        if not segments:
            return None
        calls = [call for each in self._named(segments[0]) for call in self._calls(each, rule)]
        calls += [each for each in self._aliases if _plain(each)[0] == segments[0]]
        matched = [call for call in calls if _shared(call, segments) == len(segments)]
        if not matched:
            return self._unknown(rule, calls)
        if (rule.methods or rule.hosts) and not any(_can_send(each, rule) for each in matched):
            problem = (
                f"{rule.path} itself sends {_requests_of(matched)}, so this never matches. Leave "
                "out methods and hosts, or put them on a rule for fetch."
            )
            return Miss(FieldProblem("methods" if rule.methods else "hosts", problem))
        return None

    def _permanent_path_problem(self, rule: Rule) -> FieldProblem | None:
        if rule.path == "*":
            return None
        written = rule.path.partition(".")[0]
        name = "".join(spelt_plainly(written))
        if "," in rule.path or "" in rule.segments or not is_capability_name(name):
            return FieldProblem(
                "path", f"no call has the path {rule.path!r}. Give one, as in ops.restart."
            )
        named = self._named(name)
        if not named:
            meant = next((each for each in self._builtins if is_jumbled(name, each)), None)
            problem = f"there is no capability {written}. Did you mean {meant}?"
            return FieldProblem("path", problem) if meant else None
        if any(each.name in self._defined for each in named):
            return None
        miss = self.miss(rule)
        is_certain = miss and (not miss.missing or all(each.lists_every_call for each in named))
        return miss.problem if miss and is_certain else None

    def _named(self, plain_name: str) -> list[Capability]:
        everything = {**self._builtins, **self._defined}
        return [each for name, each in everything.items() if spelt_plainly(name) == [plain_name]]

    def _calls(self, capability: Capability, rule: Rule) -> list[Holdable]:
        """A server that is down is waited for once, however many rules name its tools."""
        below = rule.path.removesuffix(".*").split(".")[1:]
        if below and capability.name in self._unreachable:
            raise self._unreachable[capability.name]
        try:
            return capability.holdable(self._scope, below)
        except ItxError as error:
            self._unreachable[capability.name] = error
            raise

    def _unknown(self, rule: Rule, calls: list[Holdable]) -> Miss:
        segments, written = rule.segments, rule.path.split(".")
        depth = max((_shared(each, segments) for each in calls), default=0)
        known, wrong = written[:depth], ".".join(written[: depth + 1])
        if calls:
            paths = (_dotted(each) for each in calls if _shared(each, segments) == depth)
            choices = sorted({path[depth] for path in paths if len(path) > depth})
            problem = f"there is no call {wrong}."
        elif self._named(segments[0]):
            return Miss(FieldProblem("path", f"no rule holds a call of {wrong}."))
        else:
            choices = [*self._builtins, *self._defined]
            problem = f"the project has no capability {wrong}."
        if close := closest(written[depth], choices):
            problem += f" Did you mean {'.'.join([*known, close])}?"
        elif calls and not choices:
            problem += f" Did you mean {'.'.join(known)}?"
        elif calls and len(choices) <= _MAX_LISTED:
            problem += f" {'.'.join(known)} has: {', '.join(choices)}."
        return Miss(FieldProblem("path", problem), segments[: depth + 1])


@dataclass(frozen=True)
class RuleChecks:
    registry: Registry
    procedures: ProcedureTable
    people: People
    compile_condition: Compile

    def checker(self, project: str) -> RuleChecker:
        return self._checker(project, self._defined(project))

    def findings(
        self, project: str, rules: list[Rule], stored: list[Rule], changes: PlannedChanges
    ) -> Iterator[RuleFinding]:
        defined = self._defined(project)
        planned = {name: each for name, each in defined.items() if name not in changes.revoking}
        for each in changes.defining:
            spec = each.definition.spec(each.declarations)
            revision = Revision(owner=project, definition=each.definition.definition, spec=spec)
            planned[each.definition.name] = resolution.open_revision(self.registry, revision)
        today, afterwards = (self._checker(project, each) for each in (defined, planned))
        for index, rule in enumerate(rules):
            is_new = rule not in stored
            if problems := list(today.permanent_problems(rule)):
                yield from (
                    RuleFinding(index=index, **f._asdict(), is_new=is_new) for f in problems
                )
                continue
            for name in filter(names_a_person, rule.approvers or []):
                if name not in changes.people and self.people.get(project, name) is None:
                    problem = f"there is no person {name}."
                    yield RuleFinding(
                        index=index, field="approvers", problem=problem, is_new=is_new
                    )
            try:
                miss = afterwards.miss(rule)
            except ItxError as error:
                problem = f"it could not be checked. {error.message}"
                yield RuleFinding(index=index, field="path", problem=problem, is_new=False)
                continue
            if miss and not any(miss.is_supplied_by(path) for path in changes.later):
                with suppress(ItxError):
                    is_new = is_new or today.miss(rule) is None
                found = RuleFinding(index=index, **miss.problem._asdict(), is_new=is_new)
                yield found.replace(may_come_later=bool(miss.missing))

    def _defined(self, project: str) -> dict[str, Capability]:
        definitions = self.registry.scope(project).context.definitions.values()
        own = (each for each in definitions if each.kind != BUILTIN)
        revisions = (self.registry.revision(project, project, each.revision) for each in own)
        return {
            each.definition.name: resolution.open_revision(self.registry, each)
            for each in revisions
        }

    def _checker(self, project: str, defined: Mapping[str, Capability]) -> RuleChecker:
        # A rule on `agents.list` holds `os.agents.list` too.
        offered = (each for each in self.procedures.values() if each.scripts)
        aliases = [Holdable(each.name.split("."), may_send=False) for each in offered]
        return RuleChecker(
            self.registry.scope(project),
            self.registry.catalogue.builtins,
            defined,
            aliases,
            self.compile_condition,
        )


def _method_problem(written: str) -> str | None:
    method = written.upper()
    if method in ("*", "ALL", "ANY"):
        return f"{written!r} matches nothing. To match every method, leave the list out."
    if not _METHOD.fullmatch(method):
        return f'{written[:40]!r} is not one method. List each by itself: ["POST", "DELETE"].'
    try:
        check_method(method, None)
    except ItxError as error:
        return error.message
    jumbled = next((each for each in HTTPMethod if is_jumbled(method, each)), None)
    meant = jumbled or closest(method, HTTPMethod, _TYPO_SIMILARITY)
    return (
        f"there is no method {written}. Did you mean {meant}?"
        if meant not in (None, method)
        else None
    )


def _dotted(call: Holdable) -> list[str]:
    """A tool's name may have dots in it, which a rule reads as it does any others."""
    return [part for part in ".".join(call.path).split(".") if part]


def _plain(call: Holdable) -> list[str]:
    return [part if part == ANY_MEMBER else spelt_plainly(part)[0] for part in _dotted(call)]


def _shared(call: Holdable, segments: list[str]) -> int:
    """How many of a rule's first segments a call matches."""
    path = _plain(call)
    for depth, (own, theirs) in enumerate(zip(path, segments, strict=False)):
        if own != theirs:
            return len(segments) if own == ANY_MEMBER else depth
    return min(len(path), len(segments))


def _requests_of(calls: list[Holdable]) -> str:
    match list({each.target.method for each in calls if each.target}):
        case []:
            return "no HTTP request"
        case [method]:
            return f"only a {method} to its own server"
    return "only its own requests to its own server"


def _can_send(call: Holdable, rule: Rule) -> bool:
    return rule.matches_request(call.target) if call.target else call.may_send
