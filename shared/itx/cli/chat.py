"""`itx chat`."""

import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.connections import offer_link
from itx.cli.output import as_text, note, plain, say
from itx.cli.plans import approved_with, granted_count, plan_lines, with_its_plan
from itx.cli.timeline import approval_facts, call_text, question_lines, show_event
from itx.platform.decoding import decode_file
from itx.platform.errors import ItxError, unless_gone
from itx.platform.jsontext import json_text

_RECENT_EVENTS = 40
_RECALLED_EVENTS = 500
_EVENT_WAIT_SECONDS = 5
_LEAVING = ("/exit", "/quit")


def chat(
    agent: a.Agent = "chat",
    message: Annotated[
        str | None, typer.Option("--message", "-m", help="Send this alone; - for all of stdin.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Only what the agent says.")] = False,
    schema: Annotated[
        str | None, typer.Option(help="A JSON Schema that each answer must fit: JSON, or @FILE.")
    ] = None,
    file: Annotated[
        list[Path] | None,
        typer.Option("--file", "-f", exists=True, dir_okay=False, help="Attach it. Repeatable."),
    ] = None,
    save_to: Annotated[
        Path | None, typer.Option(file_okay=False, help="Save the files that the agent sends here.")
    ] = None,
    person: a.Sender = None,
    direct: a.Direct = False,
    as_json: a.AsJsonLines = False,
) -> None:
    """Talk to an agent, and watch its scripts. From a pipe, each line is a message."""
    parsed = None if schema is None else a.json_object("--schema", schema)
    conversation = _Conversation(
        agent, quiet, as_json, parsed, a.given(person=person, direct=direct), file or [], save_to
    )
    if message is None and sys.stdin.isatty():
        conversation.converse()
        return
    if message is None:
        messages: Iterator[str] = _piped_lines()
    else:
        messages = iter([a.file_text("-") if message == "-" else message])
    if not all([conversation.take_turn(text) for text in messages]):  # noqa: C419 - all are sent.
        raise typer.Exit(1)
    if conversation.unsent_files and not conversation.take_turn(""):
        raise typer.Exit(1)


