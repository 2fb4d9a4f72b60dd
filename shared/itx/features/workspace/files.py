"""A workspace's list of files, in pages, so that changing one file reads and writes one page."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha1
from math import ceil

from itx.features.workspace.paths import ROOT, is_within
from itx.platform.records import Record

REGULAR, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000

_PAGE_FILES = 200


class File(Record):
    sha: str
    """Git's id for its content."""
    size: int
    mode: int = REGULAR
    """A link is a file that holds its target's name. It is never followed."""
    blob: str
    bundled: bool = False
    """The blob is a bundle of git objects, of which this is one."""

    @classmethod
    def of(cls, content: bytes, blob: str, mode: int) -> "File":
        sha = sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False)
        return cls(sha=sha.hexdigest(), size=len(content), mode=mode, blob=blob)


class Listing(Record):
    """What a page's blob holds."""

    files: dict[str, File]


class StoredPage(Record):
    first: str
    """The page's first path. The page covers every path from here to the next page's first."""
    count: int
    size: int
    blob: str


Page = StoredPage | dict[str, File]
"""A page that has no blob of its own is held in memory, sorted by path."""


@dataclass(frozen=True, eq=False)
class Files(Mapping[str, File]):
    """Files by path. It never changes, and loads a page only when that is needed."""

    pages: Sequence[Page]
    load: Callable[[StoredPage], dict[str, File]]

    def __getitem__(self, path: str) -> File:
        if not self.pages:
            raise KeyError(path)
        return self.opened(self.pages[self._index_of(path)])[path]

    def __iter__(self) -> Iterator[str]:
        return (path for page in self.pages for path in self.opened(page))

    def __len__(self) -> int:
        return sum(page.count if isinstance(page, StoredPage) else len(page) for page in self.pages)

    @property
    def size(self) -> int:
        return sum(
            page.size if isinstance(page, StoredPage) else size_of(page) for page in self.pages
        )

    def within(self, folder: str) -> Iterator[tuple[str, File]]:
        """The file at a path, or those in the folder there, in order."""
        if folder in self:
            yield folder, self[folder]
        start = "" if folder == ROOT else f"{folder}/"
        for page in self.pages[self._index_of(start) :]:
            for path, file in self.opened(page).items():
                if path >= start:
                    if not is_within(path, folder):
                        return
                    yield path, file

    def changed(self, changes: Mapping[str, File | None]) -> "Files":
        """None deletes a file."""
        by_page: dict[int, dict[str, File | None]] = {}
        for path, file in changes.items():
            by_page.setdefault(self._index_of(path), {})[path] = file
        pages: list[Page] = []
        for index, page in enumerate(self.pages or [{}]):
            if index in by_page:
                pages += paged({**self.opened(page), **by_page[index]})
            elif page:
                pages.append(page)
        return Files(pages, self.load)

    def opened(self, page: Page) -> dict[str, File]:
        return self.load(page) if isinstance(page, StoredPage) else page

    def apart_from(self, other: "Files") -> Iterator[File]:
        """The files of the pages that the other does not share."""
        shared = {id(page) for page in other.pages}
        for page in self.pages:
            if id(page) not in shared:
                yield from self.opened(page).values()

    def _index_of(self, path: str) -> int:
        return max(bisect_right(self.pages, path, key=first_of) - 1, 0)


def paged(files: Mapping[str, File | None]) -> list[Page]:
    """Pages of even size, so that one which has just been split has room."""
    kept = [(path, file) for path in sorted(files) if (file := files[path])]
    if not kept:
        return []
    step = ceil(len(kept) / ceil(len(kept) / _PAGE_FILES))
    return [dict(kept[start : start + step]) for start in range(0, len(kept), step)]


def first_of(page: Page) -> str:
    return page.first if isinstance(page, StoredPage) else next(iter(page))


def size_of(files: Mapping[str, File]) -> int:
    return sum(file.size for file in files.values())
