"""`ctx.skills`: reading the project's skills."""

import posixpath
from dataclasses import dataclass

from itx.agents.agents import Agents
from itx.agents.settings import ProjectSettings
from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.features.skills.records import MAIN_FILE, SkillSummary
from itx.features.skills.store import Skills, no_such_skill
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.spelling import suggestion

_LISTED_FILES = 50


class BinaryFile(Record):
    base64: str


@dataclass(eq=False)
class SkillReader(Builtin):
    name = "skills"
    reach = WITHIN
    yields_name = True
    survives_narrowing = True

    skills: Skills
    agents: Agents

    @method(Effect.READ)
    def read(self, call: Call, name: str, file: str = MAIN_FILE) -> str | BinaryFile:
        """The text of a skill's SKILL.md, or of another of its files. Bytes come as base64."""
        names = [each.name for each in self.list_skills(call)]
        if name not in names:
            raise no_such_skill(name, suggestion(name, names))
        skill = self.skills.require(call.project, name)
        path = posixpath.normpath(file.replace("\\", "/"))
        if path in skill.files:
            return skill.files[path]
        if path in skill.binary_files:
            return BinaryFile(base64=skill.binary_files[path])
        advice = (
            suggestion(path, skill.paths) or f" It has: {', '.join(skill.paths[:_LISTED_FILES])}."
        )
        raise ItxError("NOT_FOUND", f"The skill {name} has no file {file[:300]}.{advice}")

    @method(Effect.READ, path="list")
    def list_skills(self, call: Call) -> list[SkillSummary]:
        """The skills that this agent has."""
        allowed = None
        if root := call.scope.root_agent:
            presets = ProjectSettings.read(call.store, call.project)
            allowed = self.agents.thread(call.project, root).require().settings(presets).skills
        return self.skills.shelf(call.project).among(allowed)
