"""The demo's data: real handwritten digits, and a scanner that slips."""

import numpy as np
import polars as pl
from sklearn.datasets import load_digits

TRAINING_IMAGES = 900
EVENTS = 6000
DRIFT_AT = 1500
_NOISE = 3.0

STORY = (
    "The data is scikit-learn's Digits: 8 × 8 images written by 43 people (E. Alpaydin and C. Kaynak, 1998).",
    f"A model is trained on {TRAINING_IMAGES} images. The stream is {EVENTS:,} noisy scans of the other 897, so each "
    "comes up several times.",
    f"The drift is induced: from event {DRIFT_AT:,}, the scanner slips, and every image moves one pixel to the right.",
)


def digits() -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows to train on, and the stream."""
    rng = np.random.default_rng(0)
    source = load_digits()
    order = rng.permutation(len(source.target))
    picks = np.concatenate([order[:TRAINING_IMAGES], rng.choice(order[TRAINING_IMAGES:], EVENTS)])
    images = source.images[picks]
    images[TRAINING_IMAGES + DRIFT_AT :] = np.roll(images[TRAINING_IMAGES + DRIFT_AT :], 1, axis=2)
    scans = (images + rng.normal(0, _NOISE, images.shape)).reshape(len(picks), -1).round(1)
    frame = pl.DataFrame(scans, schema=source.feature_names).with_columns(digit=source.target[picks])
    return frame[:TRAINING_IMAGES], frame[TRAINING_IMAGES:]
