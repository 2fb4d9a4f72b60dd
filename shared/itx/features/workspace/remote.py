"""Git's smart HTTP protocol, spoken by dulwich through egress."""

import io
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from dulwich.client import AbstractHttpGitClient
from dulwich.errors import GitProtocolError, SendPackError
from dulwich.object_format import SHA1
from dulwich.object_store import ObjectStoreGraphWalker
from dulwich.objects import ObjectID, ShaFile
from dulwich.pack import (
    DELTA_TYPES,
    PackData,
    PackInflater,
    pack_objects_to_data,
    take_msb_bytes_at,
    unpack_object_at,
)
from dulwich.refs import HEADREF, Ref

from itx.access.egress import Egress, EgressRequest, EgressResponse
from itx.access.urls import parse_url
from itx.contexts.calls import Call
from itx.features.workspace.manifest import WorkspaceLimits
from itx.features.workspace.storage import Bundle, GitObject
from itx.platform.errors import ItxError
from itx.platform.texts import clip

_BRANCHES = b"refs/heads/"
_SECONDS = 100
_HEADER_BYTES = 12
_OBJECTS_A_FILE = 3


@dataclass(frozen=True)
class Tip:
    branch: str
    sha: str | None = None
    """None if the repository is empty."""
    bundle: Bundle | None = None
    descends_from: Callable[[str], bool] = lambda _: False
    """This asks the remote, since no history is fetched."""


@dataclass(frozen=True)
class _Response:
    """The part of urllib3's response that dulwich reads."""

    content_type: str
    redirect_location: str | None

    def close(self) -> None:
        pass


