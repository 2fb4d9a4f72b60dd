"""Defining a capability that a connected process answers for, and sending that process a call."""

from collections.abc import Callable
from dataclasses import dataclass

from itx.api.caller import Caller
from itx.contexts.calls import Call, Pending
from itx.contexts.contexts import Definition
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.executions.executions import Executions
from itx.features.live.mailbox import LiveConnection, Mailbox
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.outcomes import Outcome
from itx.platform.table import Expect


@dataclass(frozen=True)
class LiveProviders:
    backend: Backend
    registry: Registry
    executions: Executions

    def connect(
        self,
        caller: Caller,
        scope: Scope,
        name: str,
        kind: str,
        instructions: str,
        private: bool | None,
        spec_of: Callable[[str], Json],
    ) -> str:
        """Give the new connection's id, from which `spec_of` makes the definition's spec."""

        def define(scope: Scope) -> str:
            old = scope.context.definitions.get(name)
            definition = Definition(
                name=name,
                kind=kind,
                instructions=instructions,
                private=bool(old and old.private) if private is None else private,
                guarded=caller.guarded,
                taint=caller.taint,
            )
            self.registry.check_definition(definition)
            if old and old.kind != kind:
                raise ItxError(
                    "CONFLICT",
                    f"{name} has a definition of another kind ({old.kind}), which this would lose. "
                    "Revoke it first, or choose another name.",
                )
            connection_id = caller.new_id("live")
            spec = spec_of(connection_id)
            revision = definition.revised(spec).revision
            connection = LiveConnection(
                context=scope.context.id, name=name, revision=revision, seen_at=0
            )
            first = self.mailbox(caller.project, connection_id).heartbeat(connection, Expect.ABSENT)
            self.registry.define(scope, definition, spec, caller.actor, [first])
            return connection_id

        return self.registry.merging(scope, define)

    def send(self, connection_id: str, call: Call) -> Outcome | Pending:
        return self.mailbox(call.project, connection_id).send(call)

    def mailbox(self, project: str, connection_id: str) -> Mailbox:
        return Mailbox(self.backend, self.executions, project, connection_id)
