"""Sphinx's settings. The source is the whole checkout, so that the pages' relative links work in both."""

import inspect
from importlib.metadata import version as installed_version

from docutils import nodes
from docutils.statemachine import StringList
from sphinx.application import Sphinx
from sphinx.ext.napoleon import GoogleDocstring
from sphinx.util.docutils import SphinxDirective

project = "basinlab"
release = installed_version("basinlab")
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "src/basinlab/data/files/README.md"]
exclude_patterns = [".*"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
default_role = "code"  # docstrings mark code with single backticks
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # `Args:` describes each argument in words
napoleon_use_ivar = True
html_theme = "furo"
html_show_copyright = False


class Figures(SphinxDirective):
    """Describes every figure from its docstring. autodoc cannot see them, as they are found on first use."""

    def run(self) -> list[nodes.Node]:
        from basinlab.figures.catalogue import catalogue

        lines = []
        for name, plot in sorted(catalogue().items()):
            options = "".join(f", {key}={each.default!r}" for key, each in plot.options.items())
            lines += [
                f".. py:function:: basinlab.figures.{name}(sweep, ax=None, cell=None{options}, **common)",
                "",
            ]
            text = GoogleDocstring(inspect.getdoc(plot.draw) or "", self.config).lines()
            lines += [f"   {line}" for line in [*text, "", f"It needs {plot.needs or 'any sweep'}.", ""]]
        self.state.nested_parse(StringList(lines, "figures"), 0, container := nodes.container())
        return container.children


def setup(app: Sphinx) -> None:
    app.add_directive("figures", Figures)
