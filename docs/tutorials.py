"""Follows the tutorials as a reader would, prints their output, and draws their plots again.

python docs/tutorials.py [PAGE …] [--folder FOLDER]
"""

import argparse
import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

from PIL import Image

from basinlab.cli import main as command

DOCS = Path(__file__).resolve().parent
PAGES = ["getting-started", "tutorial-cnn", "tutorial-paper"]
PLOT_SCALE = 0.5  # figures have 300 dots an inch, and half of that suits a screen


def code_blocks(page: Path) -> list[tuple[str, str]]:
    """Returns the language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def _run_shell(text: str) -> None:
    """Runs the lines that copy a file from the checkout or call basinlab, but for its UI, which waits."""
    for line in text.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["cp", source, target]:
                shutil.copy(DOCS.parent / source, target)
            case ["basinlab", *words] if words[0] != "ui":
                if status := command(words):
                    raise RuntimeError(f"`{line}` ended with status {status}")


def follow(page: str, folder: Path) -> tuple[str, dict]:
    """Runs a tutorial's blocks in `folder`. One that begins with a comment such as `# nets.py` is saved.

    Returns:
        What the tutorial printed, and the names that its Python defined.
    """
    printed, names = io.StringIO(), {}
    with (
        contextlib.chdir(folder),
        mock.patch.object(sys, "path", [str(folder), *sys.path]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        try:
            for language, text in code_blocks(DOCS / f"{page}.md"):
                if language == "sh":
                    _run_shell(text)
                elif module := re.match(r"# (\w+\.py)\n", text):
                    Path(module[1]).write_text(text, "utf-8")
                elif language == "python":
                    exec(text, names)
        except Exception as error:
            error.add_note(printed.getvalue())
            raise
    return printed.getvalue(), names


def plots(page: str) -> list[str]:
    """Lists the names of the images that a page shows. Its blocks write each into some folder."""
    return re.findall(rf"\]\(tutorials/{page}/(\S+\.png)\)", (DOCS / f"{page}.md").read_text("utf-8"))


def save_plots(page: str, folder: Path) -> None:
    """Copies a page's plots from the folder in which it was followed, smaller and in 256 colours."""
    target = DOCS / "tutorials" / page
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    for name in plots(page):
        (source,) = folder.glob(f"*/{name}")
        image = Image.open(source).convert("RGB")
        image = image.resize([round(PLOT_SCALE * side) for side in image.size], Image.Resampling.LANCZOS)
        image = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        image.save(target / name, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pages", nargs="*", metavar="PAGE", help=f"any of {', '.join(PAGES)} (default: all)")
    parser.add_argument("--folder", type=Path, help="where to keep the results (default: a temporary folder)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for page in args.pages or PAGES:
            folder = (args.folder or Path(temporary)).resolve() / page
            folder.mkdir(parents=True, exist_ok=True)
            print(follow(page, folder)[0], flush=True)
            save_plots(page, folder)


if __name__ == "__main__":
    main()
