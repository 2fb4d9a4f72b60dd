"""A workspace's files and checkouts, without their bytes. One record makes each change atomic."""

import dataclasses
from typing import Any

from pydantic import PositiveInt

from itx.features.workspace.files import File, Files, StoredPage
from itx.features.workspace.paths import ROOT, folders_of, is_within, join
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.settings import MB, Settings, readable_size
from itx.platform.taint import OLDER, Taint

_KEPT_TIPS = 100


class WorkspaceLimits(Settings):
    max_workspace_files: PositiveInt = 10_000
    max_workspace_bytes: PositiveInt = 500 * MB
    max_clone_bytes: PositiveInt = 50 * MB
    """A clone is unpacked in the runner's memory, so it may be less than a workspace holds."""

    def check_clone(self, size: int) -> None:
        self.check(size=size)
        self.check_count(
            "The repository", size, "bytes", "max_clone_bytes", "Clone a smaller one, or raise it."
        )

    def check(self, files: int = 0, size: int = 0) -> None:
        if files > self.max_workspace_files:
            limit, field = f"{self.max_workspace_files:,} files", "max_workspace_files"
        elif size > self.max_workspace_bytes:
            limit, field = readable_size(self.max_workspace_bytes), "max_workspace_bytes"
        else:
            return
        raise ItxError(
            "LIMIT_EXCEEDED",
            f"The workspace would be over its limit of {limit} ({self.variable(field)}).",
            {"limit": getattr(self, field)},
        )


class Commit(Record):
    sha: str
    call_id: str | None = None


class Branch(Record):
    """A branch that is not checked out. Its fields are as a Checkout's."""

    history: list[Commit]
    pushed: int


class Checkout(Record):
    """A shallow clone, and what has been committed on top of it."""

    url: str
    headers: dict[str, str]
    branch: str
    history: list[Commit] = []
    """Oldest first, starting with one that was fetched, unless the remote was empty."""
    pushed: int = 0
    """How much of the history the remote is known to have."""
    other_branches: dict[str, Branch] = {}
    seen: dict[str, list[str]] = {}
    """Read it through `tips`."""
    cloned_bundle: str | None = None
    """All that has been fetched, for every branch."""
    own_bundle: str | None = None
    bundle_bytes: int = 0
    """The size of `own_bundle`."""
    staged: dict[str, File | None] = {}
    """How the index differs from the last commit. None is a deletion."""

    @property
    def head(self) -> str | None:
        return self.history[-1].sha if self.history else None

    @property
    def branches(self) -> list[str]:
        return sorted([self.branch, *self.other_branches])

    @property
    def tips(self) -> dict[str, list[str]]:
        """Where each of the remote's branches has been seen, oldest first."""
        is_as_cloned = self.cloned_bundle and self.history and not self.seen
        return {self.branch: [self.history[0].sha]} if is_as_cloned else self.seen

    def having_seen(self, branch: str, sha: str) -> "Checkout":
        tips = self.tips
        earlier = [each for each in tips.get(branch, []) if each != sha]
        return self.replace(seen={**tips, branch: [*earlier, sha][-_KEPT_TIPS:]})

    def commit_of(self, name: str | None) -> str | None:
        """The last commit of a branch, of `origin/BRANCH`, or by default of the current one."""
        if name is None or name in ("HEAD", self.branch):
            return self.head
        if other := self.other_branches.get(name):
            return other.history[-1].sha if other.history else None
        if tips := self.tips.get(name.removeprefix("origin/")):
            return tips[-1]
        raise ItxError("NOT_FOUND", f"This clone has no branch {name}. See git.branches().")

    def without_branch(self, name: str, force: bool) -> "Checkout":
        if name == self.branch:
            raise ItxError("CONFLICT", f"{name} is checked out. Switch to another branch first.")
        others = dict(self.other_branches)
        if (gone := others.pop(name, None)) is None:
            raise ItxError("NOT_FOUND", f"This clone has no branch {name}. See git.branches().")
        if gone.pushed < len(gone.history) and not force:
            raise ItxError(
                "CONFLICT",
                f"{name} has commits that are not pushed. To lose them, add force: true.",
            )
        return self.replace(other_branches=others)


