"""A project's skills, each changed together with the list of them."""

from contextlib import suppress
from dataclasses import dataclass

from itx.features.skills.records import (
    MAX_SKILLS,
    Shelf,
    Skill,
    SkillSummary,
    shelf_key,
    skill_key,
)
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.records import Record
from itx.platform.store import Store, put, retry_on_conflict, unchanged
from itx.platform.table import ConditionFailed, Delete


class _Revision(Record):
    id: str
    """Blobs are named by content. Without this id, freeing the old blob could delete the new."""
    skill: Skill


def no_such_skill(name: str, advice: str = "") -> ItxError:
    return ItxError("NOT_FOUND", f"There is no skill {name[:100]}.{advice}")


@dataclass(frozen=True)
class Skills:
    store: Store

    def shelf(self, project: str) -> Shelf:
        return self.store.read(shelf_key(project), Shelf) or Shelf()

    def require(self, project: str, name: str) -> Skill:
        if found := self.store.read(skill_key(project, name), _Revision):
            return found.skill
        raise no_such_skill(name)

    def put(self, project: str, skill: Skill) -> SkillSummary:
        summary = skill.summary()
        self._replace(project, skill.name, (summary, _Revision(id=new_id("rev"), skill=skill)))
        return summary

    def delete(self, project: str, name: str) -> None:
        self._replace(project, name, None)

    def _replace(self, project: str, name: str, new: tuple[SkillSummary, _Revision] | None) -> None:
        key = skill_key(project, name)
        for _ in retry_on_conflict("the project's skills"):
            stored = self.store.get(shelf_key(project), Shelf)
            (old,) = self.store.table.get([key])
            if not (old or new):
                raise no_such_skill(name)
            listed = [each for each in (stored.value.skills if stored else []) if each.name != name]
            listed = sorted([*listed, new[0]] if new else listed, key=lambda each: each.name)
            if len(listed) > MAX_SKILLS:
                message = f"The project is at its limit of {MAX_SKILLS} skills. Delete one."
                raise ItxError("LIMIT_EXCEEDED", message, {"limit": MAX_SKILLS})
            shelf = put(shelf_key(project), Shelf(skills=listed), unchanged(stored))
            with suppress(ConditionFailed):
                self.store.write(shelf, put(key, new[1]) if new else Delete(key))
                if old:
                    self.store.release(old)
                return
