"""The terms by which a text is found, in any language. Pure."""

import re
import unicodedata

_IDEOGRAPHS = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Thai, Lao, Burmese, Khmer and kana have no spaces, and Korean joins particles to its words.
_UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\uac00-\ud7a3{_IDEOGRAPHS}"
# These wide ranges take milliseconds to compile, so `re` does it on first use.
_RUN = rf"(?P<unspaced>[{_UNSPACED}]+)|[^\W_{_UNSPACED}]+"
_WORD_ALONE = f"[\uac00-\ud7a3{_IDEOGRAPHS}]"
_STEM_CHARS = 5


def words_in(text: str) -> list[str]:
    """Its words without case or accents. Where a script has no spaces, each pair of characters."""
    if text.isascii():
        return list(dict.fromkeys(re.findall("[a-z0-9]+", text.lower())))
    words: list[str] = []
    for run in re.finditer(_RUN, _folded(text)):
        word = run[0]
        if run["unspaced"] and len(word) > 1:
            words += (word[at : at + 2] for at in range(len(word) - 1))
        else:
            words.append(word)
    return list(dict.fromkeys(words))


def stem(word: str) -> str:
    """Most languages inflect at the end, so a word's start stands for its other forms."""
    return word.removesuffix("s")[:_STEM_CHARS] if word.isalpha() and len(word) > 3 else word


def terms_in(text: str) -> set[str]:
    words = words_in(text)
    return {*words, *map(stem, words), *re.findall(_WORD_ALONE, _folded(text))}


def _folded(text: str) -> str:
    apart = unicodedata.normalize("NFKD", text).casefold()
    bare = "".join(each for each in apart if not unicodedata.category(each).startswith("M"))
    return unicodedata.normalize("NFC", bare)
