"""The peers of benchmarks/text.py: three ways to make vectors of text, each with logistic regression and MAPIE.

python -m benchmarks.text_peers FITTED_PEER BROKER EVENTS_TOPIC OUTPUT_TOPIC
"""

import gc
import json
import sys
from dataclasses import dataclass

import joblib
import numpy as np
from mapie.classification import SplitConformalClassifier
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_union
from sklearn.preprocessing import normalize

from benchmarks.contenders import Given, kafka_python_loop
from stream_cp.training.encoder_files import open_encoder

ENCODER, DELTA = "Xenova/all-MiniLM-L6-v2", 0.05


def tfidf():
    return make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, dtype=np.float32),
        TfidfVectorizer(
            analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, min_df=2, dtype=np.float32
        ),
    )


class Sentences:
    """The encoder on every text, in batches of one length, so that no time goes on padding."""

    def fit(self, texts):
        self._encoder = open_encoder(ENCODER)
        return self

    def transform(self, texts):
        return self._encoder(texts)


class StaticVectors:
    """As model2vec makes them: the encoder runs once on each token, and a text is a weighted mean of its tokens."""

    def fit(self, texts):
        encoder = open_encoder(ENCODER)
        self._tokenizer = encoder._tokenizer
        first, *_, last = self._tokenizer.encode("a").ids
        tokens = [[first, token, last] for token in range(self._tokenizer.get_vocab_size())]
        vectors = np.vstack([encoder._run(tokens[at : at + 256]) for at in range(0, len(tokens), 256)])
        self._vectors = vectors - vectors.mean(axis=0)
        self._idf = TfidfTransformer().fit(self._counts(texts)).idf_.astype(np.float32)
        return self

    def transform(self, texts):
        counts = self._counts(texts)
        counts.data *= self._idf[counts.indices]
        return normalize(counts @ self._vectors)

    def _counts(self, texts):
        ids = [self._tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        ends = np.cumsum([0, *map(len, ids)])
        parts = np.ones(ends[-1], np.float32), np.concatenate(ids).astype(np.int32), ends.astype(np.int32)
        counts = csr_array(parts, (len(texts), len(self._vectors)))
        counts.sum_duplicates()
        return counts


PEERS = {"tf-idf": tfidf, "static-vectors": StaticVectors, "encoder": Sentences}


@dataclass
class Peer:
    vectoriser: object
    regression: object
    conformal: object
    classes: np.ndarray

    def predict(self, texts):
        top, sets = self.conformal.predict_set(
            self.regression.predict_proba(self.vectoriser.transform(texts))
        )
        return top, sets[:, :, 0]


def fit(vectoriser, train, calibrate):
    """The penalty is chosen on the last twelfth of the training rows, and the model is then fitted on them all."""
    classes, truth = np.unique(train.label, return_inverse=True)
    vectors, cut = vectoriser.fit(train.text.tolist()).transform(train.text.tolist()), len(train) * 11 // 12

    def loss(inverse_penalty):
        regression = LogisticRegression(C=inverse_penalty, max_iter=300).fit(vectors[:cut], truth[:cut])
        return log_loss(truth[cut:], regression.predict_proba(vectors[cut:]), labels=range(len(classes)))

    regression = LogisticRegression(C=min((10, 30, 100), key=loss), max_iter=300).fit(vectors, truth)
    probabilities = regression.predict_proba(vectoriser.transform(calibrate.text.tolist()))
    answers = np.searchsorted(classes, calibrate.label)
    conformal = SplitConformalClassifier(Given().fit(probabilities, answers), confidence_level=1 - DELTA)
    return Peer(vectoriser, regression, conformal.conformalize(probabilities, answers), classes)


def main(path, broker, source, sink):
    peer = joblib.load(path)

    def answer(values):
        events = list(map(json.loads, values))
        tops, sets = peer.predict([event["features"]["text"] for event in events])
        for event, top, members in zip(events, tops, sets, strict=True):
            kept = peer.classes[members].tolist()
            said = {
                "prediction": peer.classes[top],
                "set": kept,
                "decision": kept[0] if len(kept) == 1 else None,
            }
            yield json.dumps({"id": event["id"], "delta": DELTA} | said).encode()

    gc.set_threshold(100_000)
    kafka_python_loop(answer, broker, source, sink)


if __name__ == "__main__":
    main(*sys.argv[1:])
