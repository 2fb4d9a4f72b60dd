"""The `skills` folder of a set-up."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from itx.apply.documents import Place, Problem, Unreadable
from itx.apply.kinds import PRESET, Fields, Kind, Stage
from itx.apply.sections import Section, SetupEntry
from itx.client.json_client import JsonClient
from itx.features.skills.folder import SkillFolder, visible_in
from itx.features.skills.records import MAIN_FILE, Skill
from itx.platform.ids import digest
from itx.platform.jsontext import Json
from itx.platform.spelling import suggestion


class _Skills(Kind):
    def in_diff(self, fields: Fields) -> Fields:
        """A skill may have megabytes of references, so only SKILL.md is shown line by line."""
        contents = {**fields.get("files", {}), **fields.get("binaryFiles", {})}
        return {
            path: text if path == MAIN_FILE else f"(a file, {digest(text)[:8]})"
            for path, text in contents.items()
        }

    def _list(self, client: JsonClient) -> Iterable[Json]:
        return (client.call("skills.get", name=each["name"]) for each in super()._list(client))


SKILL = _Skills("skill", "skills", Skill, "name", Stage.ACCESS)


def _read(
    folder: Path, problems: list[Problem], warnings: list[Problem]
) -> Iterator[tuple[Skill, Place]]:
    for path in visible_in(folder):
        try:
            if path.is_dir():
                yield SkillFolder(path, warnings).read(), Place(str(path))
            elif path.name.lower() == "skill.md":
                raise Unreadable(Place(str(path)), f"Move this to skills/NAME/{MAIN_FILE}.")
        except Unreadable as unreadable:
            problems.append(unreadable.problem)


def _unknown_skills(entries: Iterable[SetupEntry]) -> Iterator[Problem]:
    """These are only warnings, since another set-up may have the skill."""
    entries = list(entries)
    names = [each.fields["name"] for each in entries if each.kind is SKILL]
    for preset in (each for each in entries if each.kind is PRESET):
        for name in sorted({*preset.fields.get("skills", [])} - {*names}):
            message = f"This set-up has no skill {name}.{suggestion(name, names)}"
            yield preset.problem(message, "skills")


SECTION = Section(
    "skills",
    "Instructions that agents read when they need them.",
    SKILL,
    Skill,
    warnings=_unknown_skills,
    read_folder=_read,
)
