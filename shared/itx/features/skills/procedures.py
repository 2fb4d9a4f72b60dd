"""Listing, reading, storing and deleting skills."""

from dataclasses import dataclass

from itx.api.caller import Caller
from itx.api.paging import Paged, sorted_page
from itx.api.procedure import Done, procedure
from itx.features.skills.records import Skill, SkillName, SkillSummary
from itx.features.skills.store import Skills
from itx.platform.records import Input, Record


class OneSkill(Input):
    name: SkillName


class SkillList(Record):
    skills: list[SkillSummary]
    next: str | None


@dataclass(frozen=True)
class SkillProcedures:
    skills: Skills

    @procedure("skills.list", "GET /skills", role="viewer")
    def list_skills(self, caller: Caller, args: Paged) -> SkillList:
        """The names and descriptions of the project's skills."""
        shelf = self.skills.shelf(caller.project)
        found, following = sorted_page(shelf.skills, lambda each: each.name, args)
        return SkillList(skills=found, next=following)

    @procedure("skills.get", "GET /skills/{name}")
    def get(self, caller: Caller, args: OneSkill) -> Skill:
        """A skill with all its files."""
        return self.skills.require(caller.project, args.name)

    @procedure("skills.put", "PUT /skills/{name}", audit="name")
    def put(self, caller: Caller, args: Skill) -> SkillSummary:
        """Add a skill, or replace it with all its files."""
        return self.skills.put(caller.project, args)

    @procedure("skills.delete", "DELETE /skills/{name}", audit="name")
    def delete(self, caller: Caller, args: OneSkill) -> Done:
        """Delete a skill."""
        self.skills.delete(caller.project, args.name)
        return Done()
