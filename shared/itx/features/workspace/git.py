"""What git's commands do to a manifest, and the trees and commits that they read and make."""

import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from dulwich import objects as git
from dulwich.objects import S_ISGITLINK, ObjectID, ShaFile, Tree

from itx.access.egress import Egress
from itx.contexts.calls import Call
from itx.contexts.reach import host_of
from itx.features.workspace.arguments import Author, Change, Status
from itx.features.workspace.files import EXECUTABLE, LINK, REGULAR, File
from itx.features.workspace.ignoring import Ignoring
from itx.features.workspace.manifest import Checkout, Commit, Manifest, WorkspaceLimits
from itx.features.workspace.paths import (
    MAX_PATH_CHARS,
    folders_of,
    is_usable_name,
    is_within,
    join,
    relative,
)
from itx.features.workspace.procedures import GitSource
from itx.features.workspace.remote import GitRemote, Tip
from itx.features.workspace.storage import Bundle, GitObject, Storage
from itx.platform.errors import ItxError
from itx.platform.table import Put
from itx.platform.taint import Taint

S = TypeVar("S", bound=ShaFile)

_ENTRIES_A_FILE = 3


class TreeEntry(NamedTuple):
    mode: int
    sha: str


@dataclass(frozen=True)
class Git:
    """The git operations of `ctx.workspace`. They are apart because they need dulwich."""

    egress: Egress

    def clone(
        self, call: Call, storage: Storage, folder: str, source: GitSource, receipt: Put | None
    ) -> None:
        storage.read(lambda now: _check_vacant(now, folder))
        is_trusted = call.scope.trusts_url(source.url) or call.scope.trusts("workspace")
        host = host_of(source.url) or "git"
        taint = None if is_trusted else Taint.of("repository", host, call.issued_at)
        call.take_in(taint)
        tip = self.remote(call, storage, source.url, source.as_headers()).fetch_tip(source.branch)

        def edit(old: Manifest) -> Manifest:
            return _with_clone(storage, old.replace(taint=old.taint or taint), folder, source, tip)

        storage.change(edit, receipt)

    def remote(self, call: Call, storage: Storage, url: str, headers: dict[str, str]) -> GitRemote:
        return GitRemote(self.egress, call, url, headers, storage.limits)

    def worktree(self, storage: Storage, manifest: Manifest, folder: str | None) -> "Worktree":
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
    for path, (mode, sha) in Objects([tip.bundle], storage.limits).files(tip.sha).items():
        if sha not in tip.bundle:
            raise ItxError("UPSTREAM", f"The remote did not send the content of {path}.")
        size = tip.bundle.size_of(sha)
        files[join(folder, path)] = File(sha=sha, size=size, mode=mode, blob=blob, bundled=True)
    checkout = checkout.replace(history=[Commit(sha=tip.sha)], pushed=1, cloned_bundle=blob)
    return manifest.replace(files=manifest.files.changed(files)).with_checkout(folder, checkout)


