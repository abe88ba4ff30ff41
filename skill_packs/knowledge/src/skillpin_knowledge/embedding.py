"""Turns texts into vectors, with a sentence-embedding model."""

import json
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from skillpin import SkillError

_ONNX = ("onnx/model.onnx", "model.onnx")
_SAFETENSORS = ("model.safetensors", "config.json")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_MAX_TOKENS = 512

Encoder = Callable[[Any], Any]  # From the tokens of a text to an array with a vector for each.


@lru_cache(maxsize=50_000)
def embed(model: str, text: str) -> Sequence[float]:
    """Return a text's vector. It is remembered, so that a warm worker embeds only what is new."""
    return array("f", _load(model)(text))


@lru_cache(maxsize=2)
def _load(model: str) -> Callable[[str], list[float]]:
    try:
        from tokenizers import Tokenizer, Truncation

        folder = _find(model)
        encode = _open_encoder(folder)
        tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=_MAX_TOKENS)
        tokenize = tokenizer.compile().encode
        pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
    except ImportError:
        message = "`embeddings` needs the pack's extra. Add [embeddings] to the end of its line under `isolate:`."
        raise SkillError(message, "NO_EMBEDDINGS", retry=False) from None
    except Exception as error:  # These libraries' errors share no narrower class.
        message = (
            f"cannot load the model {model}: {error}\n  Give a name on Hugging Face, such as Xenova/all-MiniLM-L6-v2, "
            f"or a folder. It must have {_TOKENIZER}, and {', '.join(_ONNX)} or {_SAFETENSORS[0]}."
        )
        raise SkillError(message, "BAD_MODEL") from None

    def vector(text: str) -> list[float]:
        states = encode(tokenize(text))
        if pooling.get("pooling_mode_cls_token"):
            return list(states[0])
        return list(states.mean(axis=0))

    return vector


def _find(model: str) -> Path:
    """Return a model's folder. Of one on Hugging Face, only one form of the weights is downloaded."""
    if Path(model).is_dir():
        return Path(model)

    from huggingface_hub import snapshot_download

    folder = Path(snapshot_download(model, allow_patterns=[*_ONNX, _TOKENIZER, _POOLING]))
    if not _onnx_in(folder):
        snapshot_download(model, revision=folder.name, allow_patterns=list(_SAFETENSORS))
    return folder


def _onnx_in(folder: Path) -> Path | None:
    return next((folder / name for name in _ONNX if (folder / name).exists()), None)


def _open_encoder(folder: Path) -> Encoder:
    weights = _onnx_in(folder)
    if not weights:
        from .bert import Bert

        bert = Bert(folder)
        return lambda tokens: bert.encode(tokens.ids)

    from onnxruntime import InferenceSession

    session = InferenceSession(weights, providers=["CPUExecutionProvider"])

    def encode(tokens: Any) -> Any:
        inputs = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        return session.run(None, {each.name: [inputs[each.name]] for each in session.get_inputs()})[0][0]

    return encode
