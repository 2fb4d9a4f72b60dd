"""References within one JSON document, such as `#/components/schemas/Pet`."""

from urllib.parse import unquote

from itx.platform.jsontext import Json


def referred(root: Json, reference: Json) -> Json:
    """None if it leads nowhere, or out of the document."""
    if not (isinstance(reference, str) and (reference == "#" or reference.startswith("#/"))):
        return None
    for part in reference.split("/")[1:]:
        key = unquote(part).replace("~1", "/").replace("~0", "~")
        if isinstance(root, list) and key.isdecimal() and len(key) < 10 and int(key) < len(root):
            root = root[int(key)]
        else:
            root = root.get(key) if isinstance(root, dict) else None
    return root
