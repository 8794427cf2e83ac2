import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import basinlab

GALLERY = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "gallery.py"))


@pytest.mark.parametrize("path", sorted(GALLERY["EXPERIMENTS"].glob("*.yaml")), ids=lambda path: path.stem)
def test_a_study_runs_small_and_all_its_figures_are_drawn(path, store, tmp_path):
    study = GALLERY["read_study"](path)
    sweep = basinlab.run([f"experiment={study.name}", f"store='{store}'", *study.small], quiet=True)
    folder = tmp_path / "gallery" / study.name
    assert GALLERY["save_figures"](sweep, folder) == {}
    images, chosen = sorted(folder.iterdir()), sweep.listing(0).config["figures.draw"]
    assert images and (chosen is None or len(images) == len(chosen))
    page = GALLERY["page"]([study], tmp_path)
    for image in images:
        assert f"(gallery/{study.name}/{image.name})" in page
        assert np.asarray(Image.open(image).convert("L")).std() > 5


def test_the_gallery_page_comes_from_the_studies_comments(store, tmp_path):
    assert GALLERY["main"](["noise_cancellation", "--store", str(store), "--docs", str(tmp_path)]) == 0
    page = (tmp_path / "gallery.md").read_text("utf-8")
    assert "**Can LMS recover a signal that it is never shown, from a recording of the noise alone?**" in page
    assert "basinlab run experiment=noise_cancellation" in page
    assert "the filter that the noise passed through" in page  # across a line break of the comment
    assert "![signals](gallery/noise_cancellation/1-signals.png)" in page
    assert "Small:" not in page and "data.size=400" not in page


def test_a_study_that_does_not_say_what_it_shows_is_refused(tmp_path):
    (tmp_path / "bare.yaml").write_text("# @package _global_\n# Why?\nseed: 1\n")
    with pytest.raises(ValueError, match=r"bare\.yaml must open with"):
        GALLERY["read_study"](tmp_path / "bare.yaml")
