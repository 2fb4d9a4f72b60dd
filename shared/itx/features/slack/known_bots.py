"""Which users have turned out to be bots, so that their posts need no agent to find out again."""

from itx.platform.store import Store
from itx.platform.table import Key, Put

_KEPT_SECONDS = 90 * 24 * 3600


def note_bot(store: Store, project: str, user: str, now: float) -> None:
    store.write(Put(_key(project, user), "{}", expires_at=now + _KEPT_SECONDS))


def is_known_bot(store: Store, project: str, user: str) -> bool:
    return store.table.get([_key(project, user)])[0] is not None


def _key(project: str, user: str) -> Key:
    return Key(f"slack-bot#{project}#{user}", "bot")
