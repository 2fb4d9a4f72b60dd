"""The way in to git's commands, and cloning."""

from dataclasses import dataclass

from itx.access.egress import Egress
from itx.contexts.calls import Call
from itx.contexts.reach import host_of
from itx.features.workspace.branching import Move
from itx.features.workspace.files import File
from itx.features.workspace.manifest import Checkout, Commit, Manifest
from itx.features.workspace.objects import Objects
from itx.features.workspace.paths import join
from itx.features.workspace.procedures import GitSource
from itx.features.workspace.remote import GitRemote, Tip
from itx.features.workspace.storage import Storage
from itx.features.workspace.worktree import Worktree
from itx.platform.errors import ItxError
from itx.platform.table import Put
from itx.platform.taint import Taint


@dataclass(frozen=True)
class Git:
    """The git operations of `ctx.workspace`. They are apart because they need dulwich."""

    egress: Egress

    def clone(
        self, call: Call, storage: Storage, folder: str, source: GitSource, receipt: Put | None
    ) -> None:
        storage.read(lambda now: _check_vacant(now, folder))
        tip, taint = self.fetch(call, storage, source.url, source.as_headers(), source.branch)

        def edit(old: Manifest) -> Manifest:
            return _with_clone(storage, old.replace(taint=old.taint or taint), folder, source, tip)

        storage.change(edit, receipt)

    def fetch(
        self, call: Call, storage: Storage, url: str, headers: dict[str, str], branch: str | None
    ) -> tuple[Tip, Taint | None]:
        """A branch's last commit, and the taint that it brings, which the call has taken in."""
        is_trusted = call.scope.trusts_url(url) or call.scope.trusts("workspace")
        taint = (
            None if is_trusted else Taint.of("repository", host_of(url) or "git", call.issued_at)
        )
        call.take_in(taint)
        return self.remote(call, storage, url, headers).fetch_tip(branch), taint

    def move(self, storage: Storage, tree: Worktree, tip: Tip | None) -> Move:
        return Move(storage, tree, tip)

    def remote(self, call: Call, storage: Storage, url: str, headers: dict[str, str]) -> GitRemote:
        return GitRemote(self.egress, call, url, headers, storage.limits)

    def worktree(self, storage: Storage, manifest: Manifest, folder: str | None) -> Worktree:
        return Worktree(storage, manifest, folder)


def _check_vacant(manifest: Manifest, folder: str) -> None:
    manifest.check_folders_of(folder)
    if manifest.holds(folder):
        raise ItxError(
            "CONFLICT",
            f"The folder {folder or '/'} is not empty. Clone into another with dir, or first call "
            f"ctx.workspace.remove({folder or '/'!r}).",
        )


def _with_clone(
    storage: Storage, manifest: Manifest, folder: str, source: GitSource, tip: Tip
) -> Manifest:
    _check_vacant(manifest, folder)
    checkout = Checkout(url=source.url, headers=source.as_headers(), branch=tip.branch)
    if tip.sha is None or tip.bundle is None:
        return manifest.with_checkout(folder, checkout)
    blob, files = storage.keep(tip.bundle.data), {}
    for path, (mode, sha) in Objects(None, tip.bundle, storage.limits).files(tip.sha).items():
        if sha not in tip.bundle:
            raise ItxError("UPSTREAM", f"The remote did not send the content of {path}.")
        size = tip.bundle.size_of(sha)
        files[join(folder, path)] = File(sha=sha, size=size, mode=mode, blob=blob, bundled=True)
    checkout = checkout.replace(history=[Commit(sha=tip.sha)], pushed=1, cloned_bundle=blob)
    return manifest.replace(files=manifest.files.changed(files)).with_checkout(folder, checkout)
