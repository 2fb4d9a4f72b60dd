"""The trees and commits of a checkout: reading, making and walking them."""

import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from dulwich import objects as git
from dulwich.objects import S_ISGITLINK, ObjectID, ShaFile, Tree

from itx.features.workspace.arguments import Author
from itx.features.workspace.files import EXECUTABLE, LINK, REGULAR, File
from itx.features.workspace.manifest import WorkspaceLimits
from itx.features.workspace.paths import (
    MAX_PATH_CHARS,
    is_usable_name,
    join,
)
from itx.features.workspace.storage import Bundle, GitObject
from itx.platform.errors import ItxError

S = TypeVar("S", bound=ShaFile)

_ENTRIES_A_FILE = 3


class TreeEntry(NamedTuple):
    mode: int
    sha: str

    @classmethod
    def of(cls, file: File) -> "TreeEntry":
        return cls(file.mode, file.sha)


class Objects:
    """Reads and makes git's trees, over a checkout's bundles."""

    def __init__(self, own: Bundle | None, fetched: Bundle | None, limits: WorkspaceLimits) -> None:
        self._own = own
        self._bundles = [each for each in (own, fetched) if each]
        self._limits = limits
        self.made: dict[str, GitObject] = {}

    def content(self, sha: str) -> bytes:
        return self._read(sha, git.Blob).as_raw_string()

    def ancestors(self, commit: str | None) -> set[str]:
        """The commit itself, and as much of its history as the shallow clone knows."""
        found: set[str] = set()
        waiting = [commit] if commit else []
        while waiting:
            if (sha := waiting.pop()) not in found:
                found.add(sha)
                if self._stored(sha):
                    waiting += map(bytes.decode, self._read(sha, git.Commit).parents)
        return found

    def own_within(self, commit: str | None) -> dict[str, GitObject]:
        """What was made here of a commit and its history, and so nothing of another branch."""
        found: dict[str, GitObject] = {}
        waiting = [commit] if commit else []
        while self._own and waiting:
            if (sha := waiting.pop()) not in found and sha in self._own:
                found[sha] = stored = self._own[sha]
                match ShaFile.from_raw_string(stored.kind, stored.content):
                    case git.Commit() as made:
                        waiting += map(bytes.decode, [made.tree, *made.parents])
                    case Tree() as tree:
                        waiting += (entry.sha.decode() for entry in tree.items())
        return found

    def add_file(self, content: bytes) -> str:
        return self.add(git.Blob.from_string(content)).decode()

    def commit(
        self, tree: ObjectID, parents: Sequence[str], author: Author, at: float, message: str
    ) -> str:
        commit = git.Commit()
        commit.tree = tree
        commit.parents = [ObjectID(each.encode()) for each in parents]
        commit.author = commit.committer = f"{author.name} <{author.email}>".encode()
        commit.author_time = commit.commit_time = int(at)
        commit.author_timezone = commit.commit_timezone = 0
        commit.message = message.strip().encode() + b"\n"
        return self.add(commit).decode()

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
            self.made[sha] = GitObject(sha, made.type_num, made.as_raw_string())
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

    def _stored(self, sha: str) -> GitObject | None:
        return next((it[sha] for it in self._bundles if sha in it), self.made.get(sha))

    def _read(self, sha: str, kind: type[S]) -> S:
        stored = self._stored(sha)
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
