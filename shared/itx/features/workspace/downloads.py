"""Fetching a thread's file: one that was attached or sent, or one in its workspace."""

from dataclasses import dataclass
from functools import partial

from pydantic import Field

from itx.agents.attachments import Attachment, Attachments
from itx.api.agents import OneAgent
from itx.api.caller import Caller
from itx.api.downloads import Download
from itx.api.procedure import ProcedureTable, procedure
from itx.contexts.registry import Registry
from itx.features.workspace.manifest import Manifest
from itx.features.workspace.paths import clean
from itx.features.workspace.storage import Storages
from itx.platform.errors import ItxError


class OneFile(OneAgent):
    path: str = Field(description="Such as `inbox/sales.csv`, or a `path` that an event gives.")


@dataclass(frozen=True)
class DownloadProcedures:
    storages: Storages
    attachments: Attachments
    registry: Registry
    procedures: ProcedureTable

    @procedure(
        "files.download",
        "GET /agents/{agent}/files/{path}",
        role="viewer",
        access="agent",
        capability="agents",
    )
    def download(self, caller: Caller, args: OneFile) -> Download:
        """A file's bytes. On AWS, one of over 4 MB is a redirect to the bucket."""
        thread, path = caller.thread(args.agent), clean(args.path)
        missing = ItxError("NOT_FOUND", f"The agent {thread.name} has no file {path or '/'}.")
        if kept := self.attachments.at(thread.head, path):
            return self._kept(kept)
        if thread.state.context_id is None:
            raise missing
        scope = self.registry.scope(caller.project, thread.state.context_id)
        if kept := self.attachments.find(scope, path):  # A sub-agent has its parent's too.
            return self._kept(kept)
        storage = self.storages.of(scope.context)

        def view(manifest: Manifest) -> Download:
            # A clone may have needed a credential, so seeing the thread is not enough.
            if manifest.checkout_of(path) is not None and self._runs_no_scripts(caller):
                raise ItxError(
                    "FORBIDDEN",
                    f"{path} is in a cloned repository, which only those who may run scripts in "
                    "the agent can read. The agent can send it in a message.",
                )
            if (file := manifest.files.get(path)) is None:
                raise missing
            return Download.of(storage.opened(manifest, path), partial(storage.link, file))

        return storage.read(view)

    def _kept(self, file: Attachment) -> Download:
        link = partial(self.storages.blobs.download_link, file.blob)
        return Download.of(self.attachments.opened(file), link)

    def _runs_no_scripts(self, caller: Caller) -> bool:
        return self.procedures["executions.run"].refusal(caller) is not None
