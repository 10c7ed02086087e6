"""Finds the files of the sentence encoder that a user named, in a folder or on the Hugging Face Hub."""

from pathlib import Path

import msgspec

from stream_cp.errors import UserError
from stream_cp.model.libraries import opening
from stream_cp.model.text.sentences import SentenceEncoder, require_text_extra

_GRAPHS, _TOKENIZER, _POOLING = ("onnx/model.onnx", "model.onnx"), "tokenizer.json", "1_Pooling/config.json"


class _Pooling(msgspec.Struct):
    pooling_mode_cls_token: bool = False


def open_encoder(name: str) -> SentenceEncoder:
    folder = Path(name) if Path(name).exists() else _download(name)
    graph = next((folder / each for each in _GRAPHS if (folder / each).is_file()), None)
    if graph is None or not (folder / _TOKENIZER).is_file():
        raise UserError(
            f'the encoder "{name}" has no {_TOKENIZER if graph else " or ".join(_GRAPHS)}; --encoder takes a folder '
            "or a model on the Hub that was exported to ONNX, such as Xenova/all-MiniLM-L6-v2"
        )
    with opening(f'the encoder "{name}"'):
        pooling = (folder / _POOLING).read_bytes() if (folder / _POOLING).is_file() else b"{}"
        first_token = msgspec.json.decode(pooling, type=_Pooling).pooling_mode_cls_token
        return SentenceEncoder(graph.read_bytes(), (folder / _TOKENIZER).read_text("utf-8"), first_token)


def _download(name: str) -> Path:
    require_text_extra("huggingface_hub")
    from huggingface_hub import snapshot_download

    with opening(f'the encoder "{name}"', "is no folder here, and cannot be had from the Hugging Face Hub"):
        return Path(snapshot_download(name, allow_patterns=[*_GRAPHS, _TOKENIZER, _POOLING]))
