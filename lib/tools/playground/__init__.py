"""The playground's three panels: live in JupyterLab, and stills while the book is built."""

from collections.abc import Callable
from html import escape

from IPython.display import display

from lib.report import pictures
from lib.report.page import Page, building
from lib.report.widgets import browsing, views
from lib.tools.playground import form


def figures(page: Page, bins: int = 20) -> None:
    """Figures 7 and 8, for any dataset, split, seed and number of bins."""
    _show(
        page, lambda: browsing.Figures(page.lab, bins), lambda: views.figures_still(page.lab, bins)
    )


def questions(page: Page) -> None:
    """Questions by illogical score, baseline beside retrained."""
    _show(page, lambda: browsing.Pager(page.lab), lambda: views.pager_still(page.lab), True)


def own_question(page: Page) -> None:
    """A form for a question, with a reader's attributions and a generator's distractors."""
    _show(page, lambda: form.QuestionForm(page.lab), lambda: views.form_still(page.lab), True)


def _show(
    page: Page,
    live: Callable[[], browsing.Panel],
    still: Callable[[], views.Still | None],
    legend: bool = False,
) -> None:
    if not building():  # merely making a widget would put its state and scripts in the page
        display(live().box)
    elif shown := still():
        controls, body = shown
        chips = " · ".join(
            f"{name}: <b>{escape(str(value))}</b>" for name, value in controls.items()
        )
        page.html(f"<p>{chips}</p>{body}", f"A still of the panel. {pictures.LEGEND * legend}")
    else:
        page.html("")
