"""Refusing a setting that could be saved, but could never take effect.

These checks run when a setting is written, and are no part of its record. So what an earlier
release stored still loads, and a problem that is stored already blocks no other change.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Annotated, NamedTuple

from pydantic import Field

from itx.agents.settings import AgentSettings, Preset, capabilities_among
from itx.contexts.capability import Capability
from itx.contexts.contexts import Grants
from itx.contexts.registry import Registry, is_capability_name
from itx.platform.errors import ItxError
from itx.platform.ids import AGENT_PREFIX, NAME
from itx.platform.spelling import is_jumbled

_MAX_REPORTED = 10

AgentPrefix = Annotated[str, Field(pattern=AGENT_PREFIX)]


class FieldProblem(NamedTuple):
    field: str
    problem: str


def refuse_new(problems: Iterable[FieldProblem], stored: Iterable[FieldProblem] = ()) -> None:
    known = set(stored)
    if new := [each for each in problems if each not in known][:_MAX_REPORTED]:
        message = " ".join(f"{each.field}: {each.problem}" for each in new)
        raise ItxError("BAD_REQUEST", message, {"problems": [each._asdict() for each in new]})


class CapabilityNames(NamedTuple):
    builtin: Mapping[str, Capability]
    defined: Collection[str]

    @classmethod
    def of(cls, registry: Registry, project: str, context: str | None = None) -> "CapabilityNames":
        chain = registry.scope(project, context).chain
        defined = {name for each in chain for name in each.definitions}
        return cls(registry.catalogue.builtins, defined)

    def problem_with(self, name: str) -> str | None:
        """A name that is merely unknown is no problem, since it may be defined later."""
        if name in self.builtin or name in self.defined:
            return None
        if not is_capability_name(name):
            return f"no capability can be named {name[:100]!r}. Give one name alone, such as fetch."
        if meant := next((each for each in self.builtin if is_jumbled(name, each)), None):
            return f"there is no capability {name}. Did you mean {meant}?"
        return None


_STREAM_PREFIX = re.compile(r"\*|/[^*]*\*?")


def settings_problems(settings: AgentSettings, names: CapabilityNames) -> Iterator[FieldProblem]:
    for name in settings.capabilities or []:
        if name == "*":
            yield FieldProblem("capabilities", "'*' matches nothing. To allow all, unset the list.")
        elif problem := names.problem_with(name):
            yield FieldProblem("capabilities", problem)
    for name in capabilities_among(settings.trusted or []):
        if name.lower() == "localhost":
            yield FieldProblem("trusted", "a bare name is a capability's. Write localhost:PORT.")
        elif problem := names.problem_with(name):
            yield FieldProblem("trusted", problem)
    yield from _grant_problems(settings.grants or Grants(), names)
    if isinstance(settings, Preset) and settings.prefix and not NAME.fullmatch(settings.prefix):
        yield FieldProblem("prefix", f"no agent's name starts with {settings.prefix!r}.")


def sub_agent_problems(settings: AgentSettings, root: str) -> Iterator[FieldProblem]:
    if settings.grants not in (None, Grants()):
        yield FieldProblem("grants", f"a sub-agent has the grants of {root}. Set them there.")
    for field in ("guard", "trusted"):
        if getattr(settings, field) is not None:
            yield FieldProblem(field, f"a sub-agent has that of {root}. Set it there.")
    if settings.limits.daily_tokens is not None:
        yield FieldProblem(
            "limits.dailyTokens", f"a sub-agent shares the budget of {root}. Set it there."
        )


def secret_problems(
    capabilities: Iterable[str] | None, names: CapabilityNames
) -> Iterator[FieldProblem]:
    for name in capabilities or []:
        if name in names.builtin:
            problem = f"{name} is built in. Name a capability that the project defines, or none."
            yield FieldProblem("capabilities", problem)
        elif why := names.problem_with(name):
            yield FieldProblem("capabilities", f"it could never match, since {why}")


def _grant_problems(grants: Grants, names: CapabilityNames) -> Iterator[FieldProblem]:
    for prefix in grants.agents:
        if not re.fullmatch(AGENT_PREFIX, prefix):
            advice = "Give the start of a name in lower case, such as ops., or * for all."
            yield FieldProblem(
                "grants.agents", f"no agent's name starts with {prefix[:100]!r}. {advice}"
            )
    for prefix in grants.streams:
        if not _STREAM_PREFIX.fullmatch(prefix):
            advice = "Give the start of a path, such as /team/, or * for all."
            yield FieldProblem("grants.streams", f"no path starts with {prefix[:100]!r}. {advice}")
    for capability in names.builtin.values():
        yield from map(FieldProblem._make, capability.grant_problems(grants))
    for name in grants.capabilities:
        if name != "*" and (problem := names.problem_with(name)):
            yield FieldProblem("grants.capabilities", problem)
