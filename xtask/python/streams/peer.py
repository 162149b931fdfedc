"""Prints the seconds that Hugging Face's `datasets` takes to shuffle, mix and pack a corpus.

Arguments: the corpus, the number of tokens, and a tokenizer.json if the tokens are not bytes. Each
worker is a process with its share of the shards, as under PyTorch's DataLoader, but it does not pay
for sending its batches to a trainer. It mixes whole batches, since `datasets` takes half a
millisecond for each row that it mixes. Imports are not timed.
"""

import multiprocessing
import os
import sys
import time
from pathlib import Path
from typing import Any

# Everything is local.
os.environ["HF_HUB_OFFLINE"] = "1"

import datasets
import numpy as np
import pyarrow as pa
import tokenizers

LENGTH = 1024
BATCH = 32
ROW = LENGTH * BATCH
WORKERS = 2
# With both workers, about the 16 MiB that firebox shuffles.
BUFFER = 4000


class Packer:
    """Turns a table of documents into one of batches, and keeps the rest for the next call."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.rest = np.empty(0, np.uint32)

    def __call__(self, documents: Any) -> Any:
        texts = documents["text"].to_pylist()
        if self.tokenizer is None:
            parts, end = [np.frombuffer(text.encode(), np.uint8) for text in texts], 256
        else:
            encodings = self.tokenizer.encode_batch(texts, add_special_tokens=False)
            parts = [np.array(encoding.ids, np.uint32) for encoding in encodings]
            end = self.tokenizer.get_vocab_size()
        ends = np.array([end], np.uint32)
        tokens = np.concatenate([self.rest, *(piece for part in parts for piece in (part, ends))])
        whole = len(tokens) // ROW * ROW
        self.rest = tokens[whole:]
        return pa.table({"tokens": pa.FixedSizeListArray.from_arrays(tokens[:whole], ROW)})


def work(worker: int, corpus: Path, count: int, tokenizer_file: str | None) -> None:
    tokenizer = None
    if tokenizer_file is not None:
        tokenizers.set_max_threads(1)
        tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file).compile()
    sources = sorted(corpus.iterdir())
    streams = []
    for source in sources:
        files = [str(file) for file in sorted(source.iterdir())[worker::WORKERS]]
        stream = datasets.load_dataset("json", data_files=files, split="train", streaming=True)
        stream = stream.select_columns("text").shuffle(seed=0, buffer_size=BUFFER)
        stream = stream.with_format("arrow").map(
            Packer(tokenizer), batched=True, remove_columns="text", features=features()
        )
        streams.append(stream)
    weights = [float(source.name) for source in sources]
    mix = datasets.interleave_datasets(streams, weights, seed=0, stopping_strategy="all_exhausted")
    batches = mix.with_format("numpy").iter(1)
    for _ in range(count // (ROW * WORKERS)):
        assert next(batches)["tokens"].size == ROW


def features() -> Any:
    return datasets.Features({"tokens": datasets.List(datasets.Value("uint32"), length=ROW)})


if __name__ == "__main__":
    arguments = (Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] if sys.argv[3:] else None)
    started = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        pool.starmap(work, [(worker, *arguments) for worker in range(WORKERS)])
        print(time.perf_counter() - started)
