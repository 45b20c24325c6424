"""What leads from a page to its code: the notebooks, an archive, and the repository if known."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

from lib import records

ARCHIVE = "mcqbook.zip"
BOOK = ("_config.yml", "_toc.yml", "book", "notebooks")
PROJECT = (
    *("README.md", "LICENSE", "CITATION.cff", "Makefile", "pyproject.toml", "constraints.txt"),
    *("environment.yml", ".python-version", ".gitignore", ".ci", ".github", "lib", "tests"),
)
COLAB = "notebooks/colab/bert_on_dream.ipynb"


def repository(root: Path) -> str:
    """The web address of the book's repository: from the workflow, or from the git remote."""
    if name := os.environ.get("GITHUB_REPOSITORY"):
        return f"{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/{name}"
    if not ((root / ".git").exists() and shutil.which("git")):
        return ""
    command = ["git", "remote", "get-url", "origin"]
    remote = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    # A name and password before the host are left out.
    pattern = r"(?:(?:https?|ssh)://(?:[^/]*@)?|git@)([\w-]+(?:\.[\w-]+)+)[:/]([\w.-]+/[\w./-]+?)"
    found = re.fullmatch(rf"{pattern}(?:\.git)?/?", remote)
    return f"https://{found[1]}/{found[2]}" if found and not re.match(r"\d+/", found[2]) else ""


def links(page: str, address: str) -> dict[str, str]:
    """A page's links by their text. Those to the site's own files start from its top folder."""
    own = {"This chapter's notebook": f"{page}.ipynb"} if page.startswith("notebooks/") else {}
    own["All the source (zip)"] = ARCHIVE
    if address:
        own["Repository"] = address
    if (name := address.removeprefix("https://github.com/")) != address:
        branch = os.environ.get("GITHUB_SHA", "main")
        own["Run on Colab"] = (
            f"https://colab.research.google.com/github/{name}/blob/{branch}/{COLAB}"
        )
    return own


def write(root: Path, site: Path) -> None:
    """Put each notebook beside its page, and the archive at the top of the site."""
    places = [root / name for name in BOOK] + [records.LIB.parent / name for name in PROJECT]
    checkout = (records.LIB.parent / "pyproject.toml").is_file()  # else lib is an installed package
    with zipfile.ZipFile(site / ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive:
        for place in places if checkout else places[: len(BOOK)]:
            for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
                name = path.relative_to(place.parent)
                hidden = any(part.startswith((".", "__pycache__")) for part in name.parts[1:])
                if path.suffix == ".ipynb" and not hidden:
                    (site / name).parent.mkdir(parents=True, exist_ok=True)
                    (site / name).write_text(_bare(path), encoding="utf-8")
                    archive.write(site / name, "mcqbook" / name)
                elif path.is_file() and not hidden:
                    archive.write(path, "mcqbook" / name)


def _bare(path: Path) -> str:
    """A notebook without its outputs, which may show a benchmark's text."""
    notebook = json.loads(path.read_bytes())
    notebook["metadata"].pop("widgets", None)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
