"""A server's result, as the value that a script gets."""

from itx.contexts.calls import Call
from itx.features.mcp_client.requests import Request, wants_whole_result
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json, parse_json
from itx.platform.texts import clip

_MAX_MESSAGE_CHARS = 2_000
_MAX_EXACT_INTEGER = 2**53


def value_of(call: Call, request: Request, result: dict[str, Json]) -> Json:
    """Prefer structured content, then JSON, then text. With an image or the like, give blocks."""
    if "content" not in result:
        return result.get("contents", result.get("items"))
    blocks, structured = result["content"], result.get("structuredContent")
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    if result.get("isError"):
        said = clip("\n".join(texts), _MAX_MESSAGE_CHARS) or "it gave no reason."
        details = {"tool": request.member, "content": blocks, "data": structured}
        why = f"The tool {request.member} of {call.path[0]} failed: {said}"
        raise ItxError("UPSTREAM", why, details)
    if wants_whole_result(call):
        return {"structuredContent": structured, "text": "\n".join(texts), "content": blocks}
    if structured is not None:
        return structured
    if len(texts) < len(blocks):
        return blocks
    if len(texts) < 2:
        return _decoded(texts[0]) if texts else None
    # Some servers send a list as one block for each item.
    values = [_decoded(text) for text in texts]
    return values if all(isinstance(each, (dict, list)) for each in values) else "\n".join(texts)


def _decoded(text: str) -> Json:
    try:
        value = parse_json(text)
    except ItxError:
        return text
    # As numbers, the version 1.10, the commit 12e34 and a long id would each become another.
    if isinstance(value, (int, float)) and (
        dump_json(value) != text.strip() or abs(value) >= _MAX_EXACT_INTEGER
    ):
        return text
    return value