class GitRemote(AbstractHttpGitClient):
    def __init__(
        self, egress: Egress, call: Call, url: str, headers: dict[str, str], limits: WorkspaceLimits
    ) -> None:
        self._url = parse_url(url)
        super().__init__(self._url.origin, thin_packs=False, quiet=True)
        self._egress, self._call, self._headers, self._limits = egress, call, headers, limits
        self._deadline = time.monotonic() + _SECONDS
        self._pushing = False

    def fetch_tip(self, branch: str | None) -> Tip:
        """The branch's last commit, without its history."""
        with self._reading():
            return self._fetch_tip(branch)

    def _descends(self, tip: str, commit: str) -> bool:
        """Ask for the commit while claiming to have the tip. For an ancestor the pack is empty."""
        pack = io.BytesIO()
        with self._reading():
            try:
                self.fetch_pack(
                    self._url.target,
                    lambda refs, depth=None: [ObjectID(commit.encode())],
                    ObjectStoreGraphWalker([ObjectID(tip.encode())], lambda _: []),
                    pack.write,
                    ref_prefix=[HEADREF],
                )
            except GitProtocolError:  # The remote no longer has the commit.
                return False
        return pack.getvalue()[_HEADER_BYTES - 4 : _HEADER_BYTES] == bytes(4)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ItxError as error:
            if error.code != "OUTCOME_UNKNOWN":
                raise
            raise ItxError("UPSTREAM", f"The connection to {self._url} was lost.") from None
        except Exception as error:  # dulwich raises many kinds for what it cannot parse.
            raise self._garbled(error) from None

    def push(
        self, branch: str, head: str, missing: Callable[[str | None], Iterable[GitObject]]
    ) -> None:
        """`missing` is given the branch's commit at the remote, and may raise to refuse."""
        ref = Ref(_BRANCHES + branch.encode())
        objects: list[ShaFile] = []

        def update(refs: dict[Ref, ObjectID]) -> dict[Ref, ObjectID]:
            needed = missing(refs[ref].decode() if ref in refs else None)
            objects.extend(ShaFile.from_raw_string(each.kind, each.content) for each in needed)
            return {ref: ObjectID(head.encode())}

        def pack(*_: object, **__: object) -> Any:
            return pack_objects_to_data(objects, deltify=False)

        try:
            refusal = (self.send_pack(self._url.target, update, pack).ref_status or {}).get(ref)
        except SendPackError as error:
            refusal = str(error)
        except ItxError:
            raise
        except Exception as error:
            raise self._garbled(error) from None
        if refusal:
            raise ItxError("CONFLICT", f"The remote refused {branch}: {clip(refusal, 500)}")

    def _fetch_tip(self, branch: str | None) -> Tip:
        ref = Ref(_BRANCHES + branch.encode()) if branch else HEADREF
        pack = io.BytesIO()
        result = self.fetch_pack(
            self._url.target,
            lambda refs, depth=None: [refs[ref]] if ref in refs else [],
            ObjectStoreGraphWalker([], lambda _: []),
            pack.write,
            depth=1,
            ref_prefix=[HEADREF, _BRANCHES],
        )
        if result.object_format not in (None, "sha1"):
            raise ItxError("UPSTREAM", "Only repositories with SHA-1 object ids can be cloned.")
        default = result.symrefs.get(HEADREF, b"main").removeprefix(_BRANCHES).decode()
        if sha := result.refs.get(ref):
            tip, bundle = sha.decode(), _unpack(pack.getvalue(), self._limits)
            return Tip(branch or default, tip, bundle, cache(partial(self._descends, tip)))
        offered = [r.removeprefix(_BRANCHES).decode() for r in result.refs if r != HEADREF]
        if offered:
            raise ItxError(
                "NOT_FOUND",
                f"The repository has no branch {branch or default}. Give one of these as branch: "
                f"{clip(', '.join(offered), 500)}.",
            )
        return Tip(branch or default)

    def _http_request(
        self,
        url: str,
        headers: dict[str, str] | None = None,
        data: bytes | Iterator[bytes] | None = None,
        raise_for_status: bool = True,
    ) -> tuple[Any, Callable[[int], bytes]]:
        method = "GET" if data is None else "POST"
        self._stay_at_origin(method, url)
        self._pushing = method == "POST" and url.endswith("/git-receive-pack")
        request = EgressRequest(
            method,
            url,
            # Some hosts serve the protocol only to a client that calls itself git.
            {"User-Agent": "git/2 (itx)", **self._headers, **(headers or {})},
            data if data is None or isinstance(data, bytes) else b"".join(data),
            timeout_seconds=max(self._deadline - time.monotonic(), 1),
            max_bytes=min(self._limits.max_clone_bytes, self._limits.max_workspace_bytes),
        )
        response = self._egress.send(
            self._call.requester,
            request,
            on_redirect=self._stay_at_origin,
            cancelled=self._call.abandoned,
        )
        self._check(response)
        moved_to = response.url if response.redirected else None
        kind = response.header("content-type") or ""
        return _Response(kind, moved_to), io.BytesIO(response.body).read

    def _stay_at_origin(self, _method: str, url: str) -> None:
        """Approval rules have judged this origin, and the credentials are for it."""
        origin = parse_url(url).origin
        if origin != self._url.origin:
            raise ItxError("UPSTREAM", f"{self._url} has moved to {origin}. Clone it from there.")

    def _check(self, response: EgressResponse) -> None:
        answered = f"{self._url} answered {response.status}."
        if response.status in (401, 403):
            raise ItxError(
                "FORBIDDEN",
                f"{answered} Give a token that may do this: {{ token: 'getSecret(\"KEY\")' }}.",
            )
        if response.status == 404:
            raise ItxError(
                "NOT_FOUND", f"{answered} Check the URL, and the token if it is private."
            )
        if response.status != 200:
            raise self._failure(answered)
        if not (response.header("content-type") or "").startswith("application/x-git-"):
            raise self._failure(f"{self._url} does not speak git's smart HTTP protocol.")

    def _garbled(self, error: Exception) -> ItxError:
        return self._failure(f"{self._url} gave an unusable answer: {clip(repr(error), 300)}.")

    def _failure(self, what: str) -> ItxError:
        if self._pushing:
            return ItxError(
                "OUTCOME_UNKNOWN", f"{what} The push may have taken effect. Pushing again is safe."
            )
        return ItxError("UPSTREAM", what)


def _unpack(pack: bytes, limits: WorkspaceLimits) -> Bundle:
    """A pack may claim to hold far more than fits in memory, so its sizes are checked first."""
    with PackData.from_file(io.BytesIO(pack), SHA1, len(pack)) as data:
        data.check()
        limits.check(files=len(data) // _OBJECTS_A_FILE)
        _check_size(pack, len(data), limits)
        return Bundle.of(
            GitObject(each.id.decode(), each.type_num, each.as_raw_string())
            for each in PackInflater.for_pack_data(data)
        )


def _check_size(pack: bytes, count: int, limits: WorkspaceLimits) -> None:
    """Add up the sizes that a pack's objects and deltas declare. dulwich enforces each size."""
    offset, total = _HEADER_BYTES, 0
    for _ in range(count):
        first, *rest = take_msb_bytes_at(pack, offset)[0]
        size = (first & 0x0F) | _number(rest) << 4
        limits.check_clone(total + size)
        unpacked, offset = unpack_object_at(pack, offset, SHA1.hash_func)
        if unpacked.pack_type_num in DELTA_TYPES:
            delta = b"".join(unpacked.decomp_chunks)
            after_base_size = take_msb_bytes_at(delta, 0)[1]
            size = max(size, _number(take_msb_bytes_at(delta, after_base_size)[0]))
        total += size
    limits.check_clone(total)


def _number(groups: list[int]) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(groups[:12]))