class Worktree:
    """One checkout's three states: committed, in the index, and in the workspace's files."""

    def __init__(self, storage: Storage, manifest: Manifest, folder: str | None) -> None:
        self._storage, self._manifest = storage, manifest
        self.folder, self.checkout = manifest.find_checkout(folder)
        names = (self.checkout.own_bundle, self.checkout.cloned_bundle)
        self._own, cloned = (storage.bundle(name) if name else None for name in names)
        self._objects = Objects([each for each in (self._own, cloned) if each], storage.limits)

    def status(self) -> Status:
        working = {
            path: _entry(file) for path, file in self._working.items() if path not in self._ignored
        }
        staged, unstaged = _changes(self._committed, self._index), _changes(self._index, working)
        return Status(
            dir=self.folder or "/",
            branch=self.checkout.branch,
            commit=self.checkout.head,
            clean=not staged and not unstaged,
            staged=staged,
            unstaged=unstaged,
            unpushed=len(self.checkout.history) - self.checkout.pushed,
        )

    def added(self, paths: Iterable[str], force: bool) -> Manifest:
        staged = dict(self.checkout.staged)
        for given in map(self._in_repository, paths):
            matches = {path for path in {*self._working, *self._index} if is_within(path, given)}
            if given and not matches and not any(is_within(path, given) for path in staged):
                raise ItxError("NOT_FOUND", f"The repository has no file or folder {given}.")
            if not force:
                matches = self._without_ignored(matches, given)
            # A file that has become a folder must leave the index as its contents enter.
            for path in matches | {each for each in folders_of(given) if each in self._index}:
                file = self._working.get(path)
                staged[path] = file
                if (file and _entry(file)) == self._committed.get(path):
                    del staged[path]
        return self._with(staged=staged)

    def committed(self, call: Call, message: str, author: Author) -> Manifest:
        """The commit takes the call's time, so the same call always makes the same commit."""
        checkout, objects = self.checkout, self._objects
        if not checkout.staged:
            raise ItxError("CONFLICT", "Nothing is staged. Change a file and call git.add first.")
        for file in filter(None, checkout.staged.values()):
            objects.add(git.Blob.from_string(self._storage.content(file)))
        changes = {path: _entry(file) if file else None for path, file in checkout.staged.items()}
        commit = git.Commit()
        commit.tree = objects.changed_tree(checkout.head, changes)
        commit.parents = [ObjectID(checkout.head.encode())] if checkout.head else []
        commit.author = commit.committer = f"{author.name} <{author.email}>".encode()
        commit.author_time = commit.commit_time = int(call.issued_at)
        commit.author_timezone = commit.commit_timezone = 0
        commit.message = message.strip().encode() + b"\n"
        sha = objects.add(commit).decode()
        bundle = Bundle.of(objects.made, after=self._own)
        return self._with(
            staged={},
            history=[*checkout.history, Commit(sha=sha, call_id=call.id, objects=bundle.count)],
            own_bundle=self._storage.keep(bundle.data),
            bundle_bytes=len(bundle.data),
        )

    def missing_from(self, theirs: str | None) -> Iterable[GitObject]:
        """The objects to push to a branch that is at `theirs`. Only a fast-forward is pushed."""
        known = {commit.sha: commit.objects for commit in self.checkout.history}
        if theirs is not None and theirs not in known:
            raise ItxError(
                "CONFLICT",
                "The remote branch has commits that this clone lacks, so nothing was pushed. Push "
                "to a new branch with { branch }, or clone again and repeat the change.",
            )
        return self._own.since(known[theirs] if theirs else 0) if self._own else ()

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
        if any(is_within(each, path) for each in [*self._working, *self._index]):
            return path
        return relative(path, self.folder) if is_within(path, self.folder) else path

    @cached_property
    def _committed(self) -> dict[str, TreeEntry]:
        return self._objects.files(self.checkout.head)

    @cached_property
    def _index(self) -> dict[str, TreeEntry]:
        staged = self.checkout.staged
        kept = {path: entry for path, entry in self._committed.items() if path not in staged}
        return kept | {path: _entry(file) for path, file in staged.items() if file}

    @cached_property
    def _working(self) -> dict[str, File]:
        return {
            relative(path, self.folder): file
            for path, file in self._manifest.files.within(self.folder)
            if self._manifest.checkout_of(path) == self.folder
        }

    @cached_property
    def _ignored(self) -> set[str]:
        """A file that is in the index is tracked, whatever the patterns say."""
        return set(filter(self._ignoring.excludes, self._working.keys() - self._index.keys()))

    @cached_property
    def _ignoring(self) -> Ignoring:
        def read(path: str) -> bytes:
            file = self._working.get(path)
            return self._storage.content(file) if file and file.mode != LINK else b""

        return Ignoring(read)

    def _with(self, **changes: object) -> Manifest:
        return self._manifest.with_checkout(self.folder, self.checkout.replace(**changes))


