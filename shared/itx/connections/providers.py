"""The services for which a client's id and secret are all that a connection needs."""

from dataclasses import dataclass
from typing import Literal

from itx.connections.records import OAuthClient

ProviderName = Literal["github", "google", "linear", "microsoft", "notion"]


@dataclass(frozen=True)
class Provider:
    hosts: list[str]
    client: OAuthClient
    needed_scopes: tuple[str, ...] = ()
    """These are asked for beside whichever are chosen."""


def _client(authorize_url: str, token_url: str, **fields: object) -> OAuthClient:
    client = OAuthClient(
        authorize_url=authorize_url, token_url=token_url, client_id="", auth="post"
    )
    return client.replace(**fields)


_MICROSOFT = "https://login.microsoftonline.com/common/oauth2/v2.0"

PROVIDERS: dict[ProviderName, Provider] = {
    "github": Provider(
        ["api.github.com", "uploads.github.com", "github.com"],
        _client(
            "https://github.com/login/oauth/authorize",
            "https://github.com/login/oauth/access_token",
            scopes=["repo"],
        ),
    ),
    "google": Provider(
        # Not all of googleapis.com, where anyone can have a bucket.
        [f"{api}.googleapis.com" for api in ("www", "docs", "people", "sheets", "tasks")],
        _client(
            "https://accounts.google.com/o/oauth2/v2/auth",
            "https://oauth2.googleapis.com/token",
            scopes=["openid", "email"],
            # Without these two, an account that has consented before gives no refresh token.
            authorize_params={"access_type": "offline", "prompt": "consent"},
        ),
    ),
    "linear": Provider(
        ["api.linear.app"],
        _client(
            "https://linear.app/oauth/authorize",
            "https://api.linear.app/oauth/token",
            scopes=["read", "write"],
            scope_separator=",",
        ),
    ),
    "microsoft": Provider(
        ["graph.microsoft.com"],
        _client(f"{_MICROSOFT}/authorize", f"{_MICROSOFT}/token", scopes=["User.Read"]),
        needed_scopes=("offline_access",),
    ),
    "notion": Provider(
        ["api.notion.com"],
        _client(
            "https://api.notion.com/v1/oauth/authorize",
            "https://api.notion.com/v1/oauth/token",
            auth="basic",
            json_body=True,
            authorize_params={"owner": "user"},
        ),
    ),
}
