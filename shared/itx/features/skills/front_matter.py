"""Reading the front matter of a SKILL.md, as leniently as the products that it was written for."""

import re

from itx.platform.decoding import without_bom
from itx.platform.errors import ItxError
from itx.platform.texts import encodable

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_UNQUOTED = re.compile(r"^([\w-]+):[ \t]+(?![\s\"'|>])(.+)$", re.MULTILINE)
_MAX_CHARS = 50_000


def plain_lines(text: str) -> str:
    return re.sub(r"\r*\n|\r", "\n", without_bom(text))


def front_matter(text: str) -> dict[str, str]:
    """Its fields that are text, each on one line. It raises unless there is a description."""
    import yaml

    found = _FRONT_MATTER.match(plain_lines(text[:_MAX_CHARS]))
    if found is None:
        raise _unusable("must start with front matter between two lines of ---")
    # Authors leave `: ` and ` #` unquoted in a sentence, which YAML would refuse or cut short.
    source = _UNQUOTED.sub(r"\1: >-\n \2", found[1])
    try:
        fields = yaml.load(source, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        reason = getattr(error, "problem", None) or "it cannot be read"
        raise _unusable(f"has front matter that is not valid YAML: {reason}") from None
    items = fields.items() if isinstance(fields, dict) else ()
    texts = {key: " ".join(encodable(it).split()) for key, it in items if isinstance(it, str)}
    if not texts.get("description"):
        raise _unusable("needs a `description` in its front matter, to say when to use the skill")
    return texts


def _unusable(why: str) -> ItxError:
    return ItxError("BAD_REQUEST", f"SKILL.md {why}.")
