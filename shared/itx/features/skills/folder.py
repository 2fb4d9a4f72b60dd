"""One skill's folder, read as it was written for any product."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from itx.apply.documents import Place, Problem, Unreadable
from itx.features.skills.front_matter import front_matter
from itx.features.skills.records import (
    MAIN_FILE,
    MAX_DESCRIPTION_CHARS,
    MAX_SKILL_BYTES,
    SKILL_NAME,
    Skill,
    stored_size,
)
from itx.platform.decoding import decode_file
from itx.platform.errors import ItxError
from itx.platform.settings import Limits

_PROGRAMS = (
    *(".py", ".ipynb", ".sh", ".bash", ".zsh", ".ps1", ".bat", ".cmd", ".rb", ".pl", ".php", ".r"),
    *(".js", ".mjs", ".cjs", ".ts", ".mts", ".go", ".lua", ".jar", ".exe", ".swift"),
)
_GENERATED = ("__pycache__", "node_modules", "__MACOSX", "Thumbs.db", "desktop.ini")
_TEXTS = (".md", ".txt")


def visible_in(folder: Path) -> list[Path]:
    """Hidden files are left out, since `.env` and `.git` hold credentials."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise Unreadable(Place(str(folder)), f"Cannot read this: {error.strerror}.") from None
    return [it for it in paths if not it.name.startswith(".") and it.name not in _GENERATED]


@dataclass(frozen=True)
class SkillFolder:
    folder: Path
    warnings: list[Problem]

    def read(self) -> Skill:
        if not re.fullmatch(SKILL_NAME, self.folder.name):
            advice = "Rename it with up to 64 letters, digits and hyphens, such as pdf-forms."
            raise Unreadable(Place(str(self.folder)), f"A folder names its skill. {advice}")
        paths = list(self._files_in(self.folder))
        mains = [it for it in paths if it.parent == self.folder and it.name.lower() == "skill.md"]
        if not mains:
            raise Unreadable(Place(str(self.folder)), f"A skill's folder needs a {MAIN_FILE}.")
        main = mains[0]
        texts, others = {}, {}
        for path in paths:
            name = MAIN_FILE if path == main else path.relative_to(self.folder).as_posix()
            content = self._content(path)
            if isinstance(content, str):
                texts[name] = content
            elif content is not None:
                others[name] = base64.b64encode(content).decode()
            is_script = name.startswith("scripts/") and not name.lower().endswith(_TEXTS)
            has_shebang = isinstance(content, str) and content.startswith("#!")
            if has_shebang or path.suffix.lower() in _PROGRAMS or (is_script and not path.suffix):
                self._warn(path, "This cannot run here: agents have no shell. They can read it.")
        try:
            self._check(main, texts.get(MAIN_FILE, ""))
            room = MAX_SKILL_BYTES - sum(stored_size(*each) for each in texts.items())
            binary = self._fitting(others, room)
            return Skill.parse({"name": self.folder.name, "files": texts, "binaryFiles": binary})
        except ItxError as error:
            raise Unreadable(Place(str(main), 1), error.message) from None

    def _files_in(self, folder: Path) -> Iterator[Path]:
        for path in visible_in(folder):
            if path.is_symlink():
                self._warn(path, "This is left out: a link could publish any file on this machine.")
            elif path.is_dir():
                yield from self._files_in(path)
            elif path.is_file():
                yield path

    def _content(self, path: Path) -> str | bytes | None:
        place = Place(str(path))
        try:
            if path.stat().st_size > MAX_SKILL_BYTES:
                self._leave_out(path)
                return None
            data = path.read_bytes()
        except OSError as error:
            raise Unreadable(place, f"Cannot read this file: {error.strerror}.") from None
        try:
            return "".join(decode_file([data], path.name))
        except ItxError as error:
            if path.suffix.lower() in _TEXTS:
                raise Unreadable(place.below(error.details["line"]), error.message) from None
            return data

    def _fitting(self, files: dict[str, str], room: int) -> dict[str, str]:
        """Large assets are left out, since the instructions are of use without them."""
        kept = {}
        for name in sorted(files, key=lambda each: len(files[each])):
            if (room := room - stored_size(name, files[name])) < 0:
                self._leave_out(self.folder / name)
            else:
                kept[name] = files[name]
        return kept

    def _leave_out(self, path: Path) -> None:
        reason = f"a skill is limited to {MAX_SKILL_BYTES:,} bytes"
        if path.name.lower() == "skill.md":
            raise Unreadable(Place(str(path)), f"This is too large: {reason}.")
        self._warn(path, f"This is left out: {reason}.")

    def _check(self, main: Path, text: str) -> None:
        fields = front_matter(text)
        if len(text) > (most := Limits().max_result_chars):
            self._warn(
                main,
                f"By default an agent is shown {most:,} characters at once, so it must read this "
                "in parts. Move some of it to other files.",
            )
        if fields.get("name", self.folder.name) != self.folder.name:
            self._warn(main, f"Agents know this skill as {self.folder.name}, its folder's name.")
        if len(fields["description"]) > MAX_DESCRIPTION_CHARS:
            self._warn(main, f"The description is cut to {MAX_DESCRIPTION_CHARS:,} characters.")
        if fields.get("allowed-tools"):
            self._warn(main, "allowed-tools grants nothing here: the preset and the guard decide.")

    def _warn(self, path: Path, message: str) -> None:
        self.warnings.append(Problem(Place(str(path)), message))
