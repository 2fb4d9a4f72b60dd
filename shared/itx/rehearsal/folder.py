"""The `rehearsal` folder of a set-up, which `itx apply` passes over.

project.yaml        variables, secrets' hosts and other capabilities
tests/NAME.yaml     for `itx test`
cases/NAME.yaml     for `itx eval`
servers/NAME.json   an MCP server's tools, or an OpenAPI document that is named by its URL
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from typing import Generic, TypeVar

from pydantic import ValidationError

from itx.apply.documents import (
    Node,
    Place,
    Problem,
    Unreadable,
    clean_text,
    parse_documents,
    yaml_files,
)
from itx.apply.reading import in_words
from itx.platform.decoding import decode_file
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json, json_text, parse_json
from itx.platform.records import Input
from itx.platform.settings import MB, readable_size
from itx.rehearsal.formats import Case, ProjectFacts, ScriptTest
from itx.rehearsal.yaml_values import as_yaml, value_of

T = TypeVar("T", bound=Input)

_KEPT_APART = ("vars", "args", "result")
"""Each of these may be in a JSON file of its own: `resultFile` in place of `result`."""
_LISTS_OF_CALLS = ("calls", "stubs", "expect", "forbid")
_MOST_INLINE_CHARS, _MOST_INLINE_DEPTH = 10_000, 12
_MAX_FILE_BYTES = 100 * MB


class Mistakes(ItxError):
    """All that is wrong in the files, a line for each."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        lines = [f"{place}: {message}" for place, message in sorted(set(problems))]
        super().__init__("BAD_REQUEST", "\n".join(lines))


@dataclass(frozen=True)
class Loaded(Generic[T]):
    path: Path
    value: T
    node: Node

    @property
    def name(self) -> str:
        return self.path.stem

    def problem(self, message: str, *at: str | int) -> Problem:
        return Problem(self.node.at(*at).place, message)


@dataclass(frozen=True)
class RehearsalFolder:
    setup: Path

    @property
    def root(self) -> Path:
        return self.setup / "rehearsal"

    @property
    def facts_path(self) -> Path:
        return self.root / "project.yaml"

    def server_path(self, name: str) -> Path:
        return self.root / "servers" / f"{name}.json"

    def facts(self) -> ProjectFacts:
        if not self.facts_path.exists():
            return ProjectFacts()
        return read_all([self.facts_path], ProjectFacts)[0].value

    def tests(self, only: Sequence[str] = ()) -> list[Loaded[ScriptTest]]:
        return read_all(self._listed("tests", only, "EXECUTION"), ScriptTest)

    def cases(self, only: Sequence[str] = ()) -> list[Loaded[Case]]:
        return read_all(self._listed("cases", only, "AGENT"), Case)

    def _listed(self, kind: str, only: Sequence[str], source: str) -> list[Path]:
        folder = self.root / kind
        try:
            yaml_files(self.setup, required=False)  # This says so if it is no folder.
            found = yaml_files(folder, required=False) if folder.exists() else []
        except Unreadable as unreadable:
            raise Mistakes([unreadable.problem]) from None
        if not found:
            advice = f"Write one, or run `itx record {source} {self.setup}`."
            raise ItxError("NOT_FOUND", f"There are no {kind} in {folder}. {advice}")
        for wanted in only:
            if not any(fnmatchcase(path.stem, wanted) for path in found):
                names = ", ".join(path.stem for path in found)
                raise ItxError("NOT_FOUND", f"None of the {kind} is named {wanted}: {names}.")
        return [it for it in found if not only or any(fnmatchcase(it.stem, name) for name in only)]


def read_all(paths: Iterable[Path], model: type[T]) -> list[Loaded[T]]:
    problems: list[Problem] = []
    found = []
    for path in paths:
        try:
            node = _document(path, problems)
            fields = _with_files(path, node, value_of(node))
            found.append(Loaded(path, model.model_validate(fields), node))
        except Unreadable as unreadable:
            problems.append(unreadable.problem)
        except ValidationError as error:
            problems += (Problem(node.at(*it["loc"]).place, in_words(it)) for it in error.errors())
    if problems:
        raise Mistakes(problems)
    return found


