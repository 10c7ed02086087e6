"""The same numbers as crepes and MAPIE, wherever the definitions agree."""

import crepes.extras
import numpy as np
import pytest
from mapie.classification import SplitConformalClassifier
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from stream_cp import p_values, scores

ROWS = 500
FEATURES, LABELS = make_classification(3 * ROWS, n_informative=8, n_classes=6, random_state=0)
FIT, SEAL, NEW = (slice(start, start + ROWS) for start in range(0, 3 * ROWS, ROWS))
TEACHER = LogisticRegression().fit(FEATURES[FIT], LABELS[FIT])
KNOWN, UNKNOWN = TEACHER.predict_proba(FEATURES[SEAL]), TEACHER.predict_proba(FEATURES[NEW])
TRUE = np.arange(ROWS), LABELS[SEAL]
DELTAS = [0.01, 0.05, 0.1, 0.2, 0.5]


@pytest.mark.parametrize(("name", "theirs"), [("lac", crepes.extras.hinge), ("margin", crepes.extras.margin)])
def test_p_values_are_those_of_crepes(name, theirs):
    peer = crepes.ConformalClassifier().fit(theirs(KNOWN, TEACHER.classes_, LABELS[SEAL]))
    expected = peer.predict_p(theirs(UNKNOWN), smoothing=False)
    assert np.array_equal(p_values(scores(KNOWN, name)[TRUE], scores(UNKNOWN, name)), expected)


@pytest.mark.parametrize("name", ["lac", "top-k", "aps"])
def test_sets_are_those_of_mapie(name):
    peer = SplitConformalClassifier(
        TEACHER, [1 - delta for delta in DELTAS], name.replace("-", "_"), random_state=1
    )
    _, expected = peer.conformalize(FEATURES[SEAL], LABELS[SEAL]).predict_set(FEATURES[NEW])
    # The draws that MAPIE makes from that seed, for its APS calibration scores.
    draws = np.random.RandomState(1).uniform(size=ROWS)
    p = p_values(scores(KNOWN, name, uniform=draws)[TRUE], scores(UNKNOWN, name))
    assert np.array_equal(p[..., None] > DELTAS, expected)
