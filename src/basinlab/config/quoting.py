"""Adds the quotes that Hydra's grammar needs around paths and column names, so that they work as typed.

Only text that Hydra cannot read is quoted. Text that looks like a mistyped number, list or function is left
as it is, so that it stays an error.
"""

import difflib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from hydra.core.override_parser.types import Quote, QuotedString

# Keys whose text may hold brackets. A typing mistake in the first kind is caught later, because the file or
# the column must exist. The second kind accepts any text.
_EXISTING_NAME = re.compile(
    r"experiment|order\.column|.*[._](path|file|dir)|data\.(target|features|drop|categorical|sheet)"
)
_ANY_NAME = re.compile(r"name|store|init\.store|data\.missing")

_QUOTED = r"""'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*\""""
_ESCAPE = r"\\([\\()\[\]{}:=, \t])"
_INTERPOLATION = r"\$\{[^}]+\}"
# A quote opens a string only where a value begins. Elsewhere it is an apostrophe.
_TOKEN = re.compile(rf"(?:^|(?<=[,(\[:=]))\s*(?:{_QUOTED})|{_ESCAPE}|.", re.DOTALL)
_CLOSING = {"(": ")", "[": "]", "{": "}"}


def quoted(text: str) -> str:
    """Returns `text` as a quoted string in Hydra's grammar."""
    return QuotedString(text, Quote.single).with_quotes()


def _split(text: str) -> list[str] | None:
    """Splits at the commas outside brackets and quotes. Returns None where the brackets do not match."""
    parts, awaited = [""], []
    for token in (match[0] for match in _TOKEN.finditer(text)):
        if token in _CLOSING:
            awaited.append(_CLOSING[token])
        elif token in _CLOSING.values() and (not awaited or awaited.pop() != token):
            return None
        if token == "," and not awaited:
            parts.append("")
        else:
            parts[-1] += token
    return None if awaited else [part.strip() for part in parts]


@dataclass(frozen=True)
class Quoter:
    """Quotes the names in the value of an override.

    Attributes:
        is_valid: Says whether Hydra's grammar accepts a value as it is.
        functions: The names of the grammar's functions, such as `range`.
    """

    is_valid: Callable[[str], bool]
    functions: Collection[str]

    def values(self, key: str, text: str) -> str:
        """Returns the comma-separated values in `text`, given for `key`, with their names quoted."""
        parts = _split(text)
        return text if parts is None else ",".join(self._value(key, part) for part in parts)

    def _value(self, key: str, text: str) -> str:
        if not text or self.is_valid(text):
            return text
        container = re.fullmatch(r"(\[|\{|(\w+)\()(.*)([\])}])", text, re.DOTALL)
        if container and (items := _split(container[3])) is not None:
            opening, function, inside, closing = container.groups()
            if opening == "{":
                pairs = [[side.strip() for side in item.partition(":")] for item in items]
                inside = ",".join(k + colon + self._value(f"{key}.{k}", value) for k, colon, value in pairs)
                return opening + inside + closing
            if opening == "[":
                return opening + self.values(key, inside) + closing
            if function in self.functions:
                named = [re.split(r"(?<=\w=)", item, maxsplit=1) for item in items]
                inside = ",".join("".join(name) + self._value(key, value) for *name, value in named)
                return opening + inside + closing
        return quoted(re.sub(_ESCAPE, r"\1", text)) if self._is_name(key, text) else text

    def _is_name(self, key: str, text: str) -> bool:
        bare = re.sub(f"{_INTERPOLATION}|{_ESCAPE}", "_", text)
        # An unclosed quote, a list with text after it, or two overrides in one string.
        if re.search(r"""^['"]|^\[[^\]]*,|\s[+~]*[\w./]+=""", bare):
            return False
        if _EXISTING_NAME.fullmatch(key):
            return True
        if _ANY_NAME.fullmatch(key):
            call = re.fullmatch(r"(\w+)\s*\(.*\)", bare)
            return not (call and difflib.get_close_matches(call[1], self.functions, cutoff=0.75))
        looks_like_a_number = re.match(r"[-+−–~]?\.?\d", bare)
        return not (looks_like_a_number or re.search(r"""[()\[\]{}='"]""", bare))
