"""A sentence encoder: a transformer in ONNX form, which turns each text into one vector."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.model.libraries import opening

log = logging.getLogger("stream_cp.progress")

MAX_TOKENS = 256
_BATCH_TOKENS = 1024
"""More at a time is no faster on a CPU, and takes more memory."""
_MOST_REMEMBERED = 300_000
_PROGRESS_SECONDS = 3.0


def require_text_extra(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise UserError(
            'a sentence encoder needs the extra "text": pip install ".[text]" in a checkout of stream-cp'
        )


class SentenceEncoder:
    """It holds its own files, so a stored one needs no download."""

    def __init__(self, graph: bytes, tokenizer: str, first_token: bool) -> None:
        """With `first_token`, a text's vector is that of its first token, and otherwise the mean over its tokens."""
        require_text_extra("onnxruntime", "tokenizers")
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.parts = graph, tokenizer, first_token
        self._remembered: dict[str, Floats] | None = None
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with opening("the sentence encoder"):
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
            editable = Tokenizer.from_str(tokenizer)
            editable.padding, editable.truncation = None, Truncation(max_length=MAX_TOKENS)
            self._tokenizer = editable.compile()
            self.width: int = self._run([self._tokens("a " * MAX_TOKENS)]).shape[1]

    def __reduce__(self) -> tuple[type, tuple[bytes, str, bool]]:
        return type(self), self.parts

    def __call__(self, texts: Sequence[str | None]) -> Floats:
        """A vector of length 1 for each text. That of an empty text is 0."""
        known = {} if self._remembered is None else self._remembered
        found = dict(self._encoded([text for text in dict.fromkeys(texts) if text and text not in known]))
        vectors = np.zeros((len(texts), self.width), np.float32)
        for row, text in enumerate(texts):
            if text:
                vectors[row] = found[text] if text in found else known[text]
        if len(known) < _MOST_REMEMBERED:
            known |= found
        return vectors

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Inside, it encodes no text twice."""
        self._remembered = {}
        try:
            yield
        finally:
            self._remembered = None

    def _encoded(self, texts: list[str]) -> Iterator[tuple[str, Floats]]:
        """Texts of one length share a batch, so nothing is padded."""
        by_length: dict[int, list[tuple[str, list[int]]]] = defaultdict(list)
        for text in texts:
            tokens = self._tokens(text)
            by_length[len(tokens)].append((text, tokens))
        done, told = 0, time.monotonic()
        for length, group in by_length.items():
            step = _BATCH_TOKENS // length
            for start in range(0, len(group), step):
                batch, ids = zip(*group[start : start + step], strict=True)
                yield from zip(batch, self._run(ids), strict=True)
                done += len(batch)
                if time.monotonic() > told + _PROGRESS_SECONDS:
                    log.info("Encoded %s of %s texts", f"{done:,}", f"{len(texts):,}")
                    told = time.monotonic()

    def _tokens(self, text: str) -> list[int]:
        # The tokenizer refuses a lone surrogate.
        return self._tokenizer.encode(text.encode(errors="replace").decode()).ids or [0]

    def _run(self, tokens: Sequence[list[int]]) -> Floats:
        ids = np.array(tokens, np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        outputs = [each.name for each in self._session.get_outputs()]
        wanted = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        (found,) = self._session.run(
            [wanted], {each.name: given[each.name] for each in self._session.get_inputs()}
        )
        if found.ndim == 3:
            found = found[:, 0] if self.parts[2] else found.mean(axis=1)
        return np.asarray(found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12), np.float32)
