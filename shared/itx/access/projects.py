"""Projects: the tenants. Nothing crosses from one to another."""

import re

from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.quota import Quota
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import ConditionFailed, Expect, Key

DEFAULT_PROJECT = "default"
PROJECT_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")

_PARTITION = "projects"


class Project(Record):
    id: str
    created_at: str | None = None
    """It is None for the default project, which nobody created."""


class Projects:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # A project is never deleted, so having seen it once is enough.
        self._known = {DEFAULT_PROJECT: Project(id=DEFAULT_PROJECT)}

    def create(self, id: str) -> Project:
        if not PROJECT_ID.fullmatch(id):
            raise ItxError(
                "BAD_REQUEST",
                f"{id[:80]!r} is not a valid project id. Use 1 to 63 lower-case letters, digits, "
                "'_' and '-', starting with a letter or a digit.",
            )
        exists = ItxError("CONFLICT", f"Project {id!r} already exists. Use it, or pick another id.")
        if id in self._known:
            raise exists
        Quota(self._backend, _PARTITION).admit_row(
            "This installation", "projects", "max_projects", "Use one that exists."
        )
        project = Project(id=id, created_at=iso_time(self._backend.clock.now()))
        try:
            self._backend.store.write(put(Key(_PARTITION, id), project, Expect.ABSENT))
        except ConditionFailed:
            raise exists from None
        self._known[id] = project
        return project

    def require(self, id: str) -> Project:
        if id in self._known:
            return self._known[id]
        if PROJECT_ID.fullmatch(id) and (
            stored := self._backend.store.get(Key(_PARTITION, id), Project)
        ):
            return self._known.setdefault(id, stored.value)
        raise ItxError(
            "NOT_FOUND", f"There is no project {id[:80]!r}. POST /v1/projects creates one."
        )

    def list(self, after: str | None = None, limit: int = 100) -> list[Project]:
        """A page in the order of ids. The last id of one page is `after` for the next."""
        found = self._backend.store.query(_PARTITION, Project, after=after or None, limit=limit)
        page = [stored.value for stored in found]
        if (after or "") < DEFAULT_PROJECT:
            page.append(self._known[DEFAULT_PROJECT])
        return sorted(page, key=lambda project: project.id)[:limit]
