"""What the calls of `ctx.workspace` take and give."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator

from itx.contexts.arguments import Arguments
from itx.features.workspace.paths import clean
from itx.features.workspace.procedures import GitCredentials, GitSource, check_branch
from itx.platform.jsontext import Json
from itx.platform.records import Input, Record

Encoding = Literal["utf8", "utf-8", "base64"]

Side = Literal["ours", "theirs"]

_GIT_SYNONYMS = {"ref": "branch", "password": "token", "directory": "dir"}


class Encoded(Arguments):
    shorthand = "encoding"
    encoding: Encoding = "utf8"


class Removal(Arguments):
    recursive: Literal[True] = True
    force: bool = Field(False, description="A path that does not exist is no error.")


class Listed(Record):
    path: str
    size: int


class InRepository(Arguments):
    shorthand = "dir"
    dir: str | None = None

    @property
    def folder(self) -> str | None:
        return None if self.dir is None else clean(self.dir or "/")


class Clone(InRepository, GitSource):
    shorthand = "url"
    synonyms: ClassVar = {**_GIT_SYNONYMS, "path": "dir"}
    # Every clone is of one commit of one branch, whatever these ask for.
    depth: PositiveInt = 1
    single_branch: bool = True


class AtPaths(InRepository):
    shorthand = "paths"
    synonyms: ClassVar = dict.fromkeys(("path", "filepath", "files"), "paths")
    paths: str | Annotated[list[str], Field(max_length=10_000)] = "."

    @property
    def cleaned(self) -> list[str]:
        return [
            clean(path) for path in ([self.paths] if isinstance(self.paths, str) else self.paths)
        ]


class Add(AtPaths):
    force: bool = Field(False, description="Stage what .gitignore excludes too.")


class Diff(AtPaths):
    synonyms: ClassVar = {**AtPaths.synonyms, "cached": "staged", "ref": "base"}
    staged: bool = Field(False, description="Compare what is staged, and not the files.")
    base: str | None = Field(None, max_length=210, description="A branch, or origin/BRANCH.")


class Author(Input):
    name: str = Field(pattern=r"^[^<>\x00-\x1f]{1,200}$")
    email: str = Field(pattern=r"^[^<>\x00-\x20]{1,200}$")


class NewCommit(InRepository):
    shorthand = "message"
    message: str = Field(max_length=100_000)
    author: Author | None = None

    @field_validator("author", mode="before")
    @classmethod
    def _as_git_writes_it(cls, author: Json) -> Json:
        written = re.fullmatch(r"([^<>]+) <([^<>]+)>", author) if isinstance(author, str) else None
        return {"name": written[1], "email": written[2]} if written else author

    @field_validator("message")
    @classmethod
    def _is_text(cls, message: str) -> str:
        if not message.strip() or "\0" in message:
            raise ValueError("it may not be empty or hold a NUL")
        return message


class AtRemote(InRepository, GitCredentials):
    shorthand = "remote"
    synonyms: ClassVar = _GIT_SYNONYMS
    remote: Literal["origin"] = "origin"
    branch: str | None = None

    _branch = field_validator("branch")(check_branch)


class Pull(AtRemote):
    resolve: dict[str, Side] = Field({}, description="Whose whole file to keep, by path.")


class Switch(AtRemote):
    shorthand = "branch"
    branch: str
    create: bool = False


class DeleteBranch(InRepository):
    shorthand = "branch"
    branch: str = Field(max_length=200)
    force: bool = Field(False, description="Delete it although it has commits that are unpushed.")


class Branches(Record):
    current: str
    branches: list[str]


class Position(Record):
    dir: str
    branch: str
    commit: str | None


class Change(Record):
    path: str
    change: Literal["added", "modified", "deleted"]


class Status(Position):
    clean: bool
    staged: list[Change]
    unstaged: list[Change]
    unpushed: int
