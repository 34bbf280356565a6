"""Text in any script, as the terms that a search compares."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

# Thai and Lao, Myanmar, Khmer, kana, Han and Hangul: scripts that don't put a space after every word.
HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff{HAN}\uac00-\ud7af"
RUNS = re.compile(f"([{UNSPACED}]+)|([^{UNSPACED}]+)")
IDEOGRAPH = re.compile(f"[{HAN}]")
# Accents, and the vowel marks of Hebrew and Arabic, all of which people leave out when they type.
OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f]")
CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
LAST_VOWELS = "aoy\u0430\u0435\u0438\u043e\u0443\u044b\u044e\u044f"
ENDING = re.compile(f"(?<=...)(?:[aoy]?(?:ings?|e[ds]?|(?<!s)s)|ie[ds]|[{LAST_VOWELS}])$")
DOUBLED = re.compile(r"(?<=..)([a-z])\1$")
STEM_LETTERS = 6
FILLERS = (
    "a an and are as at be by can do does for from how i if in is it its me my of on or our please should so that the "
    "then this to us was we what when where which who why will with you your"
)


def terms(text: str) -> list[str]:
    """The distinct search terms of a text, in order."""
    return list(dict.fromkeys(term for word in _words(text) for term in _terms_of(word)))


def telling_terms(text: str) -> list[str]:
    """The search terms of a text, without English stop words."""
    fillers = FILLERS.split()
    return terms(" ".join(word for word in _words(text) if word not in fillers))


def _words(text: str) -> Iterator[str]:
    # `\w` would split a word at each vowel sign of an Indian script.
    for inside, letters in groupby(unicodedata.normalize("NFKC", text), _is_in_word):
        if inside:
            word = "".join(letters)
            yield from map(str.casefold, dict.fromkeys([word, *CAMEL_HUMP.split(word)]))


def _is_in_word(char: str) -> bool:
    return char.isalnum() or unicodedata.category(char)[0] == "M"


@lru_cache(maxsize=2**16)
def _terms_of(word: str) -> tuple[str, ...]:
    found: list[str] = []
    for unspaced, spaced in RUNS.findall(word):
        if unspaced:
            found += [unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, 1))]
            found += IDEOGRAPH.findall(unspaced)
        elif bare := OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", spaced)):
            found.append(_stem(bare) if bare.isalpha() else bare)
    return tuple(found)


def _stem(word: str) -> str:
    """A word's stem. Cutting it short joins its forms in most languages, with no need to know the language."""
    cut = DOUBLED.sub(r"\1", ENDING.sub("", word))[:STEM_LETTERS]
    return cut.removesuffix("y") if len(cut) == STEM_LETTERS else cut
