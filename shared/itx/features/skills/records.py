"""A skill with its files, and the one row that lists a project's skills."""

import base64
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from itx.features.skills.front_matter import front_matter, plain_lines
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json
from itx.platform.records import Input, Record
from itx.platform.table import Key

MAIN_FILE = "SKILL.md"
MAX_SKILLS = 100
MAX_FILES = 500
MAX_SKILL_BYTES = 3_000_000
"""As JSON. A skill goes in one request, and Lambda takes 6 MB."""
MAX_DESCRIPTION_CHARS = 1_024

SKILL_NAME = r"^\w[\w.-]{0,63}$"
SkillName = Annotated[str, Field(pattern=SKILL_NAME)]


def _inside(path: str) -> str:
    if not path.isprintable() or len(path) > 300 or {"", ".", ".."} & {*path.split("/")}:
        raise ValueError("give a path inside the skill's folder, such as references/api.md")
    return path


def _is_base64(text: str) -> str:
    base64.b64decode(text, validate=True)
    return text


FilePath = Annotated[str, AfterValidator(_inside)]


def stored_size(path: str, content: str) -> int:
    return len(dump_json([path, content]).encode())


class SkillSummary(Record):
    name: str
    description: str


class Skill(Input):
    name: SkillName
    files: dict[FilePath, Annotated[str, AfterValidator(plain_lines)]] = Field(
        description="The text of each file by its path, SKILL.md among them."
    )
    binary_files: dict[FilePath, Annotated[str, AfterValidator(_is_base64)]] = Field(
        {}, description="The other files, in base64."
    )

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        contents = {**self.files, **self.binary_files}
        if MAIN_FILE not in self.files:
            raise ValueError(f"A skill needs a {MAIN_FILE}")
        if len(contents) < len(self.files) + len(self.binary_files):
            raise ValueError("A path is given both as text and in base64")
        size = sum(stored_size(*each) for each in contents.items())
        if len(contents) > MAX_FILES or size > MAX_SKILL_BYTES:
            raise ValueError(
                f"A skill is limited to {MAX_FILES} files and {MAX_SKILL_BYTES:,} bytes, and this "
                f"has {len(contents):,} and {size:,}"
            )
        try:
            front_matter(self.files[MAIN_FILE])
        except ItxError as error:
            raise ValueError(error.message) from None
        return self

    @property
    def paths(self) -> list[str]:
        return sorted([*self.files, *self.binary_files])

    def summary(self) -> SkillSummary:
        """Authors set `disable-model-invocation` on a skill that must not be started unasked."""
        fields = front_matter(self.files[MAIN_FILE])
        description = fields["description"][:MAX_DESCRIPTION_CHARS]
        if fields.get("disable-model-invocation", "").lower().startswith(("true", "yes")):
            description = f"Use it only when a person asks for it by name. {description}"
        return SkillSummary(name=self.name, description=description)


class Shelf(Record):
    skills: list[SkillSummary] = []

    def among(self, names: Collection[str] | None) -> list[SkillSummary]:
        return [each for each in self.skills if names is None or each.name in names]


def shelf_key(project: str) -> Key:
    return Key(f"config#{project}", "skills")


def skill_key(project: str, name: str) -> Key:
    return Key(f"skills#{project}", name)
