"""How a sweep shows itself in Python: as text when it is printed, and as HTML in a notebook."""

import io
from collections.abc import Sequence
from html import escape

from basinlab.data.description import counted
from basinlab.measurements.kit.results import Results
from basinlab.report.summary import MADE_BY_0_1, MAX_ROWS, show_cells, show_findings
from basinlab.report.terminal import TablePrinter, Terminal


class _HtmlPrinter(TablePrinter):
    """Collects lines and tables as HTML, which takes its style from the notebook."""

    def __init__(self) -> None:
        self.html = ""

    def line(self, text: str = "") -> None:
        self.html += f"<p>{escape(text.strip())}</p>" if text.strip() else ""

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        def row(tag: str, texts: Sequence[str]) -> str:
            cells = (f'<{tag} style="white-space: nowrap">{escape(text)}</{tag}>' for text in texts)
            return f"<tr>{''.join(cells)}</tr>"

        table = (
            f"<thead>{row('th', headers)}</thead><tbody>{''.join(row('td', each) for each in rows)}</tbody>"
        )
        self.html += f'<div style="overflow-x: auto"><table class="dataframe">{table}</table></div>'


def _show(printer: Terminal | _HtmlPrinter, results: Results) -> None:
    listings = results.manifest.cells
    members = sum(int(each.summary.get("members", 0)) for each in listings)
    printer.line(
        f"Sweep {results.id[:8]} of {results.name!r} in {results.store.location}: "
        f"{counted(len(listings), 'cell')}, {counted(members, 'member')}."
    )
    show_cells(printer, results, MAX_ROWS)
    if results.manifest.made_by_0_1:
        printer.line(MADE_BY_0_1)
    tables = ["cells", "members", "curves", *(f"table({name!r})" for name in results.table_names)]
    printer.line(f"The whole tables are {', '.join(f'.{name}' for name in tables)}.")


def as_text(results: Results) -> str:
    """Returns a table of the cells, with the settings that vary and the main metrics."""
    text = io.StringIO()
    _show(Terminal(file=text), results)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def as_html(results: Results) -> str:
    """Returns the same as HTML, with the summaries of the analyses folded away below it."""
    main, findings = _HtmlPrinter(), _HtmlPrinter()
    _show(main, results)
    show_findings(findings, results, MAX_ROWS)
    folded = f"<details><summary>Analyses</summary>{findings.html}</details>" if findings.html else ""
    # These classes stop a notebook from reading a dollar sign in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{main.html}{folded}</div>'
