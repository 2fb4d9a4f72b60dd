"""How files are put to a model: a line for each, and then its text, preview or pictures. Pure."""

import base64
from collections.abc import Callable, Iterator, Sequence

from itx.agents.events import AttachedFile, StoredPicture, TranscriptEntry
from itx.agents.quoting import labelled
from itx.models.model import IMAGE_TOKENS, ImagePart, Part, TextPart, estimate_tokens
from itx.platform.jsontext import dump_json

LoadPicture = Callable[[StoredPicture], bytes | None]

_PREVIEW = "This is only a preview. A script reads all of it with ctx.files.table or .text"
_LEFT_OUT = "Not all of it is shown here. ctx.files.view shows it to you."
_GONE = "(Its picture is no longer stored.)"


def parts_of(files: Sequence[AttachedFile], load: LoadPicture) -> Iterator[Part]:
    for file in files:
        yield TextPart(text=_described(file))
        for picture in file.pictures:
            if (data := load(picture)) is None:
                yield TextPart(text=_GONE)
            else:
                yield ImagePart(format=picture.format, base64=base64.b64encode(data).decode())


def tokens_of_file(file: AttachedFile) -> int:
    return estimate_tokens(_described(file)) + len(file.pictures) * IMAGE_TOKENS


def with_latest_pictures(entries: Sequence[TranscriptEntry], most: int) -> list[TranscriptEntry]:
    """The older files keep their names, by which the model can look at them again."""
    kept = []
    for entry in reversed(entries):
        files = []
        for file in reversed(entry.files):
            if len(file.pictures) > most:
                file = file.replace(pictures=file.pictures[:most], note=_LEFT_OUT)
            most -= len(file.pictures)
            files.append(file)
        kept.append(entry.replace(files=files[::-1]) if files else entry)
    return kept[::-1]


def _described(file: AttachedFile) -> str:
    """Whoever sent a file chose its name, so that is quoted, and a problem with it is fenced."""
    size = "" if file.size is None else f", {file.size:,} bytes"
    lines = [f"File {dump_json(file.path or file.name)}{size}."]
    if file.pictures and file.pages > 1:
        last = file.first_page + len(file.pictures) - 1
        lines.append(f"Pages {file.first_page} to {last} of {file.pages} follow.")
    if file.note:
        lines.append(file.note)
    if file.problem:
        lines.append(labelled("It could not be read", file.problem))
    if file.text is not None:
        preview = _PREVIEW if file.path else "This is only a preview"
        lines.append(labelled("Its whole text" if file.is_whole else preview, file.text))
    return "\n".join(lines)
