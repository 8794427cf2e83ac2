"""Reads a report without a browser."""

import base64
import gzip
import json
from html.parser import HTMLParser

from basinlab.report.page import report


class Page(HTMLParser):
    """The tags, the text outside scripts and styles, the tables as rows of text, and the explanations."""

    def __init__(self, content):
        super().__init__()
        self.tags, self.text, self.tables, self.packed, self._open = [], "", [], {}, None
        self._terms, self._meanings = [], []
        self.feed(content.decode())
        self.explained = dict(zip(self._terms, self._meanings, strict=True))

    @classmethod
    def of(cls, sweep):
        """The sweep's report, without figures."""
        return cls(report(sweep, [], {}, sweep.measured_tables()))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("th", "td", "dt", "dd"):
            self._open = (
                {"dt": self._terms, "dd": self._meanings}[tag] if tag in ("dt", "dd") else self.tables[-1][-1]
            )
            self._open.append("")

    def handle_endtag(self, tag):
        if tag in ("th", "td", "dt", "dd"):
            self._open = None

    def handle_data(self, data):
        if self.cdata_elem in ("script", "style"):
            attrs = self.tags[-1][1]
            self.packed[attrs.get("data-cell", attrs.get("id"))] = data
            return
        self.text += data
        if self._open is not None:
            self._open[-1] += data

    def column(self, header):
        """The texts under a header, in the first table that has it."""
        headers, *rows = next(table for table in self.tables if header in table[0])
        return [row[headers.index(header)] for row in rows]

    def explored(self, cell):
        """A cell's charts and cards."""
        return json.loads(gzip.decompress(base64.b64decode(self.packed[str(cell)])))
