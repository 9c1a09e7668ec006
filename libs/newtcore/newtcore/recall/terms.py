"""These functions turn text in any language into search terms.

Terms are stored, so a change to how they are made needs a migration that empties `history_terms`.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import Stemmer

from newtapi.content import Text, ToolCall, ToolResult
from newtcore.prompt.messages import Message

MAX_QUERY_CHARS = 1000
_MAX_QUERY_TERMS = 64

# This matches Latin, Greek and Cyrillic accents, and the optional vowel marks of Hebrew and Arabic.
_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_PLAIN_LETTERS = str.maketrans("\u0142\u00f8\u0111\u0131", "lodi")  # Unicode does not decompose these.
# Thai, Lao, Burmese, Khmer, kana, Han and Hangul do not reliably put spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(f"[{_UNSPACED}]+")
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")
# `\w` does not match the vowel signs of Indic scripts, so they are added. A leading Arabic "al-" is dropped.
_WORD = re.compile("(?:\u0627\u0644(?=\\w\\w))?((?:[^\\W_]|[\u0900-\u0963\u0966-\u0dff]){1,32})")
_ASCII_WORD = re.compile("[a-z0-9]{1,32}")
_DIGIT = re.compile(r"\d")
_PIECE = re.compile(r".{1,4000}\S{0,40}", re.DOTALL)

_FUNCTION_WORDS = """
a about an and any are as at be been but by can could did do does for from had has have he her him his how i
if in is it its me my of on or our s she should so some t than that the their them there these they this those
to us was we were what when where which who whom why will with would you your
"""


_STEMMER = Stemmer.Stemmer("english", 0)  # Its own cache is off, because `lru_cache` is several times faster.


@lru_cache(32_768)
def _stem(word: str) -> str:
    return str(_STEMMER.stemWord(word))


def terms(text: str) -> list[str]:
    """Return word stems without case or accents, and pairs of characters where a script has no spaces."""
    if text.isascii():
        words, pairs = _ASCII_WORD.findall(text.lower()), []
    else:
        text = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_LETTERS)
        words = _WORD.findall(_RUN.sub(" ", text))
        pairs = [run[at : at + 2] for run in _RUN.findall(text) for at in range(max(len(run) - 1, 1))]
        pairs += _IDEOGRAPH.findall(text)  # One ideograph is often a whole word.
    return [*map(_stem, words), *pairs]


def query_terms(query: str) -> list[str]:
    """Return the query's distinct terms, without words such as "the" unless it has no others."""
    every, ignored = dict.fromkeys(terms(query[:MAX_QUERY_CHARS])), set(terms(_FUNCTION_WORDS))
    return ([term for term in every if term not in ignored] or list(every))[:_MAX_QUERY_TERMS]


def family(term: str) -> str:
    """Return the start that all forms of a word share. A term with a digit is kept whole."""
    return term[:3] if term.isalpha() or not _DIGIT.search(term) else term


def similar(term: str, other: str) -> bool:
    """Return True if two terms differ only in their endings, as a word's forms do in many languages."""
    longer = max(len(term), len(other))
    shared = next((at for at in range(longer) if term[at : at + 1] != other[at : at + 1]), longer)
    # Three Latin letters are too often the start of an unrelated word.
    return shared >= (4 if term.isascii() else 3) and longer - shared <= 3


def pieces(text: str) -> Iterator[str]:
    """Cut a long text between words, into parts that each take about a millisecond to index."""
    return (piece[0] for piece in _PIECE.finditer(text))


def searchable_text(message: Message) -> str:
    """Return a message's text, the names and arguments of its calls, and their results."""
    found = []
    for part in message.parts:
        match part:
            case Text():
                found.append(part.text)
            case ToolCall():
                found.append(f"{part.name}({_plain(part.arguments)})")
            case ToolResult():
                found.append(f"error: {part.content}" if part.is_error else part.content)
    return "\n".join(found)


def _plain(value: object) -> str:
    """Write the value as plain text. In JSON, the escape of a line break would stick to the next word."""
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_plain(each)}" for key, each in value.items())
    return ", ".join(map(_plain, value)) if isinstance(value, list) else str(value)
