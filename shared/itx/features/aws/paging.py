"""Finding out how an operation pages, and joining its pages."""

import re
from collections.abc import Callable
from functools import reduce
from itertools import count

import jmespath
from botocore.exceptions import DataNotFoundError
from botocore.model import StructureShape

from itx.capabilities.whole_lists import Page, too_long
from itx.features.aws.operations import SESSION, SESSION_LOCK, Operation
from itx.platform.jsontext import Json, dump_json

DEFAULT_PAGES = 20
"""How many pages are read if a script gives the operation's limit or token, but no `pages`."""

_TOKEN = re.compile(r"(next)?(page|pagination|continuation)?token|\w*marker|position")
_LIMIT = re.compile(r"limit|max(results?|items|records)|pagesize")
_FORWARD, _BACKWARD = "nextForwardToken", "nextBackwardToken"


def pagination_of(operation: Operation, params: Page) -> dict[str, Json] | None:
    """How it pages, in the form of botocore's paginators. None if it has only one page."""
    try:
        with SESSION_LOCK:
            paginators = SESSION.get_paginator_model(operation.service)
            return dict(paginators.get_paginator(operation.name))
    except (DataNotFoundError, ValueError):
        return _inferred(operation, params)


def _inferred(operation: Operation, params: Page) -> dict[str, Json] | None:
    """botocore has no paginator for some 900 reads that page, such as `ce.getCostAndUsage`."""
    given, answer = operation.model.input_shape, operation.model.output_shape
    if given is None or answer is None or not (lists := _lists_in(answer)):
        return None
    tokens = _token_pairs(given, answer)
    config: dict[str, Json] = {"result_key": lists, "may_repeat_lists": len(lists) > 1}
    if _FORWARD in answer.members:
        # A log is read from its end unless the script says otherwise. A token has a direction too.
        name = next(each for each in given.members if _TOKEN.fullmatch(each.lower()))
        is_forward = params[name].startswith("f") if name in params else params.get("startFromHead")
        onward, back = (_FORWARD, _BACKWARD) if is_forward else (_BACKWARD, _FORWARD)
        tokens = {name: onward}
        config |= {"is_backward": not is_forward, "from_first_page": [back]}
    if "IsTruncated" in answer.members:
        config["more_results"] = "IsTruncated"
    config["limit_key"] = next((it for it in given.members if _LIMIT.fullmatch(it.lower())), "")
    config |= {"input_token": list(tokens), "output_token": list(tokens.values())}
    return config if tokens else None


def _token_pairs(given: StructureShape, answer: StructureShape) -> dict[str, str]:
    """Each parameter that says where a page starts, with the result's member that supplies it."""
    members = {name.lower(): name for name in answer.members}
    pairs = {}
    for name in given.members:
        plain = name.lower()
        place = plain.removeprefix("exclusive").removeprefix("start")
        sources = [f"next{place}", f"lastevaluated{place}" if plain != place else ""]
        sources += [plain] if _TOKEN.fullmatch(plain) else []
        source = next((members[each] for each in sources if each in members), None)
        # An iterator follows a stream, which has no last page, and a time only bounds a query.
        if source and not plain.endswith(("iterator", "time", "date")):
            pairs[name] = source
    return pairs


def _lists_in(shape: StructureShape, may_descend: bool = True) -> list[str]:
    """The paths of its own lists and maps or, if it has none, of those one level down."""
    own = [name for name, each in shape.members.items() if each.type_name in ("list", "map")]
    if own or not may_descend:
        return own
    return [
        f"{name}.{path}"
        for name, each in shape.members.items()
        if isinstance(each, StructureShape)
        for path in _lists_in(each, may_descend=False)
    ]


class Paging:
    """Joins a read's pages, by a description of how the operation pages.

    botocore's own paginator can resume only from a token of its own making, which AWS would refuse.
    """

    def __init__(self, config: dict[str, Json], params: Page, pages: int | None) -> None:
        self._config = config
        self._params = params
        limit = params.get(config.get("limit_key", ""))
        resumes = any(name in params for name in self._listed("input_token"))
        self._pages = pages or (DEFAULT_PAGES if limit or resumes else None)
        # Whoever writes `limit: 10` wants ten items, not everything ten at a time.
        self._enough = limit if pages is None and isinstance(limit, int) else None

    def read(
        self, fetch: Callable[[Page], Page], max_bytes: int, may_continue: Callable[[], bool]
    ) -> Page:
        """A script that asked for pages gets `truncated` and `next` if there is more.

        `next` holds the parameters with which to go on. Any other script gets all or an error.
        """
        result = fetch(self._params)
        following = self._following(result, self._params)
        max_bytes -= _size(result)
        for _ in range(self._pages - 1) if self._pages else count():
            if not following or self._has_enough(result) or not may_continue():
                break
            page = fetch({**self._params, **following})
            if (max_bytes := max_bytes - _size(page)) < 0:
                break
            following = self._following(page, following)
            result = self._joined(result, page)
        if following and self._pages is None:
            advice = "Ask for less, or pass { pages: N } after the parameters to get the first N."
            raise too_long("what one call can read in its time and size", advice)
        return {**result, "truncated": True, "next": following} if following else result

    def _following(self, page: Page, asked: Page) -> Page:
        more = self._config.get("more_results")
        if more and not jmespath.search(more, page):
            return {}
        pairs = zip(self._listed("input_token"), self._listed("output_token"), strict=True)
        tokens = {name: token for name, path in pairs if (token := jmespath.search(path, page))}
        # Some operations mark their end by giving the same token again.
        return {} if all(asked.get(name) == token for name, token in tokens.items()) else tokens

    def _has_enough(self, result: Page) -> bool:
        if not self._enough:
            return False
        found = (jmespath.search(path, result) for path in self._listed("result_key"))
        return any(isinstance(items, list) and len(items) >= self._enough for items in found)

    def _joined(self, earlier: Page, page: Page) -> Page:
        for path in self._listed("result_key"):
            old, new = jmespath.search(path, earlier), jmespath.search(path, page)
            if old is not None:
                *parents, last = path.split(".")
                holder = reduce(lambda outer, key: outer.setdefault(key, {}), parents, page)
                if self._config.get("is_backward"):
                    holder[last] = _sum(new or [], old)
                elif not (self._config.get("may_repeat_lists") and _is_repeat(old, new)):
                    holder[last] = _sum(old, new)
        page |= {name: earlier[name] for name in self._listed("from_first_page") if name in earlier}
        return page

    def _listed(self, key: str) -> list[str]:
        found = self._config.get(key, [])
        return [found] if isinstance(found, str) else found


def _is_repeat(old: Json, new: Json) -> bool:
    """A page may repeat a list such as the columns' definitions. Equal numbers are new data."""
    return old == new and not any(isinstance(each, int | float) for each in old)


def _sum(old: Json, new: Json) -> Json:
    if new is None:
        return old
    return {**old, **new} if isinstance(old, dict) else old + new


def _size(page: Page) -> int:
    return len(dump_json(page).encode())
