"""What `status`, `diff`, `add` and `commit` do with a checkout."""

from collections.abc import Iterable
from functools import cached_property

from itx.contexts.calls import Call
from itx.features.workspace import lines
from itx.features.workspace.arguments import Author, Change, Diff, Status
from itx.features.workspace.files import LINK, File
from itx.features.workspace.ignoring import Ignoring
from itx.features.workspace.manifest import Checkout, Commit, Manifest
from itx.features.workspace.objects import Objects, TreeEntry
from itx.features.workspace.paths import folders_of, is_within, relative
from itx.features.workspace.storage import Bundle, GitObject, Storage
from itx.platform.errors import ItxError


class Worktree:
    """One checkout's three states: committed, in the index, and in the workspace's files."""

    def __init__(self, storage: Storage, manifest: Manifest, folder: str | None) -> None:
        self._storage, self.manifest = storage, manifest
        self.folder, self.checkout = manifest.find_checkout(folder)
        names = (self.checkout.own_bundle, self.checkout.cloned_bundle)
        self.own, self.fetched = (storage.bundle(name) if name else None for name in names)
        self._objects = Objects(self.own, self.fetched, storage.limits)

    def status(self) -> Status:
        working = self._unignored
        staged, unstaged = (
            _changes(self.committed_entries, self._index),
            _changes(self._index, working),
        )
        return Status(
            dir=self.folder or "/",
            branch=self.checkout.branch,
            commit=self.checkout.head,
            clean=not staged and not unstaged,
            staged=staged,
            unstaged=unstaged,
            unpushed=len(self.checkout.history) - self.checkout.pushed,
        )

    def diff(self, args: Diff) -> str:
        old = self._objects.files(self.checkout.commit_of(args.base))
        new = self._index if args.staged else self._unignored
        loose = {
            it.sha: it for it in [*self.working.values(), *self.checkout.staged.values()] if it
        }

        def content(entry: TreeEntry | None) -> bytes | None:
            if entry and entry.sha in loose:
                return self._storage.content(loose[entry.sha])
            return self._objects.content(entry.sha) if entry else None

        either = old | new
        wanted = set(map(self._in_repository, args.cleaned))
        paths = (each.path for each in _changes(old, new))
        return "".join(
            lines.patch(path, content(old.get(path)), content(new.get(path)), either[path].mode)
            for path in paths
            if not wanted.isdisjoint([path, *folders_of(path)])
        )

    def added(self, paths: Iterable[str], force: bool) -> Manifest:
        staged = dict(self.checkout.staged)
        for given in map(self._in_repository, paths):
            matches = {path for path in {*self.working, *self._index} if is_within(path, given)}
            if given and not matches and not any(is_within(path, given) for path in staged):
                raise ItxError("NOT_FOUND", f"The repository has no file or folder {given}.")
            if not force:
                matches = self._without_ignored(matches, given)
            # A file that has become a folder must leave the index as its contents enter.
            for path in matches | {each for each in folders_of(given) if each in self._index}:
                file = self.working.get(path)
                staged[path] = file
                if (file and TreeEntry.of(file)) == self.committed_entries.get(path):
                    del staged[path]
        return self.manifest.with_checkout(self.folder, self.checkout.replace(staged=staged))

    def committed(self, call: Call, message: str, author: Author) -> Manifest:
        """The commit takes the call's time, so the same call always makes the same commit."""
        checkout, objects = self.checkout, self._objects
        if not checkout.staged:
            raise ItxError("CONFLICT", "Nothing is staged. Change a file and call git.add first.")
        for file in filter(None, checkout.staged.values()):
            objects.add_file(self._storage.content(file))
        changes = {
            path: TreeEntry.of(file) if file else None for path, file in checkout.staged.items()
        }
        tree = objects.changed_tree(checkout.head, changes)
        parents = [checkout.head] if checkout.head else []
        sha = objects.commit(tree, parents, author, call.issued_at, message)
        committed = self.with_commit(checkout.replace(staged={}), objects, sha, call)
        return self.manifest.with_checkout(self.folder, committed)

    def with_commit(self, checkout: Checkout, objects: Objects, sha: str, call: Call) -> Checkout:
        """Put a commit that `objects` has made at the end of the branch."""
        bundle = Bundle.of(objects.made.values(), after=self.own)
        return checkout.replace(
            history=[*checkout.history, Commit(sha=sha, call_id=call.id)],
            own_bundle=self._storage.keep(bundle.data),
            bundle_bytes=len(bundle.data),
        )

    def missing_from(self, theirs: str | None) -> Iterable[GitObject]:
        """The objects to push to a branch that is at `theirs`. Only a fast-forward is pushed."""
        if theirs is not None and theirs not in self._objects.ancestors(self.checkout.head):
            raise ItxError(
                "CONFLICT",
                "The remote branch has commits that this clone lacks, so nothing was pushed. Call "
                "git.pull first, or push to a new branch with { branch }.",
            )
        sent = self._objects.own_within(theirs)
        own = self._objects.own_within(self.checkout.head)
        return [each for sha, each in own.items() if sha not in sent]

    def _without_ignored(self, matches: set[str], given: str) -> set[str]:
        kept = matches - self._ignored
        if given and matches and not kept and self._ignoring.excludes(given, given not in matches):
            raise ItxError(
                "CONFLICT",
                f"{given} is excluded by a .gitignore, so nothing was staged. To stage it all the "
                "same, add force: true.",
            )
        return kept

    def _in_repository(self, path: str) -> str:
        """A path that names nothing in the repository may be the one given to `writeFile`."""
        if any(is_within(each, path) for each in [*self.working, *self._index]):
            return path
        return relative(path, self.folder) if is_within(path, self.folder) else path

    @cached_property
    def committed_entries(self) -> dict[str, TreeEntry]:
        return self._objects.files(self.checkout.head)

    @cached_property
    def _index(self) -> dict[str, TreeEntry]:
        staged = self.checkout.staged
        kept = {path: entry for path, entry in self.committed_entries.items() if path not in staged}
        return kept | {path: TreeEntry.of(file) for path, file in staged.items() if file}

    @cached_property
    def working(self) -> dict[str, File]:
        return {
            relative(path, self.folder): file
            for path, file in self.manifest.files.within(self.folder)
            if self.manifest.checkout_of(path) == self.folder
        }

    @cached_property
    def _unignored(self) -> dict[str, TreeEntry]:
        files = self.working.items()
        return {path: TreeEntry.of(file) for path, file in files if path not in self._ignored}

    @cached_property
    def _ignored(self) -> set[str]:
        """A file that is in the index is tracked, whatever the patterns say."""
        return set(filter(self._ignoring.excludes, self.working.keys() - self._index.keys()))

    @cached_property
    def _ignoring(self) -> Ignoring:
        def read(path: str) -> bytes:
            file = self.working.get(path)
            return self._storage.content(file) if file and file.mode != LINK else b""

        return Ignoring(read)


def _changes(old: dict[str, TreeEntry], new: dict[str, TreeEntry]) -> list[Change]:
    return [
        Change(
            path=path,
            change="added" if path not in old else "modified" if path in new else "deleted",
        )
        for path in sorted({*old, *new})
        if old.get(path) != new.get(path)
    ]
