"""A folder, read as one set-up. Nothing here needs a server."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dulwich.errors import NotGitRepository
from dulwich.repo import Repo
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from itx.access.credentials import carries_a_credential
from itx.apply.documents import (
    Node,
    Place,
    Problem,
    Unreadable,
    clean_text,
    named_file,
    parse_documents,
    yaml_files,
)
from itx.apply.kinds import Fields, Kind
from itx.apply.sections import FROM_FILES, SCRIPTS, SECRETS, Format, Section, SetupEntry
from itx.apply.variables import USE_A_SECRET, Variables
from itx.platform.errors import ItxError
from itx.platform.ids import NAME, digest
from itx.platform.jsontext import Json
from itx.platform.spelling import suggestion
from itx.platform.texts import doubt_about_number


class Setup:
    def __init__(self, folder: Path, env: Mapping[str, str], format: Format) -> None:
        self.format = format
        self.name = self.folder_name = name_of_folder(folder)
        self.place = Place(str(folder))
        self.entries: dict[str, SetupEntry] = {}
        """The entries by label, in the order in which they were written."""
        self.secrets: dict[str, Place] = {}
        self.own_secrets: dict[str, Place] = {}
        """The keys of which each person has their own value, so that the project needs none."""
        self.secret_fields: list[tuple[str, str, Place]] = []
        """Each secret's key, with a request field that the secret must be allowed to fill."""
        self.later: list[str] = []
        """The capabilities and calls that rules and presets may name before they exist."""
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.incomplete: set[Kind] = set()
        """The kinds that have an unreadable entry. References to these are not checked."""
        self.variables = Variables(env, self.problems)
        self._reader = EntryReader(folder, self.variables, self.problems, self.warnings)
        self._named_at: Place | None = None
        self._has_sections = False
        self._read_folder(folder)

    def of_kind(self, kind: Kind) -> list[SetupEntry]:
        return [entry for entry in self.entries.values() if entry.kind is kind]

    def _read_folder(self, folder: Path) -> None:
        try:
            for section in self.format.folders:
                self._read_subfolder(section, folder / section.key)
            paths = yaml_files(folder, required=not self._has_sections)
        except Unreadable as unreadable:
            self.problems.append(unreadable.problem)
            return
        for path in paths:
            try:
                for document in parse_documents(clean_text(path), str(path), self.problems):
                    self._read_document(document)
            except Unreadable as unreadable:
                self.problems.append(unreadable.problem)
                self.incomplete |= {*self.format.kinds}
        if not (self._has_sections or self.problems):
            # Files that were cut short or emptied must not pass for a wish to prune everything.
            self._report(
                Place(str(paths[0]), 1),
                "The files declare nothing. To prune all that they once did, write `presets: []`.",
            )

    def _read_subfolder(self, section: Section, folder: Path) -> None:
        if section.read_folder and os.path.isdir(folder):
            for record, place in section.read_folder(folder, self.problems, self.warnings):
                fields = section.kind.fields_of(record)
                entry = SetupEntry(section, fields, Node(None, place, place), None)
                self.entries[entry.label] = entry
            self._has_sections |= bool(self.entries or self.problems)

    def _read_document(self, document: Node) -> None:
        if document.value is None:
            return
        if not isinstance(document.value, dict):
            raise Unreadable(document.place, "A file holds sections, such as `presets:`.")
        for key, node in document.value.items():
            if key == "name":
                self._read_name(node)
            elif key == "secrets":
                self._read_secrets(node)
            elif key == "later":
                self._read_later(node)
            elif key in self.format.sections:
                self._read_section(self.format.sections[key], node)
            elif not key.startswith("x-"):
                known = ["name", "later", *self.format.sections]
                advice = suggestion(key, known) or f" They are: {', '.join(known)}."
                self._report(node.place, f"{key[:100]!r} is not a section.{advice}")

    def _read_name(self, node: Node) -> None:
        name = self._reader.value(node)
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            self._report(node.place, "name: use lower-case letters, digits, '.', '_' and '-'.")
        elif self._named_at and name != self.name:
            self._report(node.place, f"The set-up is named {self.name} at {self._named_at}.")
        else:
            self.name, self._named_at = name, node.place

    def _read_secrets(self, node: Node) -> None:
        for each in self._items("secrets", node):
            listed, named = self.secrets, each
            if isinstance(each.value, dict) and "per" in each.value:
                if self._reader.value(each.at("per")) != "person" or {*each.value} != {
                    "key",
                    "per",
                }:
                    self._report(each.place, "Write it as { key: KEY, per: person }, with no more.")
                    continue
                listed, named = self.own_secrets, each.at("key")
            elif isinstance(each.value, dict) and "key" in each.value:
                fields = each.value.get("fields")
                binding = {name: it for name, it in each.value.items() if name != "fields"}
                if fields:
                    self._read_secret_fields(binding["key"], fields)
                if not fields or len(binding) > 1:
                    self._read_entry(SECRETS, replace(each, value=binding))
                    continue
                named = binding["key"]
            key = self._reader.value(named)
            if isinstance(key, str) and re.fullmatch(r"[\w.-]{1,128}", key):
                listed.setdefault(key, each.place)
            elif key is not None:
                self._report(each.place, "List a secret's key alone, and never its value.")

    def _read_secret_fields(self, key: Node, fields: Node) -> None:
        names = self._reader.value(fields)
        if not (isinstance(names, list) and all(isinstance(each, str) for each in names)):
            self._report(fields.place, "fields: give a list of names, such as [api_key].")
            return
        self.secret_fields += [(str(self._reader.value(key)), it, fields.place) for it in names]

    def _read_later(self, node: Node) -> None:
        for each in self._items("later", node):
            path = self._reader.value(each)
            if isinstance(path, str) and re.fullmatch(r"[^\s,*]{1,300}", path):
                self.later.append(path.removeprefix("ctx."))
            elif path is not None:
                self._report(each.place, "List a capability or a call, such as shop.refund.")

    def _read_section(self, section: Section, node: Node) -> None:
        is_single = section.kind.is_single and node.value is not None
        self._has_sections |= is_single
        for each in [node] if is_single else self._items(section.key, node):
            self._read_entry(section, each)

    def _read_entry(self, section: Section, node: Node) -> None:
        entry = self._reader.read(section, node)
        if entry is None:
            self.incomplete.add(section.kind)
        elif first := self.entries.get(entry.label):
            self.problems.append(entry.problem(f"It is also given at {first.node.place}."))
        else:
            self.entries[entry.label] = entry

    def _items(self, key: str, node: Node) -> list[Node]:
        if isinstance(node.value, list):
            self._has_sections |= key != "later"
            return node.value
        if node.value is not None:
            self._report(node.place, f"{key} is a list: start each entry with `- `.")
        return []

    def _report(self, place: Place, message: str) -> None:
        self.problems.append(Problem(place, message))