class StoredManifest(Record):
    revision: int = 0
    """A large manifest's blob is named for its content, so no two may be equal."""
    files: dict[str, File] = {}
    """All the files, if they fit one page. Format 1 kept any number here."""
    pages: list[StoredPage] = []
    checkouts: dict[str, Checkout] = {}
    taint: Taint | None = OLDER


@dataclasses.dataclass(frozen=True)
class Manifest:
    revision: int
    files: Files
    checkouts: dict[str, Checkout]
    """The key is the checkout's folder."""
    taint: Taint | None
    """It holds for all the files, until the workspace is emptied."""

    def replace(self, **changes: Any) -> "Manifest":
        return dataclasses.replace(self, **changes)

    @property
    def is_empty(self) -> bool:
        return not self.files and not self.checkouts

    @property
    def size(self) -> int:
        own = sum(checkout.bundle_bytes for checkout in self.checkouts.values())
        return own + self.files.size + sum(file.size for file in self._only_staged)

    def blobs_apart_from(self, other: "Manifest") -> set[str]:
        """Its blobs, leaving out the files that are only in pages which it shares with `other`."""
        bundles = (b for c in self.checkouts.values() for b in (c.cloned_bundle, c.own_bundle) if b)
        pages = (page.blob for page in self.files.pages if isinstance(page, StoredPage))
        files = [*self.files.apart_from(other.files), *self._only_staged]
        # A bundle belongs to its checkout, whose files go when it does.
        return {*bundles, *pages, *(file.blob for file in files if not file.bundled)}

    @property
    def _only_staged(self) -> list[File]:
        """The staged files that have since been changed or deleted."""
        return [
            file
            for folder, checkout in self.checkouts.items()
            for path, file in checkout.staged.items()
            if file and self.files.get(join(folder, path)) != file
        ]

    def file(self, path: str) -> File:
        if path not in self.files:
            what = "is a folder" if self.holds(path) else "does not exist"
            raise ItxError(
                "NOT_FOUND", f"The file {path or '/'} {what}. ctx.workspace.list() gives the files."
            )
        return self.files[path]

    def holds(self, folder: str) -> bool:
        return any(self.files.within(folder)) or any(is_within(at, folder) for at in self.checkouts)

    def check_folders_of(self, path: str) -> None:
        if blocker := next((each for each in folders_of(path) if each in self.files), None):
            raise ItxError("CONFLICT", f"{blocker} is a file, so it cannot hold {path}.")

    def with_file(self, path: str, file: File) -> "Manifest":
        if path == ROOT or (path not in self.files and self.holds(path)):
            raise ItxError("CONFLICT", f"{path or '/'} is a folder. Name a file in it.")
        self.check_folders_of(path)
        return self.replace(files=self.files.changed({path: file}))

    def without(self, path: str) -> "Manifest":
        if path != ROOT and not self.holds(path):
            raise ItxError("NOT_FOUND", f"There is no file or folder {path}.")
        return self.replace(
            files=self.files.changed({at: None for at, _ in self.files.within(path)}),
            checkouts={at: each for at, each in self.checkouts.items() if not is_within(at, path)},
        )

    def with_checkout(self, folder: str, checkout: Checkout) -> "Manifest":
        return self.replace(checkouts={**self.checkouts, folder: checkout})

    def checkout_of(self, path: str) -> str | None:
        return next((each for each in folders_of(path) if each in self.checkouts), None)

    def find_checkout(self, folder: str | None) -> tuple[str, Checkout]:
        """Find a folder's checkout. The default is the only checkout, or else the root's."""
        if folder is None:
            folder = next(iter(self.checkouts)) if len(self.checkouts) == 1 else ROOT
        if folder not in self.checkouts:
            others = ", ".join(each or "/" for each in self.checkouts)
            advice = f"Give one of these as dir: {others}." if others else "Use git.clone first."
            raise ItxError("NOT_FOUND", f"There is no repository in {folder or '/'}. {advice}")
        return folder, self.checkouts[folder]
