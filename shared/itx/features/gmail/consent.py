"""Google's flow for installed apps: consent in a browser, with PKCE and a loopback redirect."""

import json
import queue
import secrets
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx2
from authlib.integrations.httpx_client import OAuth2Client, OAuthError
from pydantic import Field, ValidationError

from itx.connections.providers import PROVIDERS
from itx.features.gmail.account import Consent
from itx.platform.decoding import decode
from itx.platform.errors import ItxError
from itx.platform.records import Record

_WAIT_SECONDS = 600
_WHERE = (
    "In the Google Cloud console, make an OAuth client for a desktop app and download its JSON."
)


class GoogleClient(Record):
    client_id: str = Field(min_length=1)
    client_secret: str = Field(min_length=1, repr=False)
    auth_uri: str = "https://accounts.google.com/o/oauth2/v2/auth"
    token_uri: str = "https://oauth2.googleapis.com/token"


def read_client(path: Path) -> GoogleClient:
    try:
        saved = json.loads(decode(path.read_bytes()))
    except OSError as error:
        raise ItxError("BAD_REQUEST", f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise ItxError("BAD_REQUEST", f"{path} is not valid JSON: {error}. {_WHERE}") from None
    if isinstance(saved, dict):
        saved = saved.get("installed") or saved.get("web") or saved
    try:
        return GoogleClient.model_validate(saved)
    except ValidationError:
        raise ItxError(
            "BAD_REQUEST", f"{path} lacks a client_id and a client_secret. {_WHERE}"
        ) from None


def obtain_consent(
    client: GoogleClient, scope: str, port: int, show: Callable[[str], None]
) -> Consent:
    verifier, params = secrets.token_urlsafe(64), PROVIDERS["google"].client.authorize_params
    with (
        _Listener(port) as listener,
        OAuth2Client(
            client.client_id,
            client.client_secret,
            token_endpoint_auth_method="client_secret_post",
            scope=scope,
            redirect_uri=listener.url,
            code_challenge_method="S256",
            timeout=30,
        ) as google,
    ):
        url, _ = google.create_authorization_url(
            client.auth_uri, listener.state, verifier, **params
        )
        code = listener.await_code(lambda: show(url))
        try:
            answer = google.fetch_token(client.token_uri, code=code, code_verifier=verifier)
        except OAuthError as error:
            raise _no_refresh_token(error.description or error.error) from None
        except (httpx2.HTTPError, ValueError) as error:
            raise ItxError("UPSTREAM", f"{client.token_uri} gave no answer: {error}") from None
    if not answer.get("refresh_token"):
        raise _no_refresh_token(None)
    return Consent(
        client_id=client.client_id,
        client_secret=client.client_secret,
        refresh_token=answer["refresh_token"],
    )


def _no_refresh_token(why: str | None) -> ItxError:
    return ItxError(
        "UPSTREAM", f"Google gave no refresh token ({why or 'no reason given'}). Try again."
    )


class _Listener(ThreadingHTTPServer):
    """Receives Google's redirect. It uses threads, since a browser may hold an idle connection."""

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Redirect)
        except OSError as error:
            raise ItxError("CONFLICT", f"Port {port} cannot be used: {error.strerror}.") from None
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.state = secrets.token_urlsafe(24)
        self.answers: queue.Queue[dict[str, str]] = queue.Queue()

    def await_code(self, begin: Callable[[], None]) -> str:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        try:
            begin()
            answer = self.answers.get(timeout=_WAIT_SECONDS)
        except queue.Empty:
            raise ItxError("TIMEOUT", f"No consent came within {_WAIT_SECONDS} s.") from None
        finally:
            self.shutdown()
        if "code" not in answer:
            raise ItxError("DENIED", f"Consent was not given ({answer.get('error')}).")
        return answer["code"]


class _Redirect(BaseHTTPRequestHandler):
    server: _Listener

    def do_GET(self) -> None:
        answer = dict(parse_qsl(urlsplit(self.path).query))
        if not secrets.compare_digest(answer.get("state", "").encode(), self.server.state.encode()):
            self.send_error(404)
            return
        page = b"You can close this tab and go back to the terminal."
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)
        self.server.answers.put(answer)

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, because the request line holds the authorisation code."""