SHARED_NAME = "default"
"""Version 0.1 recorded every folder with no name under this one."""
_PREFIX = "folder."


def name_of_folder(folder: Path) -> str:
    """The name of a set-up that gives none.

    It is the same in every clone of a repository, so that CI and a laptop apply one set-up.
    """
    path = folder.resolve()
    place = path.as_posix()
    with suppress(NotGitRepository, KeyError, OSError, ValueError), Repo.discover(path) as git:
        origin = git.get_config().get((b"remote", b"origin"), b"url").decode()
        # The owner and the repository are the same over SSH and over HTTPS.
        repository = re.split("[:/]", origin.rstrip("/").removesuffix(".git").lower())[-2:]
        path = Path(*repository, path.relative_to(git.path))
        place = f"git:{path.as_posix()}"
    readable = re.sub("[^a-z0-9_-]+", "-", path.name.lower())[:40]
    return f"{_PREFIX}{readable}.{digest(place)[:10]}"


def is_unnamed(setup: str) -> bool:
    return setup == SHARED_NAME or setup.startswith(_PREFIX)


_PLAIN_WORDS = {
    "missing": "required",
    "extra_forbidden": "unknown field",
    "model_type": "should be a set of fields",
    "dict_type": "should be a set of fields",
    "list_type": "should be a list, such as [a, b]",
    "string_type": "should be text, in quotes if it holds `: ` or starts with [ or {",
    "int_parsing": "should be a whole number, in digits alone",
    "bool_parsing": "should be true or false",
}
_ADVICE = {
    "secret": " Store it with `itx secrets set`, and give its key as secretName.",
    "channel": " Give the channel's id, such as C0123456789, and not its name.",
}


