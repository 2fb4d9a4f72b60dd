"""`ctx.workspace`: a context's files, and the calls of git."""

import base64
import binascii
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from itx.agents.arrivals import plain_text
from itx.agents.attachments import Attachments
from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect, HttpTarget, Plan
from itx.contexts.contexts import Context, granted
from itx.contexts.files import StoredFile
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN, Credential, Outward, secrets_in
from itx.features.workspace import arguments as a
from itx.features.workspace.files import EXECUTABLE, REGULAR, File
from itx.features.workspace.manifest import Checkout, Manifest
from itx.features.workspace.paths import ROOT, clean
from itx.features.workspace.procedures import Repository, read_repository
from itx.features.workspace.storage import Storage, Storages
from itx.platform.decoding import text_or_base64
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.table import Put

if TYPE_CHECKING:
    from itx.features.workspace.branching import Move
    from itx.features.workspace.git import Git
    from itx.features.workspace.worktree import Worktree

T = TypeVar("T")

_CREDENTIALS = "token?: string; username?: string; headers?: Record<string, string>"
_POSITION = "Promise<{ dir: string; branch: string; commit: string | null }>"
_SHORTHANDS = {"clone": "url", "add": "paths", "commit": "message", "checkout": "branch"}

_NOT_FOR_MEMBERS = (
    "That takes the project's credential, which a member's own script does not have. Ask the "
    "agent to open its workspace first, or an operator to set `grants.memberScripts`."
)


