import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from lib import records
from lib.experiments.frame import Result, frame
from lib.experiments.lab import Lab
from lib.metrics.intervals import Estimate
from lib.report import export
from tests.support import mcqbook

NASTY = r"=prices $5_$10 & 50% #1 {a} \input ^~ <i> -- α − é 中.jsonl"
RESULTS = [
    Result(
        "gain",
        Estimate(np.array([-1.5] + [-2.25, 0.5] * 100)),
        NASTY,
        system="[a]",
        alpha=0.5,
        paper=3,
    ),
    Result("gain", None, NASTY, system="*b"),
    *(Result("questions", n, position=n) for n in range(100)),
]
QUICK = ["results", "benchmarks"]


@pytest.mark.parametrize(("suffix", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_the_file_holds_the_frames_numbers(tmp_path, runs, suffix, read):
    assert mcqbook(*QUICK, "--output", tmp_path / f"new/out.{suffix}") == 0
    written, expected = read(tmp_path / f"new/out.{suffix}"), Lab.open().results("benchmarks")
    assert list(written) == list(expected)
    assert list(written["value"]) == pytest.approx(list(expected["value"]))
    assert not runs.exists()


def test_missing_runs_are_named_and_not_computed(tmp_path, runs, capsys):
    assert mcqbook("results", "duma", "--profile=smoke", "--output", tmp_path / "a.csv") == 0
    assert "mcqbook run duma --profile smoke" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "a.csv")["missing"].all()
    assert not runs.exists()
    assert ".csv or .parquet or .tex" in mcqbook(*QUICK, "--output", tmp_path / "a.pdf")


def test_results_of_edited_code_are_flagged(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "vouched", set)
    assert set(Lab.open().results("benchmarks")["flag"]) == {"edited code"}
    assert mcqbook(*QUICK, "--output", tmp_path / "a.tex") == 0
    assert "edited science code" in (tmp_path / "a.tex").read_text()


def test_a_users_text_stays_text(tmp_path):
    export.write(frame("mine", RESULTS), tmp_path / "a.csv", "")
    assert pd.read_csv(tmp_path / "a.csv")["dataset"][0] == f"'{NASTY}"
    assert export.escape(NASTY) == (
        r"=prices \$5\_\$10 \& 50\% \#1 \{a\} $\backslash$input \^{}\~{} $<$i$>$ -{}- "
        r"$\alpha$ $-$ \'{e} (U+4E2D).jsonl"
    )
    text = export.latex(frame("mine", RESULTS), NASTY)
    assert r"{[}a{]}, $\alpha$ 0.5 & $-1.50$ & {[}$-2.25$, $0.50${]} & $3.00$" in text
    assert "{*}b & not run" in text
    assert text.count(r"\begin{table}") == 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("name", ["table", "paper"])
def test_the_table_compiles_alone_and_in_a_paper(tmp_path, name):
    export.write(frame("mine", RESULTS), tmp_path / "table.tex", NASTY + export.GREEK)
    paper = r"\documentclass{article}\begin{document}\input{table}The end.\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", name]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert f"Output written on {name}.pdf" in log
    assert "Overfull" not in log
