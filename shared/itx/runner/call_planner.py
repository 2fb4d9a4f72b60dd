"""Finding a call's capability, and asking it what the call would do. Nothing is changed."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from itx.contexts import resolution
from itx.contexts.calls import Call, Plan, RunSource, Sleep
from itx.contexts.capability import Capability
from itx.contexts.contexts import Revision
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.executions.attempt import replay_if_store_is_busy
from itx.executions.issued import Invoke, IssuedCall
from itx.executions.journal import Pin
from itx.executions.records import Execution
from itx.platform.errors import ItxError
from itx.platform.store import Store
from itx.sandbox.behaviour import behaviour_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Planned:
    issued: IssuedCall
    capability: Capability
    revision: Revision | None
    call: Call
    plan: Plan

    def invoke(self, script: RunSource) -> Invoke:
        assert self.revision is not None, "only a definition has a script"
        approved = self.issued.entry.released or self.issued.is_permitted
        path = self.plan.path or self.call.path
        return Invoke(script, self.revision, self.call.scope, path, approved, self.call.args)

    def without_the_world(self) -> Sleep | Invoke | None:
        """What a sleep or a call of a source capability comes to. Any other call gives None."""
        if not (self.issued.entry.is_sleep or self.plan.runs_script):
            return None
        result = self.plan.run()
        assert isinstance(result, (Sleep, RunSource))
        return self.invoke(result) if isinstance(result, RunSource) else result


@dataclass(frozen=True)
class CallPlanner:
    registry: Registry
    store: Store
    execution: Execution
    check_redirect: Callable[[IssuedCall, str, str], None] = lambda issued, method, url: None
    saw_page: Callable[..., None] = lambda call_id, url, headers, text: None
    is_dry: bool = False

    def plan(self, issued: IssuedCall) -> Planned:
        capability, revision, scope = self._resolve(issued)
        issued.take_in(revision.definition.taint if revision else None)
        scope = scope.for_member(bool(revision and revision.definition.by_member))
        call = self._call(issued, scope)
        return Planned(issued, capability, revision, call, _plan(capability, call))

    def revision_of(self, issued: IssuedCall) -> Revision | None:
        """The definition that a call means, or None for a built-in. Its capability is not asked."""
        return self._resolve(issued)[1]

    def with_loan(self, planned: Planned) -> Planned:
        """A plan is bound to its call's credentials, so it is made again once those are settled."""
        if planned.call.loan == planned.issued.entry.loan:
            return planned
        call = self._call(planned.issued, planned.call.scope)
        return replace(planned, call=call, plan=_plan(planned.capability, call))

    @replay_if_store_is_busy()
    def _resolve(self, issued: IssuedCall) -> tuple[Capability, Revision | None, Scope]:
        registry, name = self.registry, issued.entry.path[0]
        scope, within = issued.site.scope, issued.site.within
        if issued.context:
            scope = registry.scope_within(scope, issued.context)
        elif not registry.catalogue.reserves(name) or name in ("describe", "search"):
            # The script, or anyone else, may have defined something since the scope was read.
            scope = registry.refreshed(scope)
        if pin := issued.entry.pin:
            pinned = registry.revision(scope.project, pin.owner, pin.revision)
            return resolution.open_revision(registry, pinned), pinned, scope
        lexical = scope.above(within.owner) if within and not issued.context else None
        binding = resolution.require(registry, scope, name, lexical)
        capability, revision = resolution.open_binding(registry, scope, binding)
        if revision:
            pin = Pin(owner=revision.owner, revision=revision.definition.revision)
            issued.entry = issued.entry.replace(pin=pin)
        return capability, revision, scope

    def _call(self, issued: IssuedCall, scope: Scope) -> Call:
        execution, entry = self.execution, issued.entry
        behaviour = behaviour_of(execution.behaviour_version)
        return Call(
            id=entry.call_id,
            path=entry.path,
            args=entry.args,
            scope=scope,
            execution_id=execution.id,
            actor=execution.actor,
            person=entry.loan.person if entry.loan else execution.person,
            turn=execution.turn,
            loan=entry.loan,
            cause=execution.cause,
            issued_at=entry.issued_at,
            store=self.store,
            within=issued.site.within,
            abandoned=issued.abandoned,
            check_redirect=partial(self.check_redirect, issued),
            saw_page=partial(self.saw_page, entry.call_id),
            script_id=entry.parent or execution.id,
            seen_version=issued.seen_version,
            fills_secret_fields=behaviour.fills_secret_fields,
            guarded=issued.site.guarded,
            taint=issued.taint,
            take_in=issued.take_in,
            is_dry=self.is_dry,
            was_put_off=entry.put_off_at is not None,
        )


def _plan(capability: Capability, call: Call) -> Plan:
    try:
        return capability.plan(call)
    except ItxError:
        raise
    except Exception as error:
        raise harmless_bug(call.id, error) from error


def harmless_bug(call_id: str, error: Exception) -> ItxError:
    return ItxError("INTERNAL", f"The call changed nothing: {logged_bug(call_id, error)}.")


def logged_bug(call_id: str, error: Exception) -> str:
    """Log the fault, and return the little that a script may be told of it."""
    logger.error("The call %s failed unexpectedly", call_id, exc_info=error)
    return f"it failed with an unexpected {type(error).__name__}"
