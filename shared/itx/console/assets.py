"""The console's files, and the headers with which each is served."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from itx.platform.blobs import TRANSFERS, Blobs
from itx.platform.gateway import Request, Response

_CONTENT_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}

# With Trusted Types required and no policy allowed, the browser refuses every way of turning a
# string into markup or code.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
SECURITY_HEADERS = {
    "content-security-policy": _POLICY,
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


@dataclass(frozen=True)
class Asset:
    body: bytes
    content_type: str
    cache_control: str

    def answer(self, request: Request) -> Response:
        etag = f'"{_fingerprint(self.body)}"'
        headers = {**SECURITY_HEADERS, "cache-control": self.cache_control, "etag": etag}
        # A proxy that compresses makes the tag weak, and a client may send several.
        if etag in request.headers.get("if-none-match", ""):
            return Response(304, b"", headers)
        body = b"" if request.method == "HEAD" else self.body
        return Response(200, body, {**headers, "content-type": self.content_type})


@cache
def assets() -> dict[str, Asset]:
    """Map each path to its file.

    Every path but the page's holds a hash of all the files. So a browser fetches them once for
    each release, and never mixes the modules of two releases.
    """
    static = files("itx.console") / "static"
    found = dict(_walk(static, PurePosixPath()))
    release = _fingerprint(b"\0".join(bytes(path) + body for path, body in sorted(found.items())))
    folder = f"/console/{release}"
    page = (static / "index.html").read_text("utf-8").replace("{assets}", folder)
    return {
        "/": Asset(page.encode(), "text/html; charset=utf-8", "no-cache"),
        **{
            f"{folder}/{path}": Asset(
                body, _CONTENT_TYPES[path.suffix], "public, max-age=31536000, immutable"
            )
            for path, body in found.items()
        },
    }


def reaching_bucket(
    blobs: Blobs, answer: Callable[[Request], Response]
) -> Callable[[Request], Response]:
    """Let the console's pages connect to the bucket, if there is one, for large files."""

    @cache
    def policy() -> str:
        link = urlsplit(blobs.download_link(TRANSFERS, "text/plain", "attachment") or "")
        bucket = f" {link.scheme}://{link.netloc}" if link.netloc else ""
        return _POLICY.replace("connect-src 'self'", f"connect-src 'self'{bucket}")

    def widened(request: Request) -> Response:
        response = answer(request)
        if response.headers.get("content-security-policy") != _POLICY:
            return response
        return replace(response, headers={**response.headers, "content-security-policy": policy()})

    return widened


def _walk(folder: Traversable, under: PurePosixPath) -> Iterator[tuple[PurePosixPath, bytes]]:
    for entry in folder.iterdir():
        path = under / entry.name
        if entry.is_dir():
            yield from _walk(entry, path)
        elif path.suffix in _CONTENT_TYPES:
            yield path, entry.read_bytes()


def _fingerprint(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