class _Conversation:
    def __init__(
        self,
        agent: str,
        quiet: bool,
        as_json: bool,
        schema: Any,
        sender: dict[str, Any],
        files: list[Path],
        save_to: Path | None,
    ) -> None:
        self.unsent_files, self._save_to = files, save_to
        self._client, self._agent, self._schema = connect(), agent, schema
        self._quiet, self._as_json, self._sender = quiet, as_json, sender
        self._seen: int | None = None
        """The offset up to which events have been shown."""
        self._has_saved_all = True
        self._questions: set[str] = set()
        """The ids of the open questions that have been shown."""
        self._planned: set[str] = set()
        """The ids of the waiting approvals that an approved plan is about to answer."""
        self._scripts: set[str] = set()
        """The model's open scripts that belong to the turn which is being followed."""
        self._spinner = Spinner()

    def converse(self) -> None:
        prompt = Prompt(self._wait_for_events, lambda event: self._show(event, may_ask=False))
        self._show_recent()
        note(f"Talking to {self._agent}. Ctrl-C stops a turn, and Ctrl-D leaves.")
        while (text := prompt.read()) is not None and text.strip() not in _LEAVING:
            try:
                if text.strip():
                    self.take_turn(text)
            except KeyboardInterrupt:
                continue
            except ItxError as error:
                note(error.message, "red")

    def take_turn(self, text: str) -> bool:
        """False if the turn ended badly. Ctrl-C stops the agent, and is raised again."""
        try:
            sent = self._client.call(
                "agents.sendMessage",
                agent=self._agent,
                text=text,
                source="cli",
                schema=self._schema,
                files=self.unsent_files,
                **self._sender,
            )
            self.unsent_files = []
            self._scripts = set()
            if sent.get("answered"):
                self._rejoin_turn(sent["answered"], sent["offset"])
            return self._watch(sent["offset"])
        except KeyboardInterrupt:
            with suppress(ItxError):  # The message that creates it may not have arrived.
                self._client.call("agents.stop", agent=self._agent)
                note("\nStopping…")
                self._watch(None)
            raise

    def _rejoin_turn(self, question_id: str, answer_offset: int) -> None:
        """An answer goes on with the turn that asked, which another command may have begun."""
        after, was_asked = max(answer_offset - _RECALLED_EVENTS, 0), False
        for event in self._client.items("agents.events", agent=self._agent, after=after):
            if event["offset"] >= answer_offset:
                return
            self._follow_questions(event)
            was_asked = was_asked or question_id in self._questions
            match event["type"], event["payload"]:
                case "itx/execution-requested", {"executionId": script, "enqueued": False}:
                    self._scripts.add(script)
                case "agent/input-added", {"origin": "person", "answers": None} if not was_asked:
                    self._scripts.clear()  # An earlier turn's script may wait for months.
                case "agent/imported", _:
                    self._scripts, self._questions = set(), set()

    def _watch(self, own_offset: int | None) -> bool:
        from itx.client.following import Deadline, Turn

        start = own_offset if self._seen is None else self._seen
        if start is None:
            return False
        turn = Turn(self._client, self._agent, min(start, own_offset or start))
        turn.shows_drafts = sys.stdout.isatty() and sys.stderr.isatty() and not self._as_json
        turn.scripts = self._scripts
        self._seen, self._has_saved_all = turn.offset, True
        try:
            self._spinner.show("thinking")
            for events in turn.follow(Deadline(None)):
                for event in events:
                    self._spinner.hide()
                    if event["offset"] == own_offset:
                        self._seen = own_offset
                    else:
                        # A line from a pipe was written before any call, so it approves none.
                        self._show(event, may_ask=sys.stdin.isatty())
                # The next message may be the answer, so a question hands the word back.
                if self._questions and turn.status == "waiting" and not events:
                    break
                running = "waiting" if turn.status == "waiting" else "running the script"
                self._spinner.show(running if turn.scripts else "thinking", turn.draft)
        finally:
            self._spinner.hide()
        return turn.failure is None and self._has_saved_all

    def _wait_for_events(self) -> list[Any]:
        page = self._client.call(
            "agents.events", agent=self._agent, after=self._seen or 0, wait=_EVENT_WAIT_SECONDS
        )
        return list(page["events"])

    def _show(self, event: Any, may_ask: bool) -> None:
        self._seen = event["offset"]
        self._follow_questions(event)
        if self._as_json:
            say(as_text(event, None))
        elif event["type"] == "approval/requested":
            self._ask_approval(event["payload"]["approvalId"], may_ask)
        elif event["type"] == "itx/connection-awaited":
            person = event["payload"]["person"]
            offer_link(self._client, event["payload"]["key"], person and person["id"], may_ask)
        elif event["type"] == "itx/question-asked":
            for line in question_lines(event["payload"]):
                note(line, "yellow")
            note(f"  Reply, or: itx questions answer {event['payload']['questionId']} ANSWER")
        elif self._schema is not None and not sys.stdout.isatty():
            _show_only_data(event)
        elif not self._quiet or event["type"] == "agent/message-sent":
            with uninterrupted():
                show_event(event)
        if event["type"] == "agent/message-sent":
            for file in event["payload"].get("files", []):
                self._save(file["path"])

    def _follow_questions(self, event: Any) -> None:
        """A message with a schema answers none, and its sender waits for the typed answer."""
        if event["type"] == "itx/question-asked" and self._schema is None:
            self._questions.add(event["payload"]["questionId"])
        elif event["type"] == "itx/question-closed":
            self._questions.discard(event["payload"]["questionId"])
        elif event["type"] == "itx/execution-completed":
            self._scripts.discard(event["payload"]["executionId"])

    def _save(self, path: str) -> None:
        """The agent chooses a file's name and content, so none is written unless that was asked."""
        if self._save_to is None:
            note(f"  {shlex.join(['itx', 'download', self._agent, path])}")
            return
        try:
            note(f"  Saved {self._client.save_file(self._agent, path, self._save_to)}")
        except ItxError as error:
            self._has_saved_all = False
            note(f"  {path} was not saved. {error.message}", "red")

    def _ask_approval(self, approval_id: str, may_ask: bool) -> None:
        try:
            approval = with_its_plan(self._client, approval_id)
            if approval["status"] != "pending" or approval_id in self._planned:
                return
            note(f"  Waiting for approval of {call_text(approval)}", "yellow")
            for line in (*approval_facts(approval), *plan_lines(approval)):
                note(f"    {line}")
            if "approve" not in approval["youMay"]:
                return
            if not may_ask:
                note(f"  itx approvals approve {approval_id}")
                return
            if (count := granted_count(approval)) > 1 and _agrees(f"  Approve all {count} calls?"):
                answer = {"decision": "approve", "plan_id": approval["planId"]}
                self._planned |= approved_with(approval)
            else:
                question = "  Approve this call alone?" if count > 1 else "  Approve?"
                answer = {"decision": "approve" if _agrees(question) else "deny"}
            self._client.call("approvals.decide", approval_id=approval_id, **answer)
        except ItxError as error:
            note(f"  Approval {approval_id}: {error.message}", "yellow")

    def _show_recent(self) -> None:
        with unless_gone():  # A new agent has no events yet.
            head = self._client.call("agents.events", agent=self._agent, limit=1)["head"]
            after = max(head - _RECENT_EVENTS, 0)
            for event in self._client.items("agents.events", agent=self._agent, after=after):
                self._seen = event["offset"]
                if not self._as_json:
                    show_event(event)


