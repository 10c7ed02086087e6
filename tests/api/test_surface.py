import doctest
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stream_cp as cp

DOCS = Path(__file__).parents[2] / "docs"


def test_importing_the_package_loads_no_library():
    code = "import sys, stream_cp; print({'numpy', 'sklearn', 'polars'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_public_name_exists_and_is_documented():
    page = (DOCS / "python.md").read_text(encoding="utf-8")
    assert all(callable(getattr(cp, name)) and f"`{name}" in page for name in cp.__all__)
    assert not hasattr(cp, "Decider")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", ["python.md", "regression.md"])
def test_the_references_examples_run(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testfile(str(DOCS / page), module_relative=False, optionflags=flags, encoding="utf-8")
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cp.scores([2.5, -1]), r"must lie in \[0, 1\], and 2.5"),
        (lambda: cp.scores([0.5, np.nan]), "NaN"),
        (lambda: cp.scores([[0.3], [0.6]]), "two or more classes"),
        (lambda: cp.scores([0.3, 0.7], "topk"), 'did you mean "top-k"'),
        (lambda: cp.scores([0.3, 0.7], "aps-randomised"), "needs uniform="),
        (lambda: cp.scores([[0.3, 0.7]], "aps", uniform=[0.1, 0.2]), "one draw a row"),
        (lambda: cp.p_values([[1, 2]], [1]), "one score a row"),
        (lambda: cp.normalise([0.1, 0.2], "demster"), 'did you mean "dempster"'),
        (lambda: cp.normalise([0.1, 0.2], top=2), "from 0 to 1"),
        (lambda: cp.cut([1, 0.2], 10), "level must lie in"),
        (lambda: cp.belief([0.9, 0.2], [True, False]), "call normalise"),
        (lambda: cp.belief([1, 0.2], [0, 1]), "boolean mask"),
        (lambda: cp.plausibility([1, 0.2], [True]), "over the 2 classes"),
        (lambda: cp.masses(["a", "b"]), "array of numbers"),
        (lambda: cp.expected_costs([1, 0.2], [0, 1]), "acts × 2 classes"),
        (lambda: cp.decide([1, 0.2], [[0, np.inf]], "maximin"), "finite"),
        (lambda: cp.decide([1, 0.2], [[0, 1]], "minimax"), "no rule"),
        (lambda: cp.decide([1, 0.2], [[0, 1]], "hurwicz", pessimism=2), "pessimism"),
    ],
)
def test_bad_arrays_are_refused_with_their_cause(call, message):
    with pytest.raises(cp.UserError, match=message):
        call()
