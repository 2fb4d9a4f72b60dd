"""Reading the front matter of a SKILL.md, as leniently as the products that it was written for.

Authors leave `: ` and ` #` unquoted in a sentence, which YAML would refuse or cut short. So each
field is read alone, and only one that is quoted or a block is read as YAML.
"""

import re
import textwrap

from itx.platform.decoding import without_bom
from itx.platform.errors import ItxError
from itx.platform.texts import encodable

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:(?!//)""", re.MULTILINE)
_COMMENT = re.compile(r"^#.*", re.MULTILINE)
_MAX_CHARS = 50_000
_USED = ("name", "description", "allowed-tools", "disable-model-invocation")


def plain_lines(text: str) -> str:
    return re.sub(r"\r*\n|\r", "\n", without_bom(text))


def front_matter(text: str) -> dict[str, str]:
    """The fields that matter here, each on one line. It raises unless there is a description."""
    found = _FRONT_MATTER.match(plain_lines(text[:_MAX_CHARS]))
    if found is None:
        raise _unusable("must start with front matter between two lines of ---")
    _, *parts = _KEY.split(_COMMENT.sub("", textwrap.dedent(found[1])))
    written = dict(zip(parts[::2], parts[1::2], strict=True))
    fields = {key: _value(written[key].strip()) for key in _USED if key in written}
    if not fields.get("description"):
        raise _unusable("needs a `description` in its front matter, to say when to use the skill")
    return fields


def _value(written: str) -> str:
    """What only starts like YAML, such as `"Deploy" runbook`, is a sentence too."""
    import yaml

    value: object = written
    if written.startswith(("'", '"', "|", ">")):
        try:
            value = yaml.load(written.expandtabs(), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
            value = written
    return " ".join(encodable(value if isinstance(value, str) else written).split())


def _unusable(why: str) -> ItxError:
    return ItxError("BAD_REQUEST", f"SKILL.md {why}.")