def _show_only_data(event: Any) -> None:
    """A program reads standard output, so all but the typed answers go to standard error."""
    if event["type"] == "agent/message-sent":
        sent = event["payload"]
        if sent.get("inReplyTo") and not sent.get("error"):
            say(json_text(sent["data"]))
        else:
            note(sent["text"])


def _agrees(question: str) -> bool:
    import termios

    # Discard what was typed while the agent worked, so that it cannot approve this call.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _piped_lines() -> Iterator[str]:
    """Each line that is not blank, as soon as it has come, since a pipe may stay open."""
    rest = ""
    for text in decode_file(sys.stdin.buffer, "standard input"):
        *lines, rest = (rest + text).split("\n")
        yield from (line.removesuffix("\r") for line in lines if line.strip())
    if rest.strip():
        yield rest


_RETRY_SECONDS = 2


class Prompt:
    """The line on which a person types, with the thread's new events shown above it."""

    def __init__(
        self, wait_for_events: Callable[[], list[Any]], show: Callable[[Any], None]
    ) -> None:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.output import create_output

        self._wait_for_events, self._show = wait_for_events, show
        output: Any = create_output(sys.stdout)
        output.enable_cpr = False  # It places menus, and a terminal that ignores it costs seconds.
        self._session: PromptSession[str] = PromptSession(output=output)

    def read(self) -> str | None:
        """None at Ctrl-D. Ctrl-C drops the line, and a backslash at its end continues it."""
        print()
        try:
            with self._showing_events():
                text = self._session.prompt("you> ")
                while text.endswith("\\"):
                    text = f"{text[:-1]}\n{self._session.prompt('...> ')}"
        except KeyboardInterrupt:
            note("Ctrl-D leaves.")
            return ""
        except EOFError:
            return None
        return text

    @contextmanager
    def _showing_events(self) -> Iterator[None]:
        from prompt_toolkit.patch_stdout import patch_stdout

        entered, screen = threading.Event(), threading.Lock()

        def show_events() -> None:
            while not entered.is_set():
                try:
                    events = self._wait_for_events()
                except ItxError:  # The agent is yet to be made, or the server is restarting.
                    entered.wait(_RETRY_SECONDS)
                    continue
                with screen:
                    # A request may outlast the prompt. The turn that follows shows its events.
                    for event in [] if entered.is_set() else events:
                        self._show(event)

        with patch_stdout(raw=True):
            threading.Thread(target=show_events, daemon=True).start()
            try:
                yield
            finally:
                with screen:
                    entered.set()


class Spinner:
    """A spinner under the reply so far, on standard error if that is a terminal.

    Hiding it erases both, so a draft leaves nothing behind.
    """

    def __init__(self) -> None:
        self._live: Any = None
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live
            from rich.spinner import Spinner as Dots

            self._dots = Dots("dots", style="status.spinner")
            self._live = Live(console=Console(stderr=True), transient=True, refresh_per_second=12.5)

    def show(self, text: str, draft: str = "") -> None:
        if not self._live:
            return
        from rich.console import Group
        from rich.text import Text

        console = self._live.console
        # What has scrolled off the screen cannot be erased, so a long draft shows only its end.
        rows = max(console.height - 3, 1)
        end = plain(draft).split("\n")[-rows:]
        lines = Text("\n".join(end)).wrap(console, console.width)[-rows:] if draft else []
        with uninterrupted():
            self._dots.update(text="writing" if draft else text)
            self._live.update(Group(*lines, self._dots))
            self._live.start()
            self._live.refresh()

    def hide(self) -> None:
        if self._live:
            with uninterrupted():
                self._live.stop()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay Ctrl-C until the block ends, because rich breaks if it is interrupted as it draws."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if caught:
        signal.raise_signal(signal.SIGINT)
