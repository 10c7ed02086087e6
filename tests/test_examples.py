import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path):
    def run(name, pictures):
        folder = tmp_path / "output"
        results = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](folder)
        assert [imread(path)[..., :3].std() > 0 for path in folder.iterdir()] == [True] * pictures
        return results

    return run


def test_the_worked_example_gives_the_papers_figures(run):
    results = run("worked_example", pictures=1)
    beliefs = results["beliefs"]
    assert results["ratios"] == pytest.approx([0.5, 2, 3, 6])
    assert results["p"] == pytest.approx([0.875, 0.5, 0.375, 0.125])
    assert results["set"] == ["w1", "w2", "w3"]
    assert [beliefs["w1",], beliefs["w1", "w2"], beliefs["w1", "w3"]] == [0.5, 0.625, 0.5]
    assert [beliefs["w1", "w2", "w3"], beliefs["w1", "w2", "w4"]] == [0.875, 0.625]
    assert not any(value for subset, value in beliefs.items() if "w1" not in subset)


def test_a_review_queue_costs_less_than_reviewing_nothing_or_everything(run):
    results = run("review_queue", pictures=1)
    plain = [results.pop("Top class, no review"), results.pop("Review everything")]
    assert max(result["cost"] for result in results.values()) < min(result["cost"] for result in plain)
    # About 200 frauds calibration the model and 1,000 test it; allow three standard errors.
    assert results["Belief rule"]["missed"] < 0.1 + 3 * np.sqrt(0.1 * 0.9 * (1 / 200 + 1 / 1000))


def test_on_three_gaussians_every_method_covers_and_aps_fills_the_gaps_that_lac_leaves(run):
    results = run("three_gaussians", pictures=3)
    promised = 1 - np.linspace(0.02, 0.98, 49)
    # The two-sample Kolmogorov-Smirnov bound at 0.1%, for 2,000 calibration rows and 4,000 test rows.
    tolerance = 1.95 * np.sqrt(1 / 2000 + 1 / 4000)
    assert results["LAC"]["coverage"] == pytest.approx(promised, abs=tolerance)
    assert results["Randomised APS"]["coverage"] == pytest.approx(promised, abs=tolerance)
    assert (results["APS"]["coverage"] >= results["Randomised APS"]["coverage"]).all()
    assert results["LAC"]["maps"][0.2].min() == 0
    assert results["LAC"]["maps"][0.05].max() > 1
    assert results["APS"]["maps"][0.2].min() == 1
