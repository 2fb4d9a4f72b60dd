"""Moving a checkout to another commit, by a pull or a change of branch. No work is ever lost."""

from collections.abc import Iterable, Mapping

from itx.contexts.calls import Call
from itx.features.workspace import lines
from itx.features.workspace.arguments import Author, Side
from itx.features.workspace.files import LINK, File
from itx.features.workspace.manifest import Branch, Checkout, Commit, Manifest
from itx.features.workspace.objects import Objects, TreeEntry
from itx.features.workspace.paths import folders_of, join
from itx.features.workspace.remote import Tip
from itx.features.workspace.storage import Bundle, Storage
from itx.features.workspace.worktree import Worktree
from itx.platform.errors import ItxError
from itx.platform.texts import clip

_MAX_BRANCHES = 100
_MAX_ASKED = 5
"""The remote is asked about this many commits, with two requests for each."""
_MAX_SHOWN = 20
_SHOWN_CHARS = 5_000

Entries = dict[str, TreeEntry]


class Move:
    """One change of a checkout. `tip` is what was fetched for it, if anything was."""

    def __init__(self, storage: Storage, tree: Worktree, tip: Tip | None) -> None:
        self._storage, self._tree, self._tip = storage, tree, tip
        self._checkout, self._fetched = tree.checkout, tree.fetched
        if tip and tip.sha and tip.bundle and not (tree.fetched and tip.sha in tree.fetched):
            self._fetched = Bundle.of(tip.bundle, after=tree.fetched)
            storage.limits.check_clone(len(self._fetched.data))
            self._checkout = self._checkout.replace(cloned_bundle=storage.keep(self._fetched.data))
        if tip and tip.sha:
            self._checkout = self._checkout.having_seen(tip.branch, tip.sha)
        self._objects = Objects(tree.own, self._fetched, storage.limits)

    def switched(self, name: str, create: bool) -> Manifest:
        checkout = self._checkout
        current = Branch(history=checkout.history, pushed=checkout.pushed)
        branches = {**checkout.other_branches, checkout.branch: current}
        if create and name in branches:
            raise ItxError("CONFLICT", f"The branch {name} exists. Leave out create to switch.")
        if create:
            target = current
        elif name in branches:
            target = branches.pop(name)
        elif self._tip and self._tip.sha:
            target = Branch(history=[Commit(sha=self._tip.sha)], pushed=1)
        else:
            raise ItxError("NOT_FOUND", f"There is no branch {name}. To make it, add create: true.")
        if len(branches) >= _MAX_BRANCHES:
            raise ItxError(
                "LIMIT_EXCEEDED",
                f"A clone may have {_MAX_BRANCHES} branches. Delete one with git.deleteBranch.",
            )
        return self._moved(
            checkout.replace(
                branch=name,
                history=target.history,
                pushed=target.pushed,
                other_branches=branches,
                seen=checkout.tips,
            )
        )

    def pulled(self, call: Call, author: Author, resolve: Mapping[str, Side]) -> Manifest:
        checkout, tip, head = self._checkout, self._tip, self._checkout.head
        ancestors = self._objects.ancestors(head)
        if tip is None or tip.sha is None or tip.sha in ancestors:
            return self._moved(checkout)
        base = self._base(tip, ancestors)
        if base == head:
            return self._moved(checkout.replace(history=[Commit(sha=tip.sha)], pushed=1))
        if base is None or head is None:
            raise ItxError(
                "CONFLICT",
                f"This clone knows of no commit that {checkout.branch} shares with the remote's "
                f"{tip.branch}, so it cannot merge them. That branch may have been rewritten. "
                "Push this one under a new name, or clone again.",
            )
        files = self._objects.files
        changes = self._merge(files(base), files(head), files(tip.sha), resolve)
        tree = self._objects.changed_tree(tip.sha, changes)
        message = f"Merge {tip.branch} of the remote into {checkout.branch}"
        sha = self._objects.commit(tree, [head, tip.sha], author, call.issued_at, message)
        return self._moved(self._tree.with_commit(checkout, self._objects, sha, call))

    def _base(self, tip: Tip, ancestors: set[str]) -> str | None:
        """The latest commit that the branch is known to share with the tip."""
        checkout = self._checkout
        shared = [each for each in reversed(checkout.tips[tip.branch]) if each in ancestors]
        if not any(each.call_id for each in checkout.history) and checkout.head in shared:
            return checkout.head  # Nothing was made here, so it follows even a rewritten branch.
        # What was pushed to another branch, or by an older release, may have reached this one.
        pushed = checkout.history[checkout.pushed - 1].sha if checkout.pushed else None
        if pushed and not (shared and shared[0] not in self._objects.ancestors(pushed)):
            shared.insert(0, pushed)
        known, candidates = self._objects.ancestors(tip.sha), list(dict.fromkeys(shared))
        return next(
            (it for it in candidates[:_MAX_ASKED] if it in known or tip.descends_from(it)), None
        )

    def _merge(
        self, base: Entries, ours: Entries, theirs: Entries, resolve: Mapping[str, Side]
    ) -> dict[str, TreeEntry | None]:
        """The changes that bring our edits into the remote's files."""
        changes: dict[str, TreeEntry | None] = {}
        conflicts = []
        for path in _differing(ours, theirs):
            old, left, right = base.get(path), ours.get(path), theirs.get(path)
            only_editor = "theirs" if old == left else "ours" if old == right else None
            side = resolve.get(path, only_editor)
            if side == "theirs":
                continue
            if side == "ours":
                changes[path] = left
            elif both := self._merged_file(old, left, right):
                changes[path] = both
            else:
                conflicts.append(path)
        paths = {path for path, entry in (theirs | changes).items() if entry}
        conflicts += {each for path in paths for each in folders_of(path) if each in paths}
        if conflicts:
            raise self._conflict(sorted(conflicts), base, theirs)
        return changes

    def _merged_file(
        self, base: TreeEntry | None, ours: TreeEntry | None, theirs: TreeEntry | None
    ) -> TreeEntry | None:
        if not (base and ours and theirs) or LINK in (base.mode, ours.mode, theirs.mode):
            return None
        content = lines.merged(*(self._objects.content(each.sha) for each in (base, ours, theirs)))
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        return None if content is None else TreeEntry(mode, self._objects.add_file(content))

    def _conflict(self, paths: list[str], base: Entries, theirs: Entries) -> ItxError:
        def their_change(path: str) -> str:
            sides = (base.get(path), theirs.get(path))
            old, new = (self._objects.content(each.sha) if each else None for each in sides)
            return clip(lines.patch(path, old, new), _SHOWN_CHARS)

        return ItxError(
            "CONFLICT",
            f"Both sides have changed {_listed(paths)}, so nothing was pulled. The error's details "
            "have the remote's changes. Commit what each file should hold, and pull with "
            '{ resolve: { PATH: "ours" } }; "theirs" takes the remote\'s file instead.',
            {"conflicts": [{"path": it, "diff": their_change(it)} for it in paths[:_MAX_SHOWN]]},
        )

    def _moved(self, checkout: Checkout) -> Manifest:
        """Bring the files to the checkout's commit, and keep whatever is not committed."""
        tree = self._tree
        target = self._objects.files(checkout.head)
        changed = _differing(tree.committed_entries, target)
        self._check_nothing_is_lost(changed, target)
        # A fetch replaces the bundle in which the unchanged files lie.
        files: dict[str, File | None] = {
            path: file.replace(blob=checkout.cloned_bundle)
            for path, file in tree.working.items()
            if file.bundled and file.blob != checkout.cloned_bundle
        }
        for path in changed:
            files[path] = self._file(target[path], checkout) if path in target else None
        placed = {join(tree.folder, path): file for path, file in files.items()}
        manifest = tree.manifest.replace(files=tree.manifest.files.changed(placed))
        return manifest.with_checkout(tree.folder, checkout)

    def _check_nothing_is_lost(self, changed: set[str], target: Entries) -> None:
        tree = self._tree
        at_risk = changed & tree.checkout.staged.keys()
        for path in changed:
            file = tree.working.get(path)
            entry = TreeEntry.of(file) if file else None
            if entry not in (tree.committed_entries.get(path), target.get(path)):
                at_risk.add(path)
        arriving = {join(tree.folder, path) for path in changed & target.keys()}
        leaving = {join(tree.folder, path) for path in changed}
        staged = (join(tree.folder, path) for path, file in tree.checkout.staged.items() if file)
        inner = (each for each in tree.manifest.checkouts if each != tree.folder)
        staying = {
            *(path for path, _ in tree.manifest.files.within(tree.folder)),
            *staged,
        } - leaving
        # A file cannot take the place of a folder, nor lie in one that is another repository.
        at_risk |= {path for path in staying if not arriving.isdisjoint(folders_of(path))}
        at_risk |= {each for path in arriving for each in folders_of(path) if each in staying}
        at_risk |= {each for each in inner if not arriving.isdisjoint([each, *folders_of(each)])}
        at_risk |= {path for path in arriving if tree.manifest.checkout_of(path) != tree.folder}
        if at_risk:
            raise ItxError(
                "CONFLICT",
                f"That would overwrite what is not committed in {_listed(at_risk)}, so nothing has "
                "changed. Commit it first, or move it.",
                {"paths": sorted(at_risk)[:_MAX_SHOWN]},
            )

    def _file(self, entry: TreeEntry, checkout: Checkout) -> File:
        if self._fetched and checkout.cloned_bundle and entry.sha in self._fetched:
            size, blob = self._fetched.size_of(entry.sha), checkout.cloned_bundle
            return File(sha=entry.sha, size=size, mode=entry.mode, blob=blob, bundled=True)
        # Each commit replaces the checkout's own bundle, so no file may lie in that.
        content = self._objects.content(entry.sha)
        return File.of(content, self._storage.keep(content), entry.mode)


def _differing(old: Entries, new: Entries) -> set[str]:
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def _listed(paths: Iterable[str]) -> str:
    return clip(", ".join(sorted(paths)), 500)
