"""Fetching a file from Slack. The bot's token goes only to the hosts of Slack's files."""

import re
import time
from collections.abc import Callable
from urllib.parse import urljoin, urlsplit

from itx.features.slack.web_api import File, SlackApi
from itx.platform.errors import ItxError

_FILE_HOSTS = ("files.slack.com", "files-origin.slack.com", "files.slack-gov.com")
_API_HOSTS = ("slack.com", "www.slack.com", "slack-gov.com")
_MAX_REQUESTS = 4
_SILENCE_SECONDS = 10
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head)\b", re.IGNORECASE)
_ELSEWHERE = "It is a link to a file that is kept outside Slack."
_SIGN_IN = (
    "Slack gave its sign-in page in place of the file. The app may lack the scope files:read, or "
    "access to where the file was shared."
)


def download(api: SlackApi, file: File, check_size: Callable[[int], None], until: float) -> bytes:
    """This raises an ItxError that says why not. `until` is a monotonic time."""
    import httpx

    url = file.url_private_download or file.url_private
    if not url:
        raise ItxError("UPSTREAM", "Slack gave no address for it. It may be deleted or hidden.")
    if file.is_external or not _serves_files(api, url):
        raise ItxError("FORBIDDEN", _ELSEWHERE)
    headers, why = {"authorization": f"Bearer {api.token}"}, "too many redirects"
    for _ in range(_MAX_REQUESTS):
        try:
            with httpx.stream("GET", url, headers=headers, timeout=_SILENCE_SECONDS) as response:
                if response.has_redirect_location:
                    url = urljoin(url, response.headers["location"])
                    if not _serves_files(api, url):
                        raise ItxError("UPSTREAM", _SIGN_IN)
                    continue
                if response.status_code != 200:
                    why = f"HTTP {response.status_code}"
                    if response.is_server_error:
                        continue
                    break
                data = bytearray()
                for chunk in response.iter_bytes():
                    data += chunk
                    check_size(len(data))
                    if time.monotonic() > until:
                        raise ItxError("TIMEOUT", "Slack took too long to send it.")
                if _is_sign_in_page(file, data, response.headers.get("content-type", "")):
                    raise ItxError("UPSTREAM", _SIGN_IN)
                return bytes(data)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            why = type(error).__name__
            if time.monotonic() > until:
                break
    raise ItxError("UPSTREAM", f"Slack did not send it ({why}). Ask for it to be sent again.")


def _serves_files(api: SlackApi, url: str) -> bool:
    """A stand-in for Slack serves files too. Slack's own API would take the URL for a call."""
    try:
        origin = urlsplit(url)[:2]
    except ValueError:
        return False
    is_stand_in = origin == urlsplit(api.url)[:2] and origin[1] not in _API_HOSTS
    return is_stand_in or origin in [("https", host) for host in _FILE_HOSTS]


def _is_sign_in_page(file: File, data: bytearray, content_type: str) -> bool:
    """Slack answers a token that it does not accept with a web page, and the status 200."""
    is_page = content_type.lower().startswith("text/html")
    if not (is_page or _PAGE.match(data)):
        return False
    if file.size is not None:
        return len(data) != file.size
    return "html" not in file.mimetype or (is_page and b"slack" in data.lower())
