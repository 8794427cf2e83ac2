"""The tables that `basinlab show` prints, as LaTeX that needs only the package booktabs."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from string import ascii_letters

from basinlab.measurements.kit.results import Results
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.report.summary import show_cells
from basinlab.report.terminal import TablePrinter
from basinlab.store.outputs import write_outputs

DOCUMENT = "tables.tex"
PAGE_ROWS = 40  # a tabular cannot break across pages, so a longer table is split

_GREEK = """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
_SPELLED = {
    **{char: "\\" + char for char in "{}$&#_%"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "[": "{[}",
    "*": "{*}",  # which \\ would take for its argument
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "…": r"\dots{}",
    "’": "'",
    "‘": "`",
    "“": "``",
    "”": "''",
    "×": r"$\times$",
    "−": "$-$",
    "±": r"$\pm$",
    "∞": r"$\infty$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "°": r"$^\circ$",
    "²": "$^2$",
    "µ": r"$\mu$",
    "→": r"$\to$",
    "≈": r"$\approx$",
    "‖": r"$\|$",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    **{
        char: f"$\\{name}$"
        for char, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True)
    },
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_NUMBER = r"-?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|inf)"
_NUMBERS = re.compile(rf"{_NUMBER}(?: \[{_NUMBER}, {_NUMBER}]| \[\?]| to {_NUMBER})?", re.ASCII)


def _character(char: str) -> str:
    if char in _SPELLED:
        return _SPELLED[char]
    if char.isascii() or not char.isprintable():
        return char if char.isprintable() else " "
    parts = unicodedata.normalize("NFD", char)
    if parts[0] in ascii_letters and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    # XeLaTeX and LuaLaTeX take any character. pdfLaTeX would stop, so it is given the character's number.
    return rf"\ifdefined\Umathcode {char}\else (U+{ord(char):04X})\fi{{}}"


def escaped(text: str) -> str:
    r"""Returns LaTeX that prints the text as it is.

    Example:
        >>> print(escaped("50% of a_b"))
        50\% of a\_b
    """
    return re.sub("-(?=-)", "-{}", "".join(map(_character, unicodedata.normalize("NFC", text))))


def _typeset(number: re.Match[str]) -> str:
    factor, _, exponent = number[0].replace("inf", r"\infty").partition("e")
    if exponent:
        return rf"${factor}\times10^{{{int(exponent)}}}$"
    return factor if factor[0].isdigit() else f"${factor}$"


def _entry(text: str) -> str:
    return re.sub(_NUMBER, _typeset, text) if _NUMBERS.fullmatch(text) else escaped(text)


@dataclass
class _Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    remarks: list[str] = field(default_factory=list)

    def tabulars(self) -> list[str]:
        def row(entries: Sequence[str]) -> str:
            return " & ".join(map(_entry, entries)) + r" \\"

        top = [
            rf"\begin{{tabular}}{{{'l' * len(self.headers)}}}",
            r"\toprule",
            row(self.headers),
            r"\midrule",
        ]
        return [
            "\n".join(
                [*top, *map(row, self.rows[first : first + PAGE_ROWS]), r"\bottomrule", r"\end{tabular}"]
            )
            for first in range(0, len(self.rows), PAGE_ROWS)
        ]


class _Collector(TablePrinter):
    """Keeps each table with its remarks. A line that begins a new paragraph belongs to the next table."""

    def __init__(self) -> None:
        self.tables: list[_Table] = []
        self._waiting: list[str] = []

    def line(self, text: str = "") -> None:
        ahead = self._waiting or not self.tables or text.startswith("\n")
        if text.strip():
            (self._waiting if ahead else self.tables[-1].remarks).append(text.strip())

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.tables.append(_Table(headers, rows, self._waiting))
        self._waiting = []

    def named(self, name: str) -> dict[str, _Table]:
        if self.tables:
            self.tables[-1].remarks += self._waiting
        names = (f"{name}-{number}" if number > 1 else name for number in count(1))
        return dict(zip(names, self.tables, strict=False))


def _tables(results: Results) -> dict[str, _Table]:
    show_cells(printer := _Collector(), results, None, every_test=True)
    tables = dict(zip(("cells", "pooled"), printer.tables, strict=False))
    for key, measurement in sorted(MEASUREMENTS.items()):
        if cells := [each for each in results.manifest.cells if key in each.analyses]:
            measurement.summary(printer := _Collector(), results, cells, True)
            tables |= printer.named(key)
    return {name: table for name, table in tables.items() if table.rows}


_PREAMBLE = r"""\documentclass{article}
\usepackage{booktabs, graphicx}
\usepackage[landscape, margin=12mm]{geometry}
\pagestyle{empty}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\newcommand{\fitted}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
\begin{document}
\small\raggedright"""


def write_latex(results: Results, folder: Path) -> list[Path]:
    """Writes a file for each table, to `\\input` into a paper, and a document that shows them all.

    A table's file holds its `tabular`, after comments that explain its columns.

    Returns:
        The paths of the files.
    """
    files, body = {}, []
    for name, table in _tables(results).items():
        remarks, tabulars = [*map(escaped, table.remarks)], table.tabulars()
        files[f"{name}.tex"] = "".join(f"% {each}\n" for each in remarks) + "\n\n".join(tabulars) + "\n"
        body += [
            rf"\section*{{{escaped(name)}.tex}}",
            *(rf"\fitted{{{each}}}" for each in tabulars),
            *remarks,
        ]
    files[DOCUMENT] = "\n\n".join([_PREAMBLE, *body, "\\end{document}\n"])
    writers = {name: partial(Path.write_bytes, data=text.encode()) for name, text in files.items()}
    return write_outputs(folder, writers, results, tables=True)
