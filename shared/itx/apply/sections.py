"""The format: the sections of a file. Their entries are the API's own records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from itx.access.placeholders import secret_keys
from itx.agents.settings import DailyBudget, Preset
from itx.api.access import BindSecret
from itx.api.people import PutPerson
from itx.api.settings import SetBudget
from itx.apply import kinds
from itx.apply.documents import Node, Place, Problem
from itx.apply.kinds import Fields, Kind
from itx.approvals.rules import Rule
from itx.contexts.capability import Declaration
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.sandbox.pool import SandboxPool

SCRIPT_SUFFIXES = (".js", ".ts", ".mjs", ".mts")
PROSE_SUFFIXES = (".md", ".txt")
SCRIPTS = ("source", "code")
FROM_FILES = {
    **dict.fromkeys(SCRIPTS, SCRIPT_SUFFIXES),
    **dict.fromkeys(("instructions", "message"), PROSE_SUFFIXES),
    "document": (".json", ".yaml", ".yml"),
}
"""Each of these fields may be given as a path: `codeFile` in place of `code`."""
_SET_BY_APPLY = ("managed", "context")


@dataclass(frozen=True)
class SetupEntry:
    section: "Section"
    fields: Fields
    node: Node
    script_start: Place | None
    """The first line of its code or source, in whichever file that is."""

    @property
    def kind(self) -> Kind:
        return self.section.kind

    @property
    def label(self) -> str:
        return self.kind.label(self.fields)

    def problem(self, message: str, *path: str | int) -> Problem:
        return Problem(self.node.at(*path).place, f"{self.label}: {message}")


def _check_syntax(sandboxes: SandboxPool, fields: Fields) -> list[Declaration]:
    sandboxes.check_syntax(fields["code"])
    return []


ReadFolder = Callable[[Path, list[Problem], list[Problem]], Iterable[tuple[Record, Place]]]
"""Reads a folder's entries, and appends to the lists of problems and warnings that it is given."""


@dataclass(frozen=True)
class Section:
    key: str
    summary: str
    kind: Kind
    entry: type[Record]
    to_api: Callable[[Any], Record] = lambda entry: entry
    text_or_number: tuple[str, ...] = ()
    """The fields that take text, but in which digits alone are a number."""
    secrets: Callable[[SetupEntry], Iterable[tuple[str, Place]]] = lambda _: ()
    """Finds the key of each secret that an entry needs, and where it is written."""
    gives_secret: bool = False
    """Whether each entry, once applied, gives `getSecret` a key to name."""
    check_script: Callable[[SandboxPool, Fields], list[Declaration]] = _check_syntax
    """Raises if an entry's script is broken, and returns the calls that it offers."""
    warnings: Callable[[Iterable[SetupEntry]], Iterable[Problem]] = lambda _: ()
    """Finds what is probably a mistake, among the entries of every section."""
    read_folder: ReadFolder | None = None
    """If this is set, the entries come from the folder named `key`, and not from YAML."""
    read_document: Callable[[Path], Json] | None = None
    """Reads the file that `documentFile` names. No variable in it is replaced."""

    @property
    def fields(self) -> list[str]:
        names = [field.alias or name for name, field in self.entry.model_fields.items()]
        own = [name for name in names if name not in _SET_BY_APPLY]
        return own + [f"{name}File" for name in own if name in FROM_FILES]

    def read(self, written: Json) -> Record:
        return self.to_api(self.entry.model_validate(written))


@dataclass(frozen=True)
class HeldCalls:
    """Calls of a built-in capability that ask with no rule, as a preset's outline words them."""

    capability: str
    words: str
    by_default: bool = False
    """Whether these calls need approval even when the guard is off."""
    needs_grant: bool = False
    """An agent has the capability only if its `grants` name it."""


class Format:
    """All the sections that a file may have, and the calls that a preset's outline mentions."""

    def __init__(self, sections: Sequence[Section], held_calls: Sequence[HeldCalls] = ()) -> None:
        self.held_calls = held_calls
        self.sections: dict[str, Section] = {}
        for each in sections:
            if each.key in self.sections:
                raise ValueError(f"The section {each.key} is listed twice.")
            if each.read_folder is None:
                self.sections[each.key] = each
        self.folders = [each for each in sections if each.read_folder]
        self.kinds = sorted(dict.fromkeys(each.kind for each in sections), key=lambda k: k.stage)
        """The kinds of thing, in the order in which they are made."""


def secrets_in_headers(entry: SetupEntry) -> Iterator[tuple[str, Place]]:
    """The secrets that `getSecret(…)` names in the token and headers for a remote server."""
    remote = entry.fields.get("mcp", entry.fields)
    for name, text in {"token": remote.get("token", ""), **remote.get("headers", {})}.items():
        for key in secret_keys(text):
            yield key, entry.node.at("mcp", "headers", name).place


def _unused_grants(entries: Iterable[SetupEntry]) -> Iterator[Problem]:
    """These are only warnings, since another preset may list what this one leaves out."""
    for preset in entries:
        if preset.kind is kinds.PRESET and "capabilities" in preset.fields:
            granted = {*preset.fields.get("grants", {}).get("capabilities", [])}
            for name in sorted(granted - {"*", *preset.fields["capabilities"]}):
                advice = f"The grant of {name} has no effect unless `capabilities` lists it too."
                yield preset.problem(advice, "grants", "capabilities")


class BoundSecret(BindSecret):
    fields: list[str] | None = Field(
        None, exclude=True, description="The fields that it must already be allowed to fill."
    )

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if self.capabilities is None and self.agents is None:
            raise ValueError("Give capabilities or agents, or list the key alone")
        try:
            self.cleaned()
        except ItxError as error:
            raise ValueError(error.message) from None
        return self


SECRETS = Section(
    "secrets",
    "The secrets that the project must have: each a key, or a key with who may use it.",
    kinds.BINDING,
    BoundSecret,
    to_api=lambda entry: entry.replace(**entry.cleaned()),
    secrets=lambda entry: [(entry.fields["key"], entry.node.place)],
)
PRESETS = Section(
    "presets", "Settings that agents share.", kinds.PRESET, Preset, warnings=_unused_grants
)
PEOPLE = Section("people", "Who uses the project, and in which role.", kinds.PERSON, PutPerson)
RULES = Section("approvalRules", "Which calls wait. The first match decides.", kinds.RULE, Rule)
BUDGET = Section("budget", "The project's tokens a day.", kinds.BUDGET, SetBudget)
BUDGETS = Section(
    "budgets",
    "The tokens a day of people, channels and presets.",
    kinds.HOLDERS_BUDGET,
    DailyBudget,
)

HELD_CALLS = (
    HeldCalls("fetch", "a request that writes with a secret"),
    HeldCalls("fetch", "once it has read untrusted text, any other request but following a link"),
    HeldCalls("caps", "making a share link or a public page"),
)
