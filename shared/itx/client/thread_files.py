"""A thread as JSON Lines: a `{name, source}` line, then one event a line."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, BinaryIO

from itx.client.json_client import JsonClient
from itx.platform.decoding import decode_file
from itx.platform.jsontext import json_text

_PIECE_BYTES = 500_000
"""A piece fits a request's body however its text is escaped."""


def export_lines(client: JsonClient, agent: str) -> Iterator[str]:
    info = client.call("agents.get", agent=agent)
    header = {"name": info["name"], "source": info["source"]}
    for line in chain([header], client.items("agents.events", agent=agent)):
        yield json_text({key: each for key, each in line.items() if key != "names"}) + "\n"


def import_file(client: JsonClient, agent: str, file: BinaryIO, name: str) -> Any:
    """Send a file a piece at a time, since a request's body is limited and a thread is not."""
    pieces = decode_file(iter(lambda: file.read(_PIECE_BYTES), b""), name)
    receipt: Any = {"importId": None}
    texts = chain([next(pieces, "")], pieces, [None])
    for number, (text, following) in enumerate(pairwise(texts)):
        receipt = client.call(
            "agents.import",
            agent=agent,
            text=text,
            piece=number,
            more=following is not None,
            import_id=receipt["importId"],
        )
    return receipt
