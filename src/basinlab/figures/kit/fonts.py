"""Finds installed fonts for the characters that a figure's own font lacks."""

from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.font_manager import FontEntry, FontProperties, fontManager
from matplotlib.text import Text


@cache
def _characters(path: str) -> frozenset[int]:
    font = font_manager.get_font(path)
    return frozenset(font.get_charmap() if font.scalable else ())


def _in_family(family: str) -> frozenset[int]:
    return _characters(font_manager.findfont(FontProperties(family=[family])))


def installed() -> list[FontEntry]:
    """Returns the installed fonts, with those that Matplotlib's cache is too old to list."""
    for path in sorted({*font_manager.findSystemFonts()} - {each.fname for each in fontManager.ttflist}):
        try:
            fontManager.addfont(path)
        except (RuntimeError, OSError):  # FreeType or Matplotlib cannot use it, as with a colour bitmap font
            continue
    return [each for each in fontManager.ttflist if not each.name.startswith("Last Resort")]


@cache
def _families_for(missing: frozenset[int]) -> tuple[list[str], frozenset[int]]:
    """Returns few families that have these characters, sans-serif ones first, and the characters left."""
    regular = {each.name for each in installed() if (each.weight, each.style) == (400, "normal")}
    names = sorted(regular, key=lambda name: ("Sans" not in name, name))
    chosen = []
    while missing and missing & _in_family(best := max(names, key=lambda n: len(missing & _in_family(n)))):
        chosen.append(best)
        missing -= _in_family(best)
    return chosen, missing


def fill_gaps(drawn: Artist) -> str:
    """Gives all the text of a figure or a panel the fonts that it needs, after its own.

    Returns:
        A sentence for the caption if some characters are in no installed font, or else an empty string.
    """
    texts, missing = drawn.findobj(Text), set[int]()
    for text in texts:
        if not text.get_text().isascii():
            own = [_in_family(family) for family in text.get_fontfamily()]
            codes = {ord(char) for char in text.get_text() if char.isprintable()}
            missing |= {code for code in codes if not any(code in each for each in own)}
    if not missing:
        return ""
    families, left = _families_for(frozenset(missing))
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    shown = " ".join(map(chr, sorted(left)[:8]))
    return f"No installed font has the characters {shown}, so they are drawn as boxes." if left else ""
