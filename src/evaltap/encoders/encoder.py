"""A transformer and its tokeniser."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors
from tokenizers import Tokenizer

from evaltap.core.errors import InputError
from evaltap.encoders.files import EXPORT, folder_of, weights_in

Floats = NDArray[np.float32]

_LONGEST_WINDOW = 512
# For the special tokens, and for a piece that takes a few more tokens alone than it did in its text.
_SPARE_TOKENS = 12
_BATCH_TOKENS = 2048
_BAD_WEIGHTS = (
    runtime_errors.InvalidProtobuf,
    runtime_errors.InvalidGraph,
    runtime_errors.InvalidArgument,
    runtime_errors.Fail,
)


class Encoder:
    def __init__(self, model: str) -> None:
        self._folder = folder_of(model)
        weights = weights_in(self._folder)
        if weights is None or not (self._folder / "tokenizer.json").is_file():
            raise InputError(f"The model `{model}` has no {'tokenizer.json' if weights else 'ONNX weights'}.", EXPORT)
        self.config = self.settings("config.json")
        self._tokenizer = _read_tokenizer(self._folder / "tokenizer.json")
        self._session = _read_weights(weights)
        limits = (
            self.config.get("max_position_embeddings"),
            self.settings("tokenizer_config.json").get("model_max_length"),
            self.settings("sentence_bert_config.json").get("max_seq_length"),
        )
        # How many tokens of text one input may hold.
        self.room = int(min(filter(None, (*limits, _LONGEST_WINDOW)))) - _SPARE_TOKENS
        self.output_rank = len(self._session.get_outputs()[0].shape)

    def settings(self, name: str) -> dict[str, Any]:
        file = self._folder / name
        try:
            return dict(json.loads(file.read_bytes())) if file.is_file() else {}
        except (ValueError, TypeError):
            raise InputError(f"{file} is not a JSON object.", "Download or export the model again.") from None

    def length(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False))

    def pieces(self, text: str, size: int) -> list[str]:
        """The whole text, in pieces of at most `size` tokens that overlap by a quarter."""
        spans = self._tokenizer.encode(text, add_special_tokens=False).offsets
        if len(spans) <= size:
            return [text]
        starts = range(0, len(spans) - size // 4, size - size // 4)
        return [text[spans[start][0] : spans[min(start + size, len(spans)) - 1][1]] for start in starts]

    def run(self, inputs: Sequence[str | tuple[str, str]]) -> Iterator[tuple[int, Floats]]:
        """Each input's position and output, without padding. Inputs of like length are run together."""
        encodings = [self._tokenizer.encode(*((each,) if isinstance(each, str) else each)) for each in inputs]
        waiting = sorted(range(len(encodings)), key=lambda at: len(encodings[at]))
        while waiting:
            width = len(encodings[waiting[-1]])
            batch = [waiting.pop()]
            while waiting and len(batch) < _BATCH_TOKENS // width and len(encodings[waiting[-1]]) > width * 0.75:
                batch.append(waiting.pop())
            lengths = [len(encodings[at]) for at in batch]
            for at, length, output in zip(batch, lengths, self._outputs([encodings[at] for at in batch]), strict=True):
                yield at, output[:length] if self.output_rank == 3 else output

    def _outputs(self, batch: list[Any]) -> Floats:
        for encoding in batch:
            encoding.pad(len(batch[0]), pad_id=self.config.get("pad_token_id") or 0)
        fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
        feed = {
            wanted.name: np.array([getattr(encoding, fields[wanted.name]) for encoding in batch], np.int64)
            for wanted in self._session.get_inputs()
        }
        outputs: Floats = self._session.run(None, feed)[0]
        return outputs


def _read_tokenizer(file: Path) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_buffer(file.read_bytes())
    except ValueError as error:
        raise InputError(f"Cannot read {file}: {error}.", "Download or export the model again.") from None
    # The file may ask for text to be cut at some length.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _read_weights(file: Path) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    try:
        return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    except _BAD_WEIGHTS as error:
        raise InputError(f"Cannot load {file}: {str(error).rstrip('.')}.", EXPORT) from None