class EntryReader:
    """Replaces an entry's variables, reads in its files, and validates its fields."""

    def __init__(
        self, folder: Path, variables: Variables, problems: list[Problem], warnings: list[Problem]
    ) -> None:
        self._folder, self._variables = folder, variables
        self._problems, self._warnings = problems, warnings

    def read(self, section: Section, node: Node) -> SetupEntry | None:
        """Returns None if the entry is too wrong to check any further."""
        if not isinstance(node.value, dict):
            self._report(node, f"Give the {section.kind.noun}'s fields, each as `field: value`.")
            return None
        written: Fields = {}
        unread: set[str] = set()
        script_start = None
        for key, child in node.value.items():
            name = key.removesuffix("File")
            if key not in section.fields:
                advice = _ADVICE.get(key) if key == "secret" else suggestion(key, section.fields)
                self._report(child, f"{key[:100]!r} is not a field here.{advice}")
                continue
            known = len(self._problems)
            if key != name and name in node.value:
                self._report(child, f"Give {name} or {key}, not both.")
            elif name == "document" and section.read_document:
                written[name] = self._document(section.read_document, key, child)
            elif name in FROM_FILES and isinstance(child.value, str):
                written[name], start = self._long_text(key, child)
                script_start = start if name in SCRIPTS else script_start
            else:
                written[name] = self.value(child)
                if len(self._problems) == known:
                    self._check_credentials(name, child, written[name])
            if name in section.text_or_number and re.fullmatch("[0-9]{1,18}", str(written[name])):
                written[name] = int(written[name])
            if len(self._problems) > known:
                unread.add(name)
        try:
            record = section.read({k: v for k, v in written.items() if v is not None})
        except ValidationError as error:
            for detail in error.errors():
                # A field that could not be read has already been reported.
                if not (unread & {*detail["loc"][:1]} if detail["loc"] else unread):
                    self._report(node.at(*detail["loc"]), in_words(detail))
            return None
        if unread or self._has_doubtful_number(node, written, record.to_json()):
            return None
        return SetupEntry(section, section.kind.fields_of(record), node, script_start)

    def value(self, node: Node) -> Json:
        """None for null, and for a variable whose default is empty."""
        if isinstance(node.value, list):
            return [value for each in node.value if (value := self.value(each)) is not None]
        if isinstance(node.value, dict):
            values = {key: self.value(each) for key, each in node.value.items()}
            return {key: value for key, value in values.items() if value is not None}
        if node.is_blank:
            self._report(node, "This has no value. A # starts a comment unless it is in quotes.")
        return node.value and (self._variables.in_text(node.value, node.start) or None)

    def _check_credentials(self, name: str, node: Node, value: Json) -> None:
        """A variable in a credential's place holds one, whatever it is called."""
        places = [(node, value)] if name == "token" else []
        if name == "headers" and isinstance(node.value, dict) and isinstance(value, dict):
            sensitive = filter(carries_a_credential, node.value)
            places = [(node.value[header], value.get(header)) for header in sensitive]
        for each, text in places:
            if isinstance(text, str) and "${" in str(each.value) and "getSecret(" not in text:
                self._report(each, f"A variable would put a credential here. {USE_A_SECRET}")

    def _has_doubtful_number(self, node: Node, written: Json, read: Json) -> bool:
        if isinstance(written, dict) and isinstance(read, dict):
            found = [
                self._has_doubtful_number(node.at(k), written[k], read.get(k)) for k in written
            ]
            return any(found)
        if isinstance(read, int | float) and (doubt := doubt_about_number(str(written))):
            self._report(node, doubt)
            return True
        return False

    def _check_comment(self, key: str, node: Node) -> None:
        """A `#` in a sentence starts a comment. With no space after it, it was not meant to."""
        if node.comment is None:
            return
        message = (
            f"{key}: YAML drops {node.comment[:40]!r} as a comment. Put the whole text in quotes, "
            "or move the comment above it."
        )
        is_meant = not node.comment[1:2].strip()
        (self._warnings if is_meant else self._problems).append(Problem(node.place, message))

    def _document(self, read: Callable[[Path], Json], key: str, node: Node) -> Json:
        if key == "document" or not isinstance(node.value, str):
            self._report(node, "Keep the document in a file, and give its path as documentFile.")
            return None
        written = self._variables.in_text(node.value, node.start)
        try:
            return read(named_file(self._folder, written, FROM_FILES["document"], node.place))
        except Unreadable as unreadable:
            self._problems.append(unreadable.problem)
        except ItxError as error:
            self._report(node, f"{written}: {error.message}")
        return None

    def _long_text(self, key: str, node: Node) -> tuple[str | None, Place]:
        name, text, start = key.removesuffix("File"), str(node.value), node.start
        if key != name:
            known = len(self._problems)
            written = self._variables.in_text(text, start)
            if len(self._problems) > known:
                return None, start
            try:
                path = named_file(self._folder, written, FROM_FILES[name], node.place)
                text, start = clean_text(path), Place(str(path), 1)
            except Unreadable as unreadable:
                self._problems.append(unreadable.problem)
                return None, start
            if not text.strip():
                self._report(node, f"{written} is empty.")
        elif re.fullmatch(r"[\w./\\-]+", text) and text.lower().endswith(FROM_FILES[name]):
            self._report(node, f"{name} takes the text itself. Write {name}File: {text}")
        else:
            self._check_comment(key, node)
        replace = self._variables.in_script if name in SCRIPTS else self._variables.in_text
        return replace(text, start).rstrip(), start

    def _report(self, node: Node, message: str) -> None:
        self._problems.append(Problem(node.place, message))


def in_words(detail: ErrorDetails) -> str:
    field = ".".join(str(part)[:100] for part in detail["loc"])
    message = _PLAIN_WORDS.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
    return f"{field}: {message.rstrip('.')}.{_ADVICE.get(field, '')}".removeprefix(": ")
