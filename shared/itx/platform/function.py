"""The port of code that runs apart: bytes go to it, and bytes come back."""

from typing import Protocol

MAX_ANSWER_BYTES = 256 * 1024 * 1024
"""A CSV file of empty cells is five times as large in JSON."""


class Function(Protocol):
    def call(self, message: bytes, seconds: float, owner: str = "") -> bytes:
        """This raises TimeoutError after `seconds`, and Died if the code ends with no answer.

        Where calls must take turns, no one `owner` gets all of them.
        """


class Died(Exception):
    """The code crashed, ran out of memory, or gave an answer of over MAX_ANSWER_BYTES."""
