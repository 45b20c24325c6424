"""The README's results, written from the published records: `python -m lib.report.readme`."""

import re

from lib import records
from lib.experiments.lab import Lab
from lib.report.chapters import findings, scoreboard
from lib.report.claims import Claim
from lib.report.plots.scoreboard import case

BLOCK = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)


def published() -> Lab:
    """The `cpu` profile, without any local record."""
    return Lab.open("cpu", "read").only_published()


def results(lab: Lab, claims: list[Claim]) -> str:
    """The findings and the count of the verdicts, as Markdown."""
    status = lab.status()
    done = sum(row["done"] for row in status)
    partial = f" {done} of the profile's {len(status)} stages have been run." * (done < len(status))
    lines = [f"- {text}" for text, _ in findings.findings(lab)]
    tally = f"{scoreboard.tally(claims)} These verdicts are the `{lab.profile.name}` profile's."
    return "\n".join([*lines, "", tally + partial]) + "\n"


def main() -> None:
    """Rewrite the README's findings and picture."""
    lab, readme = published(), records.book_root() / "README.md"
    claims = scoreboard.claims(lab)
    if notes := lab.notes():
        raise SystemExit(" ".join(notes))
    text = BLOCK.sub(lambda _: results(lab, claims), readme.read_text(encoding="utf-8"))
    readme.write_text(text, encoding="utf-8")
    for shown in findings.picture(lab):
        case(shown).savefig(readme.parent / "book/_static/headline.png", dpi=110)


if __name__ == "__main__":
    main()
