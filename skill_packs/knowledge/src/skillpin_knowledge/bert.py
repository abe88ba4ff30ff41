"""Runs a BERT encoder from its safetensors file, for a model that has no ONNX. PyTorch would take gigabytes."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy
from safetensors import safe_open
from threadpoolctl import ThreadpoolController

Matrix = Any  # A numpy array, with a row for each token.

_WORDS = "embeddings.word_embeddings.weight"
_SUPPORTED = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}


class Bert:
    """The encoder in a folder that has config.json and model.safetensors."""

    def __init__(self, folder: Path) -> None:
        self._config = json.loads((folder / "config.json").read_bytes())
        for key, supported in _SUPPORTED.items():
            if self._config.get(key, supported) != supported:
                raise ValueError(f'it has no ONNX file, and its {key} is not "{supported}"')
        self._threads = ThreadpoolController()
        self._file = safe_open(folder / "model.safetensors", framework="numpy")
        # The table of words is most of the file, so only the rows that are needed are read.
        self._words = self._file.get_slice(_WORDS)
        names = set(self._file.keys()) - {_WORDS}
        self._weights = {name: self._file.get_tensor(name).astype("float32") for name in names}

    def encode(self, token_ids: Sequence[int]) -> Matrix:
        """Return the last hidden state of each token."""
        # The matrices are small, and on a busy machine threads would mostly wait for each other.
        with self._threads.limit(limits=1):
            return self._encode(token_ids)

    def _encode(self, token_ids: Sequence[int]) -> Matrix:
        words = numpy.concatenate([self._words[each : each + 1] for each in token_ids])
        positions = self._weights["embeddings.position_embeddings.weight"][: len(token_ids)]
        segment = self._weights["embeddings.token_type_embeddings.weight"][0]
        states = self._normalise("embeddings", words + positions + segment)
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._linear(f"{layer}.attention.output.dense", self._attend(f"{layer}.attention.self", states))
            states = self._normalise(f"{layer}.attention.output", states + attended)
            widened = _gelu(self._linear(f"{layer}.intermediate.dense", states))
            states = self._normalise(f"{layer}.output", states + self._linear(f"{layer}.output.dense", widened))
        return states

    def _attend(self, name: str, states: Matrix) -> Matrix:
        by_head = (len(states), self._config["num_attention_heads"], -1)
        queries, keys, values = (
            self._linear(f"{name}.{part}", states).reshape(by_head).swapaxes(0, 1) for part in ("query", "key", "value")
        )
        scores = queries @ keys.swapaxes(1, 2) / math.sqrt(queries.shape[-1])
        shares = numpy.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return (shares @ values).swapaxes(0, 1).reshape(states.shape)

    def _linear(self, name: str, states: Matrix) -> Matrix:
        return states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalise(self, name: str, states: Matrix) -> Matrix:
        centred = states - states.mean(axis=-1, keepdims=True)
        scaled = centred / numpy.sqrt(states.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _gelu(x: Matrix) -> Matrix:
    """Return GELU in its usual approximation by tanh, since numpy has no erf."""
    return 0.5 * x * (1 + numpy.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
