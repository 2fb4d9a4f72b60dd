"""`ctx.NAME` for a live definition: each call goes to the mailbox of its provider."""

from dataclasses import dataclass

from itx.contexts.calls import Call, Effect, Plan
from itx.contexts.capability import (
    ANY_MEMBER,
    Declaration,
    DefinedCapability,
    DefinitionKind,
    Holdable,
)
from itx.contexts.contexts import Revision
from itx.contexts.reach import Outward
from itx.contexts.scope import Scope
from itx.executions.executions import Executions
from itx.features.live.mailbox import LIVE, LiveSpec, Mailbox
from itx.platform.backend import Backend


class LiveCapability(DefinedCapability):
    def __init__(self, backend: Backend, executions: Executions, revision: Revision) -> None:
        super().__init__(revision)
        self._backend, self._executions = backend, executions
        self._spec = LiveSpec.model_validate(revision.spec)

    def declarations(self, scope: Scope) -> list[Declaration]:
        return self._spec.declarations

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        paths = [each.path for each in self._spec.declarations] or [[self.name, ANY_MEMBER]]
        return [Holdable(path, may_send=False) for path in paths]

    def plan(self, call: Call) -> Plan:
        mailbox = Mailbox(self._backend, self._executions, call.project, self._spec.connection_id)
        # Nothing says which of a provider's functions only read.
        reach = Outward(writes=True, fixed=True)
        return Plan(Effect.KEYED, lambda: mailbox.send(call), reach=reach)


@dataclass(frozen=True)
class LiveKind(DefinitionKind):
    name = LIVE

    backend: Backend
    executions: Executions

    def open(self, revision: Revision) -> LiveCapability:
        return LiveCapability(self.backend, self.executions, revision)
