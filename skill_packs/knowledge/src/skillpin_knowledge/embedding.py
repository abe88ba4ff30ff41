"""Texts as vectors, from a sentence-embedding model in ONNX."""

import json
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from skillpin import SkillError

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_MOST_TOKENS = 512


@lru_cache(maxsize=50_000)
def embed(model: str, text: str) -> Sequence[float]:
    """Remembered, so that a warm worker embeds only what is new."""
    return array("f", _load(model)(text))


@lru_cache(maxsize=2)
def _load(model: str) -> Callable[[str], list[float]]:
    try:
        from huggingface_hub import snapshot_download
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer, Truncation
    except ImportError:
        message = "`embeddings` needs the pack's extra. Add [embeddings] to the end of its line under `isolate:`."
        raise SkillError(message, "NO_EMBEDDINGS", retry=False) from None

    try:
        folder = Path(model)
        if not folder.is_dir():
            folder = Path(snapshot_download(model, allow_patterns=[*_WEIGHTS, _TOKENIZER, _POOLING]))
        weights = next((folder / name for name in _WEIGHTS if (folder / name).exists()), folder / _WEIGHTS[0])
        session = InferenceSession(weights, providers=["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MOST_TOKENS)
        encode = tokenizer.compile().encode
        pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
    except Exception as error:  # These libraries' errors share no narrower class.
        message = (
            f"cannot load the model {model}: {error}\n  Give a name on Hugging Face, such as Xenova/all-MiniLM-L6-v2, "
            f"or a folder. It must have {_TOKENIZER} and {' or '.join(_WEIGHTS)}."
        )
        raise SkillError(message, "BAD_MODEL") from None

    def vector(text: str) -> list[float]:
        tokens = encode(text)
        inputs = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        states = session.run(None, {each.name: [inputs[each.name]] for each in session.get_inputs()})[0][0]
        return list(states[0] if pooling.get("pooling_mode_cls_token") else states.mean(axis=0))

    return vector