def _document(path: Path, problems: list[Problem]) -> Node:
    parsed = parse_documents(clean_text(path), str(path), problems)
    documents = [each for each in parsed if each.value is not None]
    if len(documents) > 1:
        raise Unreadable(documents[1].place, "A second document begins here. Give it its own file.")
    place = Place(str(path), 1)
    node = documents[0] if documents else Node({}, place, place)
    if not isinstance(node.value, dict):
        raise Unreadable(node.place, "The file should hold fields, each as `field: value`.")
    problems += _cut_by_comments(node)
    return node


def _cut_by_comments(node: Node) -> Iterator[Problem]:
    """`text: Label issue #7` would silently lose its number, and `equals: #7` its check."""
    if node.is_blank:
        yield Problem(node.place, "This has no value. A # starts a comment unless it is in quotes.")
    if node.comment and node.comment[1:2].strip():
        message = f"YAML drops {node.comment[:40]!r} as a comment. Put the whole text in quotes."
        yield Problem(node.place, message)
    if isinstance(node.value, list | dict):
        for each in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _cut_by_comments(each)


def _holders(fields: dict[str, Json]) -> Iterator[tuple[tuple[str | int, ...], dict[str, Json]]]:
    """The file's own fields and those of each call in it, with their paths."""
    yield (), fields
    for name in _LISTS_OF_CALLS:
        for index, each in enumerate(fields[name] if isinstance(fields.get(name), list) else []):
            if isinstance(each, dict):
                yield (name, index), each


def _with_files(path: Path, node: Node, fields: dict[str, Json]) -> dict[str, Json]:
    for at, holder in _holders(fields):
        for name in _KEPT_APART:
            if (key := f"{name}File") in holder:
                place = node.at(*at, key).place
                if name in holder:
                    raise Unreadable(place, f"Give {name} or {key}, not both.")
                holder[name] = read_json(file_beside(path, str(holder.pop(key)), place))
    return fields


def file_beside(path: Path, written: str, place: Place) -> Path:
    """The file must be inside `rehearsal`, since its content may go to a model or a report."""
    found = path.parent.joinpath(*PureWindowsPath(written).parts)
    try:
        is_within = found.resolve().is_relative_to(path.parent.parent.resolve())
        size = found.stat().st_size if is_within and found.is_file() else None
    except (OSError, ValueError):
        is_within, size = True, None
    if PureWindowsPath(written).anchor or not is_within:
        raise Unreadable(place, f"{written} is outside {path.parent.parent}. Copy it there.")
    if size is None:
        raise Unreadable(place, f"There is no file {str(found)[:300]}.")
    if size > _MAX_FILE_BYTES:
        raise Unreadable(place, f"{written} is over the limit of {readable_size(_MAX_FILE_BYTES)}.")
    return found


def read_json(path: Path) -> Json:
    try:
        return parse_json("".join(decode_file([path.read_bytes()], path.name)))
    except ItxError as error:
        raise Unreadable(Place(str(path)), error.message) from None


def write_file(path: Path, content: str | bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    except OSError as error:
        raise ItxError("BAD_REQUEST", f"Cannot write {path}: {error.strerror}.") from None


def write_yaml(path: Path, comment: str, fields: dict[str, Json]) -> None:
    """A value that is too large or deep to read in place goes to the folder of the file's name."""
    for at, holder in _holders(fields):
        for name in _KEPT_APART:
            if name in holder and _is_unwieldy(holder[name]):
                beside = f"{path.stem}/{'-'.join(map(str, [*at, name]))}.json"
                write_file(path.parent / beside, json_text(holder.pop(name), 2) + "\n")
                holder[f"{name}File"] = beside
    heading = "".join(f"# {line}".rstrip() + "\n" for line in comment.splitlines())
    write_file(path, f"{heading}\n{as_yaml(fields)}")


def _is_unwieldy(value: Json) -> bool:
    text = dump_json(value)
    # To YAML, the key `<<` means a merge.
    return len(text) > _MOST_INLINE_CHARS or '"<<":' in text or _depth(value) > _MOST_INLINE_DEPTH


def _depth(value: Json) -> int:
    if isinstance(value, dict | list):
        return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
    return 0