def _entry(file: File) -> TreeEntry:
    return TreeEntry(file.mode, file.sha)


def _changes(old: dict[str, TreeEntry], new: dict[str, TreeEntry]) -> list[Change]:
    return [
        Change(
            path=path,
            change="added" if path not in old else "modified" if path in new else "deleted",
        )
        for path in sorted({*old, *new})
        if old.get(path) != new.get(path)
    ]


class Objects:
    """Reads and makes git's trees, over a checkout's bundles."""

    def __init__(self, bundles: Sequence[Bundle], limits: WorkspaceLimits) -> None:
        self._bundles = bundles
        self._limits = limits
        self.made: list[GitObject] = []

    def files(self, commit: str | None) -> dict[str, TreeEntry]:
        """A submodule, or a name that no path can have, is left out here and kept in commits."""
        found = {}
        folders = [("", self._root(commit))]
        entries = 0
        while folders:
            folder, tree = folders.pop()
            # A few small trees that hold each other many times can spell billions of paths.
            entries += len(tree)
            self._limits.check(files=entries // _ENTRIES_A_FILE)
            for path, entry in _usable(folder, tree):
                if stat.S_ISDIR(entry.mode):
                    folders.append((path, self._read(entry.sha, Tree)))
                else:
                    found[path] = entry
        return found

    def changed_tree(self, commit: str | None, changes: dict[str, TreeEntry | None]) -> ObjectID:
        return self.add(self._changed(self._root(commit), changes))

    def add(self, made: ShaFile) -> ObjectID:
        sha = made.id.decode()
        if not any(sha in bundle for bundle in self._bundles):
            self.made.append(GitObject(sha, made.type_num, made.as_raw_string()))
        return made.id

    def _changed(self, tree: Tree, changes: dict[str, TreeEntry | None]) -> Tree:
        """Deletions come first and files last, since a file and a folder may swap places."""
        below: dict[bytes, dict[str, TreeEntry | None]] = defaultdict(dict)
        files: dict[bytes, TreeEntry] = {}
        for path, entry in changes.items():
            first, _, rest = path.partition("/")
            if rest:
                below[first.encode()][rest] = entry
            elif entry:
                files[first.encode()] = entry
            else:
                del tree[first.encode()]
        for name, inner in below.items():
            is_folder = name in tree and stat.S_ISDIR(tree[name][0])
            old = self._read(tree[name][1].decode(), Tree) if is_folder else Tree()
            if len(new := self._changed(old, inner)):
                tree[name] = stat.S_IFDIR, self.add(new)
            elif is_folder:
                del tree[name]
        for name, file in files.items():
            tree[name] = file.mode, ObjectID(file.sha.encode())
        return tree

    def _root(self, commit: str | None) -> Tree:
        return self._read(self._read(commit, git.Commit).tree.decode(), Tree) if commit else Tree()

    def _read(self, sha: str, kind: type[S]) -> S:
        stored = next((bundle[sha] for bundle in self._bundles if sha in bundle), None)
        found = stored and ShaFile.from_raw_string(stored.kind, stored.content)
        if not isinstance(found, kind):
            raise ItxError("UPSTREAM", f"The repository is damaged: it lacks the object {sha}.")
        return found


def _usable(folder: str, tree: Tree) -> Iterator[tuple[str, TreeEntry]]:
    for raw, mode, sha in tree.items():
        name = raw.decode(errors="surrogateescape")
        path = join(folder, name)
        if is_usable_name(name) and len(path) <= MAX_PATH_CHARS and not S_ISGITLINK(mode):
            yield path, TreeEntry(_canonical(mode), sha.decode())


def _canonical(mode: int) -> int:
    if stat.S_ISDIR(mode):
        return stat.S_IFDIR
    if stat.S_ISLNK(mode):
        return LINK
    return EXECUTABLE if mode & stat.S_IXUSR else REGULAR
