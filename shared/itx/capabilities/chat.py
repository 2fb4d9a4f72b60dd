"""`ctx.chat`: speaking to the user, and asking them, from within a script."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pydantic import Field

from itx.agents.attachments import Attachments, Staged
from itx.agents.events import AttachedFile, MessageSent
from itx.agents.file_names import FOLDER, SENT_FOLDER, safe_name
from itx.agents.thread import Summary
from itx.capabilities.asking import Ask, Asking
from itx.capabilities.builtin import Builtin
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect, Plan
from itx.contexts.capability import Declaration
from itx.contexts.files import ContextFiles, StoredFile
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.contexts.scope import Scope
from itx.platform.errors import ItxError
from itx.platform.outcomes import Outcome
from itx.platform.settings import Limits
from itx.streams.heads import Head, StreamId
from itx.streams.streams import Streams

_MAX_FILES = 10
"""Chat services take about this many in one message."""


class Say(Arguments):
    shorthand = "message"
    message: str = Field("", description="Markdown.")
    files: list[str] = Field([], max_length=_MAX_FILES, description="Paths in the workspace.")


@dataclass(eq=False)
class Chat(Builtin):
    name = "chat"
    reach = WITHIN
    placement = "project"

    asking: Asking
    streams: Streams
    limits: Limits
    files: ContextFiles
    attachments: Attachments
    check_file: Callable[[str, int], None]
    """It is given a file's name and size, and raises if that is over the limit."""

    def declarations(self, scope: Scope) -> list[Declaration]:
        """With no agent there is no conversation to speak in, but a question is still listed."""
        return [it for it in super().declarations(scope) if scope.agent or it.path[-1] == "ask"]

    @method(
        None,
        signature="(args: { question: string; options?: string[]; from?: string | string[]; "
        "timeoutMs?: number }): Promise<{ answer: string; "
        "person: { id: string; name: string } | null; files?: string[] }>",
    )
    def ask(self, call: Call, args: Ask) -> Plan:
        """Ask a person, in plain text, and wait at no cost. `options` are buttons; with none, a
        reply answers. Only those in `from`, by their ids, may answer. It rejects with TIMEOUT
        after `timeoutMs`, by default a day.
        """
        return self.asking.plan(call, args)

    @method(None, signature="(args: { message: string; files?: string[] }): Promise<void>")
    def send_message(self, call: Call, args: Say) -> Plan:
        """Send a message to the user, wherever the conversation lives. `files` are paths."""
        if call.scope.agent is None:
            why = "Only an agent has ctx.chat.sendMessage. Run the script in an agent's context."
            raise ItxError("NOT_FOUND", why)
        alias_of = self.files.authorise_reading(call) if args.files else None
        return Plan(Effect.KEYED, partial(self._send, call, args), alias_of=alias_of)

    def _send(self, call: Call, args: Say) -> Outcome:
        self.limits.check_size("The message", args.message, "max_message_bytes")
        if not (args.message.strip() or args.files):
            raise ItxError("BAD_REQUEST", "The message is empty.")
        stream = StreamId.of_agent(call.project, call.scope.agent or "")
        self._check_room(stream, call)
        sent = MessageSent(text=args.message, execution_id=call.execution_id)
        if args.files:
            sent = self._with_files(call, stream, sent, list(dict.fromkeys(args.files)))
        self.streams.append(stream, [replace(sent.draft(call.id), taint=call.taint)])
        return Outcome(void=True)

    def _with_files(
        self, call: Call, stream: StreamId, sent: MessageSent, paths: list[str]
    ) -> MessageSent:
        """A sub-agent speaks to its parent, which finds the files among those attached to it."""
        parent = Summary.stored_in(self._head(stream)).parent
        if parent is None:
            return sent.replace(files=self._copies(call, stream, SENT_FOLDER, paths))
        copies = self._copies(call, StreamId.of_agent(call.project, parent), FOLDER, paths)
        listed = ", ".join(str(each.path) for each in copies)
        return sent.replace(text=f"{sent.text}\n\nFiles: {listed}".lstrip(), files=copies)

    def _copies(
        self, call: Call, stream: StreamId, folder: str, paths: list[str]
    ) -> list[AttachedFile]:
        """None is copied unless all can be. A try that follows a crash finds the earlier copies."""
        head = self._head(stream)
        keys = {f"{call.id}:{index}": path for index, path in enumerate(paths)}
        copies = {key: self.attachments.added(head, key) for key in keys}
        sizes = [self.files.read(call, keys[key], self._size) for key in keys if not copies[key]]
        self.attachments.check_room(head, len(sizes), sum(sizes))

        def copy(key: str, file: StoredFile) -> Staged:
            about = AttachedFile(name=safe_name(file.path), size=self._size(file))
            content = file.content(), call.taint or file.taint
            return self.attachments.stage(head, key, about, [], content, folder)

        staged = [
            Staged(key, first) if first else self.files.read(call, keys[key], partial(copy, key))
            for key, first in copies.items()
        ]
        return self.attachments.add_all(stream, head, staged)

    def _size(self, file: StoredFile) -> int:
        self.check_file(file.path, file.size)
        return file.size

    def _head(self, stream: StreamId) -> Head:
        head = self.streams.head(stream)
        if head is None or head.value.deleted:
            raise ItxError("NOT_FOUND", f"The stream {stream.path} does not exist.")
        return head.value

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
