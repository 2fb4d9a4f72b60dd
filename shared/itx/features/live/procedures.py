"""What a process calls in order to provide a live capability: connect, wait, take, answer."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from itx.api.caller import Caller
from itx.api.contexts import InContext
from itx.api.polling import poll
from itx.api.procedure import Done, procedure
from itx.contexts.capability import Declaration
from itx.features.live.mailbox import LIVE, LiveCall, LiveConnection, LiveSpec, Mailbox
from itx.features.live.providers import LiveProviders
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.outcomes import Failure, Outcome
from itx.platform.records import Input, Record
from itx.platform.table import ConditionFailed, Expect


class ConnectLive(InContext):
    name: str
    instructions: str
    declarations: list[Declaration] = Field([], description="Their paths start with the name.")
    private: bool | None = Field(
        None, description="Only for agents whose presets name it. Null keeps what it was."
    )


class LiveConnected(Record):
    connection_id: str


class OneConnection(Input):
    connection_id: str


class WaitForCalls(OneConnection):
    wait: Annotated[float, Field(ge=0, le=5, description="Seconds to wait, at most 5.")] = 0


class Waiting(Record):
    tickets: list[str]
    replaced: bool
    """The name has been revoked or defined again. Answer what was taken, and disconnect."""


class OneCall(OneConnection):
    ticket: str = Field(max_length=200)


class Taken(Record):
    call: LiveCall | None
    """Null if its script no longer waits for it."""


class AnswerCall(OneCall):
    value: Json = None
    error: Failure | None = None


@dataclass(frozen=True)
class LiveProcedures:
    backend: Backend
    providers: LiveProviders

    @procedure("live.connect", "POST /live", access="agent", status=201, audit="name")
    def connect(self, caller: Caller, args: ConnectLive) -> LiveConnected:
        """Define a capability that this process answers for. It replaces an earlier provider."""

        def spec_of(connection_id: str) -> Json:
            if any(each.path[:1] != [args.name] for each in args.declarations):
                why = f"Each declaration's path must start with {args.name}."
                raise ItxError("BAD_REQUEST", why)
            spec = LiveSpec(connection_id=connection_id, declarations=args.declarations).to_json()
            self.backend.limits.check_size("The declarations", dump_json(spec), "max_script_bytes")
            return spec

        connection_id = self.providers.connect(
            caller, args.scope(caller), args.name, LIVE, args.instructions, args.private, spec_of
        )
        return LiveConnected(connection_id=connection_id)

    @procedure("live.wait", "GET /live/{connectionId}/calls", access="agent")
    def wait_for_calls(self, caller: Caller, args: WaitForCalls) -> Waiting:
        """A ticket for each call that waits. This is also the heartbeat, so keep asking."""
        mailbox, connection = self._open(caller, args)
        with suppress(ConditionFailed):  # It has just been closed.
            self.backend.store.write(mailbox.heartbeat(connection, Expect.PRESENT))
        # A ticket hands nothing over, since this poll may outlive the process that began it.
        tickets = poll(
            self.backend,
            args.wait,
            mailbox.waiting,
            lambda found: bool(found) or mailbox.connection() is None,
        )
        current = caller.context(connection.context).context.definitions.get(connection.name)
        replaced = current is None or current.revision != connection.revision
        return Waiting(tickets=tickets, replaced=replaced)

    @procedure("live.take", "PUT /live/{connectionId}/calls/{ticket}", access="agent")
    def take_call(self, caller: Caller, args: OneCall) -> Taken:
        """Take a call, which is then never offered again."""
        return Taken(call=self._open(caller, args)[0].take(args.ticket))

    @procedure("live.answer", "PUT /live/{connectionId}/calls/{ticket}/answer", access="agent")
    def answer_call(self, caller: Caller, args: AnswerCall) -> Done:
        """Give a call's result or its error. The first answer stands."""
        self._open(caller, args)[0].answer(args.ticket, Outcome(value=args.value, error=args.error))
        return Done()

    @procedure("live.disconnect", "DELETE /live/{connectionId}", access="agent")
    def disconnect(self, caller: Caller, args: OneConnection) -> Done:
        """Go offline at once. The definition stays, so that a call says what is missing."""
        self._open(caller, args)[0].close()
        return Done()

    def _open(self, caller: Caller, args: OneConnection) -> tuple[Mailbox, LiveConnection]:
        mailbox = self.providers.mailbox(caller.project, args.connection_id)
        connection = mailbox.connection()
        if connection is None:
            raise ItxError("NOT_FOUND", "The connection is closed. Connect again.")
        caller.context(connection.context)  # This refuses a caller who may not use the context.
        return mailbox, connection
