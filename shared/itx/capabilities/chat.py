"""`ctx.chat`: speaking to the user from within a script."""

from dataclasses import dataclass, replace

from pydantic import Field

from itx.agents.events import MessageSent
from itx.agents.thread import Summary
from itx.capabilities.builtin import Builtin
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.platform.errors import ItxError
from itx.platform.settings import Limits
from itx.streams.heads import StreamId
from itx.streams.streams import Streams


class Say(Arguments):
    shorthand = "message"
    message: str = Field(description="Markdown.")


@dataclass(eq=False)
class Chat(Builtin):
    name = "chat"
    reach = WITHIN
    placement = "agent"

    streams: Streams
    limits: Limits

    @method(Effect.KEYED)
    def send_message(self, call: Call, args: Say) -> None:
        """Send a message to the user, wherever the conversation lives."""
        self.limits.check_size("The message", args.message, "max_message_bytes")
        if not args.message.strip():
            raise ItxError("BAD_REQUEST", "The message is empty.")
        stream = StreamId.of_agent(call.project, call.scope.agent or "")
        self._check_room(stream, call)
        sent = MessageSent(text=args.message, execution_id=call.execution_id)
        self.streams.append(stream, [replace(sent.draft(call.id), taint=call.taint)])

    def _check_room(self, stream: StreamId, call: Call) -> None:
        head = self.streams.head(stream)
        waiting = Summary.stored_in(head.value).undelivered if head else 0
        is_full = waiting >= self.limits.max_undelivered_messages
        if head and is_full and not self.streams.find(head.value, call.id):
            self.limits.check_count(
                "This thread",
                waiting + 1,
                "messages that its channel has yet to take",
                "max_undelivered_messages",
                "Send fewer, or wait.",
            )
