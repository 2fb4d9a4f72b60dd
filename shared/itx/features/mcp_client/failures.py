"""Why a session failed, and above all whether its tool may have run."""

import shlex
from dataclasses import dataclass

from mcp import MCPError, types
from mcp.client import oauth
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from itx.access.urls import parse_url
from itx.connections.records import NotConnected, TokenRefusal
from itx.features.mcp_client.operations import first_cause
from itx.features.mcp_client.remote import Remote
from itx.features.mcp_client.tools import Tool
from itx.features.mcp_client.transport import Exchange
from itx.platform.errors import ErrorCode, ItxError
from itx.platform.records import bad_request
from itx.platform.texts import clip

_UNAVAILABLE = (502, 503, 504)


@dataclass(frozen=True)
class SessionFailure:
    remote: Remote
    exchange: Exchange
    """The last request to the server."""
    no_token: ItxError | None
    """Why its connection gave no access token, if it did not."""
    tool: Tool | None
    """The tool, if the session got as far as calling it."""
    is_sending: bool
    """The session got as far as the request that the script made."""

    def explain(self, error: BaseException) -> ItxError:
        error = first_cause(error)
        if self.no_token:
            return self._of_token(self.no_token)
        if isinstance(error, ItxError):
            return error
        for each in (error, error.__cause__):
            if isinstance(each, oauth.OAuthError):
                return self._of_oauth(each)
        if isinstance(error, TimeoutError):
            return self._unanswered("it did not answer in time", "TIMEOUT")
        if self.exchange.failure:
            return self._of_egress(self.exchange.failure)
        if (status := self.exchange.status or 0) >= 300:
            return self._of_status(status, error)
        if isinstance(error, ConnectionClosedError):
            return self._unanswered("its answer broke off")
        if isinstance(error, MCPError) and not _is_unreadable(error):
            return self._refusal(error)
        if isinstance(error, ValidationError):
            problem = bad_request(error).message.rstrip(".")
            return self._unanswered(f"its answer does not fit the protocol ({problem})", "UPSTREAM")
        return self._unanswered("its answer is not MCP. Check the URL", "UPSTREAM")

    def _of_token(self, failure: ItxError) -> ItxError:
        if self.tool and self._answered and self.exchange.status != 401:
            return self._unanswered("its token ran out before it answered")
        if isinstance(failure, NotConnected) and failure.slot.person:
            return failure
        if isinstance(failure, NotConnected | TokenRefusal):
            return self._needs_connecting("has a grant that has expired or been revoked")
        if failure.code == "UPSTREAM":
            return self._error("OFFLINE", f"has no token: {failure.message.rstrip('.')}")
        return failure

    def _of_oauth(self, error: oauth.OAuthError) -> ItxError:
        if error.reason == "insufficient_scope":
            return self._needs_connecting("needs a permission that it was not granted")
        return self._needs_connecting("refuses the token of its grant")

    def _needs_connecting(self, why: str) -> ItxError:
        return self._error("OFFLINE", f"{why}. An operator can connect it again: {self._connect}")

    def _of_egress(self, failure: ItxError) -> ItxError:
        if failure.code == "TIMEOUT":
            return self._unanswered("it did not answer in time", "TIMEOUT")
        if failure.code == "OUTCOME_UNKNOWN" or (failure.code == "UPSTREAM" and self._answered):
            return self._unanswered("the connection was lost")
        if failure.code == "UPSTREAM":  # No connection was made.
            return self._offline(failure.message.rstrip("."))
        return failure

    def _of_status(self, status: int, error: BaseException) -> ItxError:
        if status < 400:
            where = clip(self.exchange.location or "nowhere", 300)
            return self._error("UPSTREAM", f"redirects to {where}. Define it with its final URL")
        if status in (401, 403):
            return self._error(
                "UPSTREAM",
                f"refused the request with HTTP {status}. Check the definition's headers, or if "
                f"it uses OAuth, have an operator run {self._connect}",
            )
        if status == 429:
            return self._error("RATE_LIMITED", "answered HTTP 429. Try again later")
        if status >= 500:
            code: ErrorCode = "OFFLINE" if status in _UNAVAILABLE else "UPSTREAM"
            return self._unanswered(f"it answered HTTP {status}", code)
        if self.is_sending and isinstance(error, MCPError):
            return self._refusal(error)
        return self._error(
            "UPSTREAM",
            f"answered HTTP {status}. Check that the URL is its streamable HTTP endpoint, which "
            "often ends in /mcp",
        )

    def _refusal(self, error: MCPError) -> ItxError:
        what = f"the call of {self.tool.name}" if self.tool else "the request"
        return self._error(
            "UPSTREAM",
            f"refused {what}: {clip(error.message, 2_000).rstrip('.')}",
            rpcCode=error.code,
            data=error.data,
        )

    def _unanswered(self, why: str, code: ErrorCode = "OFFLINE") -> ItxError:
        if self.tool and not self.tool.read_only:
            return self._error(
                "OUTCOME_UNKNOWN",
                f"was sent the call of {self.tool.name}, but {why}. The call may have taken "
                "effect, and was not repeated. Check what happened before calling it again",
            )
        if code == "OFFLINE" or (code == "TIMEOUT" and not self.tool):
            return self._offline(why)
        return self._error(code, f"failed: {why}")

    def _offline(self, why: str) -> ItxError:
        advice = "Check that it is running and that the definition's URL is right, then try again"
        return self._error("OFFLINE", f"cannot be reached: {why}. {advice}")

    def _error(self, code: ErrorCode, text: str, **details: object) -> ItxError:
        where = parse_url(self.remote.spec.url).authority
        return ItxError(
            code,
            f"The MCP server {self.remote.name} ({where}) {text}.",
            {"tool": self.tool and self.tool.name, "status": self.exchange.status, **details},
        )

    @property
    def _answered(self) -> bool:
        return self.exchange.status is not None

    @property
    def _connect(self) -> str:
        # Some servers take a key in the query, so only a URL without one is quoted.
        url = self.remote.spec.url
        words = [self.remote.name, "URL" if "?" in url else shlex.quote(url)]
        return f"`itx connect mcp {' '.join(words)}{' --per-person' * self.remote.is_personal}`"


def _is_unreadable(error: MCPError) -> bool:
    """The SDK reports a body that it cannot read as if the server had sent these codes."""
    return error.code in (types.PARSE_ERROR, types.INVALID_REQUEST, types.CONNECTION_CLOSED)
