"""Approval rules: which calls wait for a person."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from pydantic import Field, field_validator, model_validator

from itx.access.hosts import check_host_pattern, host_matches
from itx.approvals.conditions import ConditionError, Subject
from itx.contexts.calls import HttpTarget
from itx.executions.journal import CallTraits
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Input, Record
from itx.platform.store import Store
from itx.platform.table import Key

_PATH = re.compile(r"([^.*\s]+\.)*([^.*\s]+|\*)")
_LONGEST_LIFE_SECONDS = 30 * 24 * 3600
_SHIFTING_ARGUMENTS = frozenset({"call", "apply", "bind"})


class Rule(Input):
    path: str = Field(max_length=300, description="Dotted. A last segment `*` matches the rest.")
    methods: list[str] | None = Field(None, min_length=1, description="HTTP methods.")
    hosts: list[str] | None = Field(None, min_length=1)
    condition: str | None = Field(
        None,
        alias="if",
        min_length=1,
        max_length=2_000,
        exclude_if=lambda condition: condition is None,
        description="CEL over `args`, `request`, `person` and `tainted`. An error holds the call.",
    )
    approvers: list[str] | None = Field(
        None, description="The ids of people, chat users or their groups; operators by default."
    )
    self_approval: bool = Field(True, description="False bars everyone who asked for the call.")
    quorum: int = Field(1, ge=1, le=5, description="How many different people must approve.")
    hold: bool = Field(True, description="False lets a matching call through without asking.")
    guard: bool = Field(True, description="False, with `hold: false`, lets it past the guard too.")
    ttl_seconds: int | None = Field(
        None,
        gt=0,
        le=_LONGEST_LIFE_SECONDS,
        description="How long its approvals wait for a decision, up to 30 days. A day by default.",
    )

    @field_validator("path")
    @classmethod
    def _dotted(cls, path: str) -> str:
        if not _PATH.fullmatch(path):
            raise ValueError("write a path such as `fetch`, `ops.restart` or `ops.db.*`")
        return path.removeprefix("ctx.")

    @field_validator("hosts")
    @classmethod
    def _host_patterns(cls, hosts: list[str] | None) -> list[str] | None:
        try:
            return hosts and [check_host_pattern(host) for host in hosts]
        except ItxError as error:
            raise ValueError(error.message) from None

    @model_validator(mode="after")
    def _only_an_exception_lifts_the_guard(self) -> Self:
        if self.hold and not self.guard:
            raise ValueError("`guard: false` needs `hold: false`, since a held call asks anyway")
        return self

    @property
    def segments(self) -> list[str]:
        return spelt_plainly(self.path.removesuffix("*"))

    @property
    def label(self) -> str:
        return self.path + (f" if `{' '.join(self.condition.split())}`" if self.condition else "")

    def applies(
        self, path: Sequence[str], target: HttpTarget | None, subject: Subject | None
    ) -> bool:
        """Whether the rule matches and its condition is met. Raises ConditionError.

        Without a subject the condition cannot be judged, so only a rule that holds calls applies.
        """
        if not self.matches(path, target):
            return False
        if self.condition is None or subject is None:
            return self.condition is None or self.hold
        # In `refund.call(a, b)`, the function's first argument is `b`.
        below = spelt_plainly(".".join(path))[len(self.segments) :]
        if not (self._matches_path(path) and _SHIFTING_ARGUMENTS.isdisjoint(below)):
            subject = replace(subject, args=None)
        return subject.meets(self.condition, target)

    def matches(self, path: Sequence[str], target: HttpTarget | None) -> bool:
        """Whether it is about such calls, whatever its condition says."""
        # Whatever sends a request is a fetch too, or an alias for a host would get round a rule.
        if not (self._matches_path(path) or (target and self._matches_path(["fetch"]))):
            return False
        if target is None:
            return self.methods is None and self.hosts is None
        return self.matches_request(target)

    def may_hold(self, request: HttpTarget, subject: Subject | None) -> bool:
        try:
            return self.applies(["fetch"], request, subject)
        except ConditionError:
            return True

    def matches_request(self, target: HttpTarget) -> bool:
        methods = [method.upper() for method in self.methods or [target.method]]
        return target.method.upper() in methods and (
            self.hosts is None or any(host_matches(host, target.url) for host in self.hosts)
        )

    def covers(self, other: "Rule") -> bool:
        """Whether it matches every call that the other does."""
        is_about_requests = bool(other.methods or other.hosts)
        paths = [other.segments, ["fetch"]] if is_about_requests else [other.segments]
        methods = {method.upper() for method in self.methods or []}
        return (
            any(self._matches_path(path) for path in paths)
            and self.condition in (None, other.condition)
            and (not methods or all(each.upper() in methods for each in other.methods or ["*"]))
            and (not self.hosts or {*(other.hosts or ["*"])} <= {*self.hosts})
        )

    def _matches_path(self, path: Sequence[str]) -> bool:
        """A rule covers its path and everything below it, such as `restart.call`.

        A script may write `issues/create` as `issues.create`, so a rule may too.
        """
        segments, dotted = self.segments, ".".join(path)
        spellings = {dotted, dotted.replace("/", ".")}
        return any(spelt_plainly(each)[: len(segments)] == segments for each in spellings)


class Undecided(Rule):
    """The terms on which a call is held because a condition could not be judged."""

    failure: str


class RuleSet(Record):
    rules: list[Rule] = []

    def first(
        self, path: Sequence[str], target: HttpTarget | None, subject: Subject | None = None
    ) -> Rule | None:
        """The first rule that applies. A condition that fails holds the call.

        If the failing rule has `hold: false`, the next rule that holds the call says who approves.
        """
        failure = None
        for rule in self.rules:
            if failure and not rule.hold:
                continue
            try:
                if not rule.applies(path, target, subject):
                    continue
            except ConditionError as error:
                failure = failure or f"The rule on {rule.label} could not be judged: {error}"
                if not rule.hold:
                    continue
            return Undecided(**dict(rule), failure=failure) if failure else rule
        return Undecided(path="*", failure=failure) if failure else None

    def deciding(self, path: Sequence[str], traits: CallTraits, subject: Subject) -> Rule | None:
        """The first rule that matches a call, unless another rule holds one of its aliases."""
        if not self.rules:
            return None
        rules = self.without_named_exceptions() if traits.is_guarded_definition else self
        rule, other = rules.first(path, traits.target, subject), replace(subject, args=None)
        if traits.alias_of and not (rule and rule.hold):
            alias = subject if traits.alias_shares_args else other
            rule = rules.holding(traits.alias_of, traits.target, alias) or rule
        if traits.file_call and not (rule and rule.hold):
            rule = rules.holding(traits.file_call, None, other) or rule
        return rule

    def exemption(
        self,
        rule: Rule | None,
        callers: Iterable[tuple[list[str], list[Json] | None]],
        subject: Subject,
    ) -> Rule | None:
        """The rule that lets a call, or an operator's capability that makes it, past the guard."""
        outer = (self.first(path, None, replace(subject, args=args)) for path, args in callers)
        return next((each for each in (rule, *outer) if each and not each.guard), None)

    def without_named_exceptions(self) -> "RuleSet":
        """The rules for a model's definition, which must not gain an exception by its name."""
        return RuleSet(
            rules=[each for each in self.rules if each.hold or each.segments in ([], ["fetch"])]
        )

    def holding(
        self, path: Sequence[str], target: HttpTarget | None, subject: Subject | None = None
    ) -> Rule | None:
        """The rule that holds a call, if any. The first that matches decides."""
        rule = self.first(path, target, subject)
        return rule if rule and rule.hold else None


def rules_key(project: str) -> Key:
    return Key(f"config#{project}", "approval-rules")


def read_rules(store: Store, project: str) -> RuleSet:
    stored = store.get(rules_key(project), RuleSet)
    return stored.value if stored else RuleSet()


def spelt_plainly(dotted: str) -> list[str]:
    """Case and punctuation make no difference: `get-sum`, `get_sum` and `getSum` are one name."""
    return [re.sub(r"[\W_]", "", part).lower() for part in dotted.split(".") if part]
