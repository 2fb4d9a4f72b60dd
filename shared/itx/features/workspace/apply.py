"""The `repository` section of a set-up."""

from collections.abc import Iterable

from itx.apply.kinds import Kind, Stage
from itx.apply.sections import HeldCalls, Section, secrets_in_headers
from itx.client.json_client import JsonClient
from itx.features.workspace.procedures import Repository
from itx.platform.jsontext import Json


class _Repository(Kind):
    def _list(self, client: JsonClient) -> Iterable[Json]:
        return filter(None, [client.call("repository.get")["repository"]])


SECTION = Section(
    "repository",
    "What empty workspaces clone.",
    _Repository("repository", "repository", Repository, None, Stage.ACCESS),
    Repository,
    secrets=secrets_in_headers,
)
HELD_CALLS = HeldCalls("workspace", "a git push with a secret")
