"""Sentence embeddings from a pretrained transformer in ONNX format."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from linkmine.runtime.arrays import Float32Array
from linkmine.runtime.errors import InputError, check_packages, summarize_error
from linkmine.runtime.messages import format_value
from linkmine.runtime.parallel import iter_with_progress, parallel_map, split_by_size

_ONNX_PATHS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER_PATH = "tokenizer.json"
_POOLING_PATH = "1_Pooling/config.json"
_MAX_TOKENS = 256
_TEXT_BATCH_SIZE = 16
# Each mode of sentence-transformers with its older flag, in the order in which they concatenate.
_POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


def embed_texts(texts: list[str], model: str, *, threads: int | None) -> Float32Array:
    """Embed ``texts`` with ``model``, a Hugging Face Hub name or a local directory."""
    check_packages("A text model", "onnxruntime", "tokenizers", "huggingface_hub")
    directory = _resolve_model_directory(model)
    session, tokenizer, modes = _load_model(directory, model)
    input_names = [model_input.name for model_input in session.get_inputs()]
    order = np.argsort([len(text) for text in texts], kind="stable")  # minimises padding

    def embed_batch(batch: tuple[int, int]) -> Any:
        encodings = [tokenizer.encode(texts[index]) for index in order[slice(*batch)]]
        max_length = max(len(encoding.ids) for encoding in encodings) or 1
        ids, mask = np.zeros((2, len(encodings), max_length), np.int64)
        for row, encoding in enumerate(encodings):
            ids[row, : len(encoding.ids)], mask[row, : len(encoding.ids)] = encoding.ids, 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, {name: inputs[name] for name in input_names})[0]
        if states.ndim == 2:  # the model includes pooling
            return states
        return np.hstack([_pool_tokens(states, mask, mode) for mode in modes])

    batches = split_by_size(len(texts), _TEXT_BATCH_SIZE)
    embed_batches = partial(parallel_map, embed_batch, threads=threads)
    parts = list(iter_with_progress(embed_batches, batches, 32, "Embedding texts"))
    return np.concatenate(parts, dtype=np.float32)[order.argsort()]


def _pool_tokens(states: Any, mask: Any, mode: str) -> Any:
    """Reduce each text's token vectors to one. ``mask`` is 1 for tokens, and 0 for the padding."""
    lengths = mask.sum(axis=1, keepdims=True).clip(1)
    if mode in ("cls", "lasttoken"):
        return states[np.arange(len(states)), 0 if mode == "cls" else lengths[:, 0] - 1]
    if mode == "max":
        is_token = np.arange(mask.shape[1])[:, None] < lengths[:, None]
        return np.where(is_token, states, -np.inf).max(axis=1)
    weights = mask * np.arange(1, mask.shape[1] + 1) if mode == "weightedmean" else mask
    totals = weights.sum(axis=1, keepdims=True).clip(1)
    divisors = np.sqrt(totals) if mode == "mean_sqrt_len_tokens" else totals
    return np.einsum("btd,bt->bd", states, weights / divisors)


def _read_pooling_modes(config: dict[str, Any]) -> list[str]:
    """Return the declared modes, by default the mean."""
    declared = config.get("pooling_mode") or [
        mode for mode, flag in _POOLING_FLAGS.items() if config.get(flag)
    ]
    modes = [mode.lower() for mode in ([declared] if isinstance(declared, str) else declared)]
    if unknown := set(modes) - _POOLING_FLAGS.keys():
        raise ValueError(f"its pooling mode {format_value(min(unknown))} is not supported")
    return modes or ["mean"]


def _resolve_model_directory(model: str) -> Path:
    if (directory := Path(model).expanduser()).is_dir():
        return directory
    from huggingface_hub import snapshot_download

    try:
        patterns = [*_ONNX_PATHS, _TOKENIZER_PATH, _POOLING_PATH]
        return Path(snapshot_download(model, allow_patterns=patterns))
    except Exception as error:  # the hub's errors and its HTTP library's have no common base
        cause = summarize_error(error)
        raise InputError(
            f"{format_value(model)} is not a directory, and its download failed: {cause}"
        ) from None


def _load_model(directory: Path, model: str) -> tuple[Any, Any, list[str]]:
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    onnx_paths = [directory / name for name in _ONNX_PATHS if (directory / name).exists()]
    if not onnx_paths or not (directory / _TOKENIZER_PATH).exists():
        raise InputError(
            f"the text model {format_value(model)} needs {_ONNX_PATHS[0]} and {_TOKENIZER_PATH}, "
            "as Xenova/all-MiniLM-L6-v2 has"
        )
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1  # parallelism is over batches, for reproducibility
    try:
        providers = ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(onnx_paths[0], session_options, providers)
        tokenizer_builder = Tokenizer.from_file(directory / _TOKENIZER_PATH)
        tokenizer_builder.padding, tokenizer_builder.truncation = None, Truncation(_MAX_TOKENS)
        tokenizer = tokenizer_builder.compile()
        pooling_path = directory / _POOLING_PATH
        pooling = json.loads(pooling_path.read_bytes()) if pooling_path.exists() else {}
        modes = _read_pooling_modes(pooling)
    except Exception as error:  # ONNX Runtime raises plain Exception
        raise InputError(f"cannot open the text model {format_value(model)}: {error}") from None
    return session, tokenizer, modes
