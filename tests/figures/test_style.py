from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from basinlab.figures.kit import style
from basinlab.figures.kit.labels import plain, value_labels

# Viénot, Brettel and Mollon's (1999) projections for dichromats, on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protan": [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
    "deutan": [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def lab(colour, vision):
    rgb = np.array(to_rgb(colour))
    linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    xyz = TO_XYZ @ (np.array(VISIONS[vision]) @ linear).clip(0, 1) / TO_XYZ.sum(1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def closest(colours, vision):
    return min(np.linalg.norm(lab(a, vision) - lab(b, vision)) for a, b in combinations(colours, 2))


@pytest.mark.parametrize("vision", VISIONS)
def test_the_first_ten_minima_and_the_two_failures_stay_apart_under_colour_blindness(vision):
    colours = [*map(style.colour, range(10)), style.UNSETTLED, style.DIVERGED]
    assert closest(colours, vision) > 12


def test_that_check_fails_matplotlibs_own_colours():
    assert closest([f"C{number}" for number in range(10)], "protan") < 12


@settings(max_examples=40)
@given(st.text("$\\_^{}ab ", min_size=1, max_size=8))
def test_a_users_text_reaches_the_renderer_as_it_was_written(text):
    figure, drawn = Figure(dpi=10), []
    figure.legend(handles=figure.add_subplot(visible=False).plot([], [], label=plain(text)))
    renderer = FigureCanvasAgg(figure).get_renderer()
    renderer.draw_text = lambda gc, x, y, s, prop, angle, ismath=False, mtext=None: drawn.append((s, ismath))
    figure.draw(renderer)
    assert [(s.lstrip("\N{ZERO WIDTH SPACE}"), math) for s, math in drawn] == [(text, False)]


def test_values_get_the_digits_that_tell_them_apart():
    assert value_labels([0.1, 0.31622776, 1000.0]) == ["0.1", "0.316", "1000"]
    assert value_labels([0.99999, 1.0, 1.00001]) == ["0.99999", "1", "1.00001"]
    assert value_labels([[8, 4], ["pca", "pca"]]) == ["[8,4]", "[pca,pca]"]


@pytest.mark.parametrize("low, high", [(0.11, 0.12), (1.1, 4.9), (0.3, 30), (2e-9, 7e-8), (1e-30, 1e12)])
def test_a_log_axis_has_two_labels_or_more_and_they_are_right(low, high):
    ax = Figure().add_subplot()
    style.log_axis(ax, "x")
    ax.set_xlim(low, high)
    ticks = [tick for tick in ax.get_xticklabels() if low <= tick.get_position()[0] <= high]
    assert len(ticks) >= 2
    for tick in ticks:
        text = tick.get_text()
        if not text.isascii():
            text = (text.replace("×10", "e") if "×" in text else "1e" + text[2:]).translate(
                str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
            )
        assert float(text) == pytest.approx(tick.get_position()[0], rel=1e-5, abs=0)
