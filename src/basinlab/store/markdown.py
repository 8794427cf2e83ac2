"""Puts users' text into the Markdown of MLflow's descriptions, where it must stay text."""

import re

# An underscore inside a word is no markup. An ampersand, a colon and an at sign begin entities, emoji, links.
_MARKUP = re.compile(
    r"[\\`*\[\]<>&#|~@$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^\s*[-+=]", re.MULTILINE
)


def escaped(text: str) -> str:
    """Returns Markdown that is shown as `text`.

    Example:
        >>> escaped("a_b <i>")
        'a_b &#60;i&#62;'
    """
    return _MARKUP.sub(lambda found: f"{found[0][:-1]}&#{ord(found[0][-1])};", text)


def code(line: str) -> str:
    """Returns Markdown that shows a line as code. It wraps, where a block would widen MLflow's page."""
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}"
