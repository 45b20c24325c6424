"""The book's Sphinx extension: its style, formulas, citations, and links to the code."""

import inspect
import os
import pkgutil
from html import escape
from pathlib import Path
from typing import Any

from lib import records
from lib.report import sources

BUILDING = {"MCQBOOK_BUILDING": "1", "MCQBOOK_QUIET": "1"}


def setup(app: Any) -> dict[str, bool]:
    """It also makes plain `jupyter-book build .` read records and never compute them."""
    os.environ.update(BUILDING)
    style = (records.LIB / "report/page.css").read_text(encoding="utf-8")
    staged = os.environ.get("MCQBOOK_STAGED")  # the book's folder, if its chapters have been run
    root = Path(staged or app.srcdir)
    address = sources.repository(root)

    def configure(app: Any, config: Any) -> None:
        if staged:
            config.nb_execution_mode = "off"
        config.linkcode_resolve = lambda _, about: _code_link(address, **about)

    def dress(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
        context["metatags"] = context.get("metatags", "") + f"<style>{style}</style>"
        # Jupyter Book adds the scripts of its live-code button twice, and we have no such button.
        scripts = context.get("script_files", [])
        scripts[:] = [x for x in scripts if "thebe" not in f"{x.filename} {x.attributes}"]
        if "body" in context:
            links = " · ".join(
                f'<a href="{escape(to)}">{text}</a>'
                if "://" in to
                else f'<a href="{context["pathto"](to, 1)}" download>{text}</a>'
                for text, to in sources.links(page, address).items()
            )
            context["body"] = f'<p class="to-code">{links}</p>{context["body"]}'

    def finish(app: Any, error: Exception | None) -> None:
        if not error and app.builder.format == "html":
            sources.write(root, Path(app.outdir))

    _cite_by_author_and_year()
    app.setup_extension("sphinx.ext.linkcode")
    app.add_html_math_renderer("mathml", (_mathml, None), (_mathml, None))
    app.connect("config-inited", configure, priority=100)
    app.connect("html-page-context", dress)
    app.connect("build-finished", finish)
    return {"parallel_read_safe": True}


def _code_link(address: str, module: str, fullname: str) -> str | None:
    """Where the repository has a function or a class."""
    try:
        thing = inspect.unwrap(pkgutil.resolve_name(f"{module}:{fullname}"))
        file = Path(inspect.getfile(thing)).relative_to(records.LIB.parent).as_posix()
        line = inspect.getsourcelines(thing)[1]
    except (AttributeError, OSError, TypeError, ValueError):  # a property or a field
        return None
    return (
        f"{address}/blob/{os.environ.get('GITHUB_SHA', 'main')}/{file}#L{line}" if address else None
    )


def _cite_by_author_and_year() -> None:
    """Register a bibliography style whose labels read as the citations do."""
    from pybtex.plugin import register_plugin
    from pybtex.style.formatting.plain import Style

    def label(entry: Any) -> str:
        names = [" ".join(person.last_names) for person in entry.persons["author"]]
        who = " and ".join(names) if len(names) < 3 else f"{names[0]} et al."
        return f"{who}, {entry.fields['year']}" + " (slides)" * entry.key.endswith("slides")

    class AuthorYear(Style):
        def __init__(self) -> None:
            super().__init__()
            self.format_labels = lambda entries: map(label, entries)

    register_plugin("pybtex.style.formatting", "author-year", AuthorYear)


def _mathml(writer: Any, node: Any) -> None:
    """Write a formula as MathML, which browsers show with no script and no network."""
    from docutils.nodes import SkipNode
    from latex2mathml.converter import convert

    block = node.tagname == "math_block"
    formula = convert(node.astext(), display="block" if block else "inline")
    writer.body.append(f'<div class="math">{formula}</div>' if block else formula)
    raise SkipNode
