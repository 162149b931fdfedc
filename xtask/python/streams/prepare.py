"""Writes a corpus for the rows of streams, or downloads GPT-2's tokenizer.

Arguments: the name, the repository, and the folder to write. A corpus has a folder of gzip shards
for each source, named by its weight. Its documents are random lines of the repository's text.
"""

import gzip
import json
import random
import sys
from multiprocessing import Pool
from pathlib import Path

from huggingface_hub import hf_hub_download

# For each source: its weight, its shards, and the bytes of text in each.
CORPORA = {
    "small": [("0.7", 16, 4_375_000), ("0.3", 16, 1_875_000)],
    "large": [("0.7", 160, 4_375_000), ("0.3", 160, 1_875_000)],
    "single": [("1", 1, 1_000_000_000)],
}


def write_shard(path: Path, size: int, lines: list[str]) -> None:
    dice = random.Random(f"{path.parent.name}/{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wt", encoding="utf-8", compresslevel=4) as shard:
        while size > 0:
            text = "\n".join(dice.choices(lines, k=dice.randint(5, 70)))
            shard.write(json.dumps({"id": dice.getrandbits(48), "text": text}) + "\n")
            size -= len(text.encode())


def write_corpus(name: str, repository: Path, folder: Path) -> None:
    files = [*repository.glob("docs/*.md"), *repository.glob("crates/*/src/**/*.rs")]
    texts = (file.read_text(encoding="utf-8") for file in files)
    lines = sorted({line.strip() for text in texts for line in text.splitlines()})
    shards = [
        (folder / weight / f"{index:03}.jsonl.gz", size, lines)
        for weight, count, size in CORPORA[name]
        for index in range(count)
    ]
    with Pool() as pool:
        pool.starmap(write_shard, shards)


if __name__ == "__main__":
    if sys.argv[1] == "gpt2":
        hf_hub_download("openai-community/gpt2", "tokenizer.json", local_dir=sys.argv[3])
    else:
        write_corpus(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