@dataclass(eq=False)
class Workspace(Builtin):
    name = "workspace"
    reach = WITHIN
    sends_secrets = True
    sends_requests = True

    storages: Storages
    load_git: Callable[[], "Git"]
    attachments: Attachments

    def plan(self, call: Call) -> Plan:
        """A git call's object may also be written as on git's command line, or in two parts."""
        match call.path[1:], call.args:
            case ["git", "clone"], [str() as url, str() as folder]:
                call = replace(call, args=[{"url": url, "dir": folder}])
            case ["git", "push" | "pull"], [str() as remote, str() as branch]:
                call = replace(call, args=[{"remote": remote, "branch": branch}])
            case ["git", str() as verb], [str() | list() as first, dict() as rest] if (
                verb in _SHORTHANDS
            ):
                call = replace(call, args=[{**rest, _SHORTHANDS[verb]: first}])
        return super().plan(call)

    @method(Effect.READ)
    def read_file(self, call: Call, path: str, options: a.Encoded | None = None) -> str:
        """A file's text, or with { encoding: "base64" } its bytes."""
        content = self.read(call, path, lambda file: file.content())
        if _is_base64(options):
            return base64.b64encode(content).decode()
        text, is_binary = text_or_base64(content)
        is_plain = not (is_binary or "\0" in text or text.startswith("\ufeff"))
        attached = None if is_plain else self._attached_text(call, clean(path), content)
        if attached is not None:
            return attached
        if is_binary:
            raise ItxError(
                "BAD_REQUEST",
                f"{clean(path)} is not UTF-8 text. Read it with ctx.files.text or ctx.files.table, "
                'or its bytes with { encoding: "base64" }.',
            )
        return text

    @method(
        Effect.KEYED,
        signature='(path: string, content: string | Uint8Array, options?: { encoding: "base64" }): '
        "Promise<void>",
    )
    def write_file(
        self, call: Call, path: str, content: str | list[int], options: a.Encoded | None = None
    ) -> None:
        """Create or replace a file, and the folders that it is in."""
        data = _bytes(content, _is_base64(options))
        self.write(call, path, lambda: data)

    @method(Effect.READ, path="list")
    def list_files(self, call: Call, path: str | None = None) -> list[a.Listed]:
        """The files in the workspace or in one folder, at any depth."""
        within = clean(path) if path else ROOT
        files = self._open(call).read(lambda manifest: list(manifest.files.within(within)))
        sizes = {each: file.size for each, file in files}
        for attached in self.attachments.within(call.scope, within):
            call.take_in(attached.taint)
            sizes[attached.path] = attached.size
        return [a.Listed(path=each, size=sizes[each]) for each in sorted(sizes)]

    @method(Effect.KEYED)
    def remove(self, call: Call, path: str, options: a.Removal | None = None) -> None:
        """Delete a file, or a folder with all that it holds. "/" deletes all but attached files."""
        path = clean(path)
        if path != ROOT:
            self._check_not_attached(call, path)
        storage = self._open_without_cloning(call) if path == ROOT else self._open(call)

        def edit(old: Manifest) -> Manifest:
            return old if options and options.force and not old.holds(path) else old.without(path)

        call.once(lambda receipt: storage.change(edit, receipt))

    @method(
        None,
        path="git.clone",
        signature=f"(args: {{ url: string; dir?: string; branch?: string; {_CREDENTIALS} }}): "
        + _POSITION,
    )
    def clone(self, call: Call, source: a.Clone) -> Plan:
        """Clone a branch's last commit over HTTP, into the root or `dir`.

        Write a token as 'getSecret("KEY")'. It is used for pushes too.
        """
        folder = source.folder or ROOT

        def run() -> Json:
            storage = self._open(call) if folder else self._open_without_cloning(call)
            call.once(lambda receipt: self.load_git().clone(call, storage, folder, source, receipt))
            return _position(*storage.read(lambda now: now.find_checkout(folder))).to_json()

        reach = _reach(call, "GET", source.url, source.as_headers())
        return Plan(Effect.KEYED, run, target=HttpTarget("GET", source.url), reach=reach)

    @method(Effect.READ, path="git.status")
    def status(self, call: Call, args: a.InRepository | None = None) -> a.Status:
        """What has changed. `dir` is needed only where there are several repositories."""
        storage, folder = self._open(call), args.folder if args else None
        return storage.read(lambda now: self._worktree(storage, now, folder).status())

    @method(Effect.KEYED, path="git.add")
    def add(self, call: Call, args: a.Add | None = None) -> None:
        """Stage all changes, deletions included, or those at some paths within the repository.

        New files that .gitignore excludes are left out.
        """
        options, storage = args or a.Add(), self._open(call)

        def edit(old: Manifest) -> Manifest:
            return self._worktree(storage, old, options.folder).added(
                options.cleaned, options.force
            )

        call.once(lambda receipt: storage.change(edit, receipt))

    @method(Effect.KEYED, path="git.commit")
    def commit(self, call: Call, args: a.NewCommit) -> a.Position:
        """Commit what is staged."""
        author, storage = args.author or _agent_as_author(call), self._open(call)

        def edit(old: Manifest) -> Manifest:
            return self._worktree(storage, old, args.folder).committed(call, args.message, author)

        call.once(lambda receipt: storage.change(edit, receipt))
        folder, checkout = storage.read(lambda now: now.find_checkout(args.folder))
        made = next((each.sha for each in checkout.history if each.call_id == call.id), None)
        return _position(folder, checkout).replace(commit=made)

    @method(
        None,
        path="git.push",
        signature=f"(args?: {{ dir?: string; branch?: string; {_CREDENTIALS} }}): {_POSITION}",
    )
    def push(self, call: Call, args: a.AtRemote | None = None) -> Plan:
        """Push to the current branch, or to `branch`, which may be new. Never by force."""
        options, storage = args or a.AtRemote(), self._open_without_cloning(call)
        tree = storage.read(lambda now: self._worktree(storage, now, options.folder))
        checkout, head = tree.checkout, tree.checkout.head
        branch = options.branch or checkout.branch
        if head is None:
            raise ItxError("CONFLICT", "There is no commit to push. Call git.commit first.")

        def mark_pushed(old: Manifest) -> Manifest:
            now = old.checkouts.get(tree.folder)
            if now is None or (now.url, now.branch) != (checkout.url, checkout.branch):
                return old
            if now.history[: len(checkout.history)] != checkout.history:
                return old
            pushed = max(now.pushed, len(checkout.history))
            now = now.having_seen(branch, head).replace(pushed=pushed)
            return old.with_checkout(tree.folder, now)

        headers = options.as_headers() or checkout.headers

        def run() -> Json:
            remote = self.load_git().remote(call, storage, checkout.url, headers)
            remote.push(branch, head, tree.missing_from)
            storage.change(mark_pushed)
            return _position(tree.folder, checkout).replace(branch=branch).to_json()

        reach = _reach(call, "POST", checkout.url, headers)
        reach = replace(
            reach,
            credentials=reach.credentials or (Credential(kind="git", name=checkout.url),),
            place=f"{checkout.url}, branch {branch}",
        )
        pinned = {
            "repository": checkout.url,
            "branch": branch,
            "commit": head,
            "credentials": _secrets_named(headers),
        }
        target = HttpTarget("POST", checkout.url)
        return Plan(Effect.UNSAFE, run, target=target, reach=reach, pinned=pinned)

    @method(
        None,
        path="git.pull",
        signature='(args?: { dir?: string; branch?: string; resolve?: Record<string, "ours" | '
        f'"theirs">; {_CREDENTIALS} }}): {_POSITION}',
    )
    def pull(self, call: Call, args: a.Pull | None = None) -> Plan:
        """Merge the remote's branch of the same name, or `branch`. A conflict changes nothing."""
        options, author = args or a.Pull(), _agent_as_author(call)
        return self._moving(call, options, lambda it: it.pulled(call, author, options.resolve))

    @method(
        None,
        path="git.checkout",
        signature=f"(args: {{ branch: string; create?: boolean; dir?: string; {_CREDENTIALS} }}): "
        + _POSITION,
    )
    def checkout(self, call: Call, args: a.Switch) -> Plan:
        """Switch to a branch of the clone or of the remote, or with `create` to a new one."""
        is_local = args.create or args.branch in self._origin(call, args).branches
        return self._moving(
            call, args, lambda it: it.switched(args.branch, args.create), fetches=not is_local
        )

    @method(Effect.READ, path="git.branches")
    def branches(self, call: Call, args: a.InRepository | None = None) -> a.Branches:
        """The clone's own branches."""
        folder = args.folder if args else None
        _, checkout = self._open(call).read(lambda now: now.find_checkout(folder))
        return a.Branches(current=checkout.branch, branches=checkout.branches)

    @method(Effect.KEYED, path="git.deleteBranch")
    def delete_branch(self, call: Call, args: a.DeleteBranch) -> None:
        """Delete a branch of the clone. The remote keeps its own."""
        storage = self._open(call)

        def edit(old: Manifest) -> Manifest:
            folder, checkout = old.find_checkout(args.folder)
            return old.with_checkout(folder, checkout.without_branch(args.branch, args.force))

        call.once(lambda receipt: storage.change(edit, receipt))

    @method(Effect.READ, path="git.diff")
    def diff(self, call: Call, args: a.Diff | None = None) -> str:
        """A unified diff from the last commit, or from `base`, to the files, new ones included."""
        options, storage = args or a.Diff(), self._open(call)
        return storage.read(lambda now: self._worktree(storage, now, options.folder).diff(options))

    def _moving(
        self, call: Call, args: a.AtRemote, move: Callable[["Move"], Manifest], fetches: bool = True
    ) -> Plan:
        """A fetch is judged as a clone is, and goes only to the remote that was judged."""
        origin = self._origin(call, args)
        url, headers = origin.url, args.as_headers() or origin.headers

        def change(storage: Storage, receipt: Put) -> None:
            git, tip, taint = self.load_git(), None, None
            before = storage.read(lambda now: now.find_checkout(args.folder))[1]
            if fetches:
                tip, taint = git.fetch(call, storage, url, headers, args.branch or before.branch)

            def edit(old: Manifest) -> Manifest:
                tree = git.worktree(storage, old.replace(taint=old.taint or taint), args.folder)
                if (tree.checkout.url, tree.checkout.branch) != (url, before.branch):
                    raise ItxError("CONFLICT", "Another call has changed the clone. Try again.")
                return move(git.move(storage, tree, tip))

            storage.change(edit, receipt)

        def run() -> Json:
            storage = self._open(call)
            call.once(partial(change, storage))
            return _position(*storage.read(lambda now: now.find_checkout(args.folder))).to_json()

        if not fetches:
            return Plan(Effect.KEYED, run, reach=WITHIN)
        return Plan(
            Effect.KEYED,
            run,
            target=HttpTarget("GET", url),
            reach=_reach(call, "GET", url, headers),
            pinned={"repository": url, "credentials": _secrets_named(headers)},
            alias_of=[self.name, "git", "clone"],
        )

    def _origin(self, call: Call, args: a.InRepository) -> Checkout:
        """A plan makes no request, so the project's repository stands in for its clone."""

        def view(now: Manifest) -> Checkout:
            if now.is_empty and (repository := _projects_repository(call)):
                headers = repository.as_headers()
                return Checkout(url=repository.url, headers=headers, branch=repository.branch or "")
            return now.find_checkout(args.folder)[1]

        return self._open_without_cloning(call).read(view)

    def authorise_reading(self, call: Call) -> list[str]:
        if not any(map(call.lexical.admits, (self.name, "files"))):
            raise ItxError("FORBIDDEN", "This context has no workspace, so it reads no file.")
        return [self.name, "readFile"]

    def read(self, call: Call, path: str, use: Callable[[StoredFile], T]) -> T:
        """This, `authorise_reading` and `write` are the port `ContextFiles`."""
        path = clean(path)
        if attached := self.attachments.find(call.scope, path):
            call.take_in(attached.taint)
            return use(self.attachments.opened(attached))
        storage = self._open(call)
        return storage.read(lambda now: use(storage.opened(now, path)))

    def write(self, call: Call, path: str, content: Callable[[], bytes]) -> None:
        path, storage = clean(path), self._open(call)
        self._check_not_attached(call, path)

        def edit(data: bytes, manifest: Manifest) -> Manifest:
            old = manifest.files.get(path)
            mode = EXECUTABLE if old and old.mode == EXECUTABLE else REGULAR
            return manifest.with_file(path, File.of(data, storage.keep(data), mode))

        call.once(lambda receipt: storage.change(partial(edit, content()), receipt))

    def _attached_text(self, call: Call, path: str, content: bytes) -> str | None:
        """Nobody can be asked to save an attached file again, so any form of Unicode is read."""
        fits = len(content) <= self.attachments.backend.limits.max_value_bytes
        is_attached = fits and self.attachments.find(call.scope, path)
        saved = plain_text(path, content) if is_attached else None
        return saved.text if saved and not saved.is_assumed else None

    def _check_not_attached(self, call: Call, path: str) -> None:
        if self.attachments.within(call.scope, path):
            raise ItxError(
                "CONFLICT",
                f"{path} holds what was attached, which stays as it is until the thread is "
                "deleted. Write to another path.",
            )

    def _open(self, call: Call) -> Storage:
        """An empty workspace first clones the project's repository, if there is one for it."""
        storage = self._open_without_cloning(call)
        repository = _projects_repository(call)
        if repository is None:
            return storage
        with storage.lock:
            try:
                if storage.read(lambda now: now.is_empty):
                    if call.scope.withholds and repository.as_headers():
                        raise ItxError("FORBIDDEN", _NOT_FOR_MEMBERS)
                    # Nobody is asked about this request, so it sends nobody's own secret.
                    for_nobody = replace(call, person=None, loan=None)
                    self.load_git().clone(for_nobody, storage, ROOT, repository, None)
            except ItxError as error:
                # On a conflict, another runner has filled the workspace meanwhile.
                if error.code != "CONFLICT":
                    why = f"The project's repository could not be cloned. {error.message}"
                    raise ItxError(error.code, why, error.details) from None
        return storage

    def _open_without_cloning(self, call: Call) -> Storage:
        return self.storages.of(call.scope.context, call)

    def forget(self, context: Context) -> None:
        self.storages.of(context).erase()

    def _worktree(self, storage: Storage, manifest: Manifest, folder: str | None) -> "Worktree":
        return self.load_git().worktree(storage, manifest, folder)


