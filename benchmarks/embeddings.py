"""Real sentence embeddings: WordNet's definitions (Princeton University) through all-MiniLM-L6-v2."""

from pathlib import Path

import numpy as np
import platformdirs

_WORDNET = Path("/usr/share/wordnet")  # from Debian's wordnet-base
_MODEL = "Xenova/all-MiniLM-L6-v2"
_ROWS, _BATCH = 100_000, 128


def sentences() -> np.ndarray:
    """100,000 rows of 384 columns, in random order. They take minutes to make, and are kept."""
    kept = platformdirs.user_cache_path("kindred-benchmarks", ensure_exists=True) / "sentences.npy"
    if not kept.exists():
        np.save(kept, _embedded(_definitions()))
    return np.load(kept)


def _definitions() -> list[str]:
    found = {
        line.partition("| ")[2].partition(";")[0].strip()
        for part in ("noun", "verb", "adj", "adv")
        for line in (_WORDNET / f"data.{part}").read_text().splitlines()
    }
    return np.random.default_rng(0).permutation(sorted(found - {""}))[:_ROWS].tolist()


def _embedded(texts: list[str]) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    tokenizer.padding = None
    model = InferenceSession(hf_hub_download(_MODEL, "onnx/model.onnx"))
    tokens = [each.ids for each in tokenizer.compile().encode_batch(texts)]
    lengths, vectors = np.array([*map(len, tokens)]), np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):  # Texts of one length need no padding.
        alike = np.flatnonzero(lengths == length)
        for rows in np.array_split(alike, len(alike) // _BATCH + 1):
            ids = np.array([tokens[row] for row in rows])
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[rows] = model.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
