"""Runs the studies in experiments/, and makes gallery.md from their opening comments and their figures.

python docs/gallery.py [STUDY …] [--store FOLDER]
"""

import argparse
import io
import re
import shutil
import sys
import time
from pathlib import Path
from typing import NamedTuple

from PIL import Image

import basinlab
from basinlab.figures.catalogue import catalogue
from basinlab.measurements.kit.results import Results
from basinlab.runner.publishing import INDEX
from basinlab.store.files import RunFiles

DOCS = Path(__file__).parent
EXPERIMENTS = DOCS.parent / "experiments"
INTRODUCTION = """\
# Gallery

Each study is one file in `experiments/`. After its command, `basinlab figures` writes its figures as PDF, SVG
and PNG, with their numbers. `make figures` runs them all, and makes this page from the studies' own comments.
"""


class Study(NamedTuple):
    name: str
    question: str
    shows: str
    small: list[str]  # the overrides with which tests run it


def read_study(path: Path) -> Study:
    comments = re.match(r"(#.*\n)*", path.read_text("utf-8"))[0].removeprefix("# @package _global_\n")
    text = "\n".join(line.lstrip("# ") for line in comments.splitlines())
    question, *parts = (" ".join(part.split()) for part in re.split(r"^(Shows|Small):", text, flags=re.M))
    found = dict(zip(parts[::2], parts[1::2], strict=True))
    if not (question and found.get("Shows") and "Small" in found):
        raise ValueError(f"{path.name} must open with comments: its question, 'Shows: …' and 'Small: …'")
    return Study(path.stem, question, found["Shows"], [word.strip("'\"") for word in found["Small"].split()])


def save_figures(sweep: Results, folder: Path) -> dict[str, str]:
    """Copies the figures stored with the sweep, in 256 colours. Returns why any was not drawn."""
    files = RunFiles(sweep.store, sweep.id)
    index = files.json(INDEX)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number, (name, about) in enumerate(index["figures"].items(), 1):
        image = Image.open(io.BytesIO(files.bytes(f"figures/{name}.png"))).convert("RGB")
        small = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        small.save(folder / f"{number}-{about['figure']}.png", optimize=True)
    return index["faults"]


def _text(words: str) -> str:
    return re.sub(r"([\\*_<\[|$])", r"\\\1", words)


def page(studies: list[Study], docs: Path) -> str:
    rows = [f"| [`{each.name}`](#{each.name}) | {_text(each.question)} |" for each in studies]
    parts = [INTRODUCTION.rstrip(), "\n".join(["| Study | Question |", "|---|---|", *rows])]
    for each in studies:
        command = f"```sh\nbasinlab run experiment={each.name}\n```"
        parts += [f"## {each.name}", f"**{_text(each.question)}**", command, _text(each.shows)]
        for path in sorted((docs / "gallery" / each.name).glob("*.png")):
            plot = catalogue()[path.stem.partition("-")[2]]
            parts.append(f"![{plot.name}]({path.relative_to(docs).as_posix()})\n\n*{_text(plot.caption)}*")
    return "\n\n".join(parts) + "\n"


def main(argv: list[str] | None = None) -> int:
    studies = {path.stem: read_study(path) for path in sorted(EXPERIMENTS.glob("*.yaml"))}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", metavar="STUDY", help="run only these (default: all)")
    parser.add_argument("--store", default="results")
    parser.add_argument("--docs", type=Path, default=DOCS, help="where the page and its images go")
    args = parser.parse_args(argv)
    if unknown := set(args.studies) - set(studies):
        parser.error(f"there is no study {min(unknown)}; there are {', '.join(studies)}")
    failed = False
    for name in args.studies or studies:
        began = time.monotonic()
        try:
            sweep = basinlab.run([f"experiment={name}", f"store='{args.store}'"], quiet=True)
            faults = save_figures(sweep, args.docs / "gallery" / name)
        except basinlab.BasinlabError as error:
            faults = {"failed": str(error)}
        failed |= bool(faults)
        print(
            f"{name}: {time.monotonic() - began:.0f} s", *map(": ".join, faults.items()), sep="; ", flush=True
        )
    (args.docs / "gallery.md").write_text(page(list(studies.values()), args.docs), "utf-8")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