def _projects_repository(call: Call) -> Repository | None:
    repository, agent = read_repository(call.store, call.project), call.scope.root_agent
    if repository and agent and repository.agents is not None:
        return repository if granted(repository.agents, agent) else None
    return repository


def _agent_as_author(call: Call) -> a.Author:
    name = call.scope.agent or "itx"
    return a.Author(name=name, email=f"{name}@itx.invalid")


def _secrets_named(headers: dict[str, str]) -> str:
    return ", ".join(map(str, secrets_in(headers.values()))) or "no secret"


def _reach(call: Call, verb: str, url: str, headers: dict[str, str]) -> Outward:
    repository = read_repository(call.store, call.project)
    is_projects = repository is not None and repository.url == url
    reach = Outward.request(verb, url, headers, fixed=is_projects)
    return replace(reach, plain=verb == "GET" and not headers, place=url)


def _position(folder: str, checkout: Checkout) -> a.Position:
    return a.Position(dir=folder or "/", branch=checkout.branch, commit=checkout.head)


def _is_base64(options: a.Encoded | None) -> bool:
    return options is not None and options.encoding == "base64"


def _bytes(content: str | list[int], is_base64: bool) -> bytes:
    if isinstance(content, list):
        try:
            return bytes(content)
        except ValueError:
            raise ItxError(
                "BAD_REQUEST",
                "The content has a number outside 0 to 255, so it is not bytes. Give a typed array "
                "as new Uint8Array(it.buffer, it.byteOffset, it.byteLength).",
            ) from None
    try:
        return (
            base64.b64decode("".join(content.split()), validate=True)
            if is_base64
            else content.encode()
        )
    except (binascii.Error, ValueError):
        raise ItxError("BAD_REQUEST", "The content is not valid base64.") from None
