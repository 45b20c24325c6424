"""Figures as they reach a page."""

import base64
import io
import re

from matplotlib.image import imread

from lib.report import plots
from lib.report.plots import diagrams


def chart():
    figure, ((ax,),) = plots.grid()
    for name in ("Ours, with 95% interval", "Paper, BERT-base", "Paper, ALBERT-xxlarge"):
        ax.plot([0, 1], label=name)
    plots.legend(figure)
    return figure


def widths(html):
    pictures = re.findall('base64,([^"]+)"', html)
    return [imread(io.BytesIO(base64.b64decode(one))).shape[1] for one in pictures]


def test_a_phone_gets_a_narrower_drawing_with_its_whole_legend():
    figure = chart()
    html = plots.image(figure, "Three lines.", phones=True)
    assert widths(html) == [816, 1224]
    assert "scroll" not in html
    (legend,) = figure.legends
    assert len(legend.texts) == 3
    assert legend.get_window_extent().width < figure.bbox.width


def test_a_diagram_is_drawn_once_and_scrolls():
    html = plots.image(diagrams.retraining(), "Three steps.", phones=True)
    assert widths(html) == [1224]
    assert html.startswith('<div class="scroll">')
