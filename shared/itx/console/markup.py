"""Markdown and source code as a tree of harmless elements. No HTML is ever written or parsed."""

import re
import threading
from collections.abc import Sequence
from functools import cache

from linkify_it import LinkifyIt
from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments import token as kinds
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name

from itx.platform.jsontext import Json
from itx.platform.records import Record

# Some lexers take quadratic time on text that is not of their language. Longer code stays plain.
MAX_HIGHLIGHTED_CHARS = 12_000
_MAX_HIGHLIGHTED_LINE_CHARS = 1_000
# Emphasis can nest without limit, but the JSON that carries the tree cannot.
_MAX_DEPTH = 30

_COMPILING = threading.Lock()
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_TASK = re.compile(r"\[([ xX])\](?: |$)")
_LEXERS = {
    **dict.fromkeys(["js", "javascript", "mjs"], "javascript"),
    **dict.fromkeys(["ts", "typescript"], "typescript"),
    **dict.fromkeys(["sh", "bash", "shell"], "bash"),
    **dict.fromkeys(["py", "python"], "python"),
    **dict.fromkeys(["yml", "yaml"], "yaml"),
    **{name: name for name in ["json", "sql", "diff", "toml", "go", "rust", "terraform"]},
}
# A token gets the CSS class of the first kind here that it belongs to.
_CLASSES = [
    (kinds.Comment, "comment"),
    (kinds.Keyword.Constant, "number"),
    (kinds.Keyword.Type, "name"),
    (kinds.Keyword, "keyword"),
    (kinds.Operator.Word, "keyword"),
    (kinds.String, "string"),
    (kinds.Number, "number"),
    (kinds.Name.Tag, "name"),
    (kinds.Name.Builtin, "name"),
    (kinds.Name.Function, "name"),
    (kinds.Generic.Inserted, "string"),
    (kinds.Generic.Deleted, "keyword"),
]


class Element(Record):
    tag: str
    attributes: dict[str, str] = {}
    children: "list[Element | str]" = []


Node = Element | str


def render(text: str, language: str) -> Json:
    renderer = {"markdown": render_markdown, "typed": with_links}.get(language)
    tree = renderer(text) if renderer else highlight(text, language)
    return [node if isinstance(node, str) else node.to_json() for node in tree]


def render_markdown(text: str) -> list[Node]:
    return _tree(_parser().parse(text), depth=0)


def with_links(text: str) -> list[Node]:
    """The text of the nodes is always exactly `text`."""
    nodes: list[Node] = []
    done = 0
    for found in _linkifier().match(text) or []:
        if _SAFE_LINK.match(found.raw):
            link = Element(tag="a", attributes={"href": found.raw}, children=[found.raw])
            nodes += [text[done : found.index], link]
            done = found.last_index
    return [*nodes, text[done:]]


def highlight(code: str, language: str) -> list[Node]:
    """The text of the nodes is always exactly `code`."""
    name = _LEXERS.get(language.lower())
    longest_line = max(map(len, code.split("\n")))
    if not name or len(code) > MAX_HIGHLIGHTED_CHARS or longest_line > _MAX_HIGHLIGHTED_LINE_CHARS:
        return [code]
    runs: list[tuple[str | None, str]] = []
    # Lexers expect a last newline, and `get_tokens` would also drop a BOM and rewrite CRLF.
    for _, kind, text in _lexer(name).get_tokens_unprocessed(code + "\n"):
        style = next((style for parent, style in _CLASSES if parent in kind.split()), None)
        before = runs.pop()[1] if runs and runs[-1][0] == style else ""
        runs.append((style, before + text))
    if "".join(text for _, text in runs) != code + "\n":
        return [code]
    runs[-1] = (runs[-1][0], runs[-1][1][:-1])
    return [
        Element(tag="span", attributes={"class": f"syntax-{style}"}, children=[text])
        if style
        else text
        for style, text in runs
        if text
    ]


def _tree(tokens: Sequence[Token], depth: int) -> list[Node]:
    root: list[Node] = []
    open_lists = [root]
    for index, token in enumerate(tokens):
        siblings, level = open_lists[-1], depth + len(open_lists)
        if token.type == "inline" and tokens[index - 2].type == "list_item_open":
            siblings += _checkbox(token)
        if token.nesting == -1:
            open_lists.pop()
        elif token.nesting == 0:
            siblings += _leaf(token, level)
        elif token.hidden or level > _MAX_DEPTH:
            open_lists.append(siblings)
        else:
            element = Element(tag=token.tag, attributes=_attributes(token))
            siblings.append(element)
            open_lists.append(element.children)
    return root


def _checkbox(item: Token) -> list[Node]:
    """This takes the `[x]` off a task. The source decides, so `\\[x]` stays text."""
    first = item.children[0] if item.children else None
    if not (first and _TASK.match(item.content) and (task := _TASK.match(first.content))):
        return []
    first.content = first.content[task.end() :]
    return [Element(tag="input", attributes={} if task[1] == " " else {"checked": ""})]


def _attributes(token: Token) -> dict[str, str]:
    kept = {"start": str(token.attrs["start"])} if "start" in token.attrs else {}
    # The parser does not validate the empty address of `[text]()`.
    if address := token.attrs.get("href") or token.attrs.get("src"):
        kept["href"] = str(address)
    if alignment := str(token.attrs.get("style", "")).removeprefix("text-align:"):
        kept["class"] = f"align-{alignment}"
    return kept


def _leaf(token: Token, depth: int) -> list[Node]:
    match token.type:
        case "inline":
            return _tree(token.children or [], depth)
        case "fence" | "code_block":
            language, *_ = token.info.split() or [""]
            code = highlight(token.content.removesuffix("\n"), language)
            return [Element(tag="pre", attributes={"class": "code"}, children=code)]
        case "code_inline":
            return [Element(tag="code", children=[token.content])]
        case "softbreak" | "hardbreak" | "hr":
            return [Element(tag=token.tag)]
        case "image":
            # Loading it would let a model send what it has read to any host, with no click.
            label = f"Image: {token.content or token.attrs['src']}"
            return [Element(tag="a", attributes=_attributes(token), children=[label])]
        case _:
            return [token.content] if token.content else []


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Any other link stays the text that it was written as."""
        return bool(_SAFE_LINK.match(url))

    def normalizeLinkText(self, link: str) -> str:
        """Decoded, an `xn--` host could pass for a well-known one."""
        return link


def _linkifier() -> LinkifyIt:
    """Only an address with a scheme is linked, since `setup.py` also looks like a host."""
    return LinkifyIt(options={"fuzzy_link": False, "fuzzy_email": False})


def _parser() -> MarkdownIt:
    """A parser compiles its rules on first use, so two threads must not share one."""
    # The parser drops what is nested deeper than this, and the preset's 20 is a list ten deep.
    options = {"html": False, "linkify": True, "maxNesting": 100}
    parser = _Parser("commonmark", options).enable(["table", "strikethrough", "linkify"])
    parser.linkify = _linkifier()
    return parser


@cache
def _lexer(name: str) -> Lexer:
    with _COMPILING:  # Pygments compiles a lexer into its class.
        return get_lexer_by_name(name)
