"""Fetches the pretrained model, and makes a task of the topics of Debian's `fortunes`."""

import csv
import random
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["config.json", "model.safetensors", "special_tokens_map.json", "tokenizer*", "vocab.txt"]
FORTUNES = Path("/usr/share/games/fortunes")
TOPICS = ["food", "law", "linux", "startrek"]
ROWS = {"train": 80, "test": 40}  # of each topic


def write_tables(folder: Path) -> None:
    if not FORTUNES.exists():
        sys.exit("the texts are missing: on Debian, `apt install fortunes`")
    shuffler = random.Random(0)
    tables: dict[str, list[tuple[str, str]]] = {name: [] for name in ROWS}
    for topic in TOPICS:
        entries = (FORTUNES / topic).read_text(errors="replace").split("\n%\n")
        # What follows `--` names the source, and would give the topic away.
        quotes = (" ".join(entry.split("\t--")[0].split()) for entry in entries)
        texts = sorted({text for text in quotes if 20 < len(text) < 400})
        shuffler.shuffle(texts)
        for name, count in ROWS.items():
            tables[name] += [(texts.pop(), topic) for _ in range(count)]
    for name, rows in tables.items():
        shuffler.shuffle(rows)
        with open(folder / f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])


def write_other_forms(folder: Path) -> None:
    """The same model in shards, and as a state dict."""
    model = AutoModel.from_pretrained(folder / "model")
    for name in ["shards", "pickled"]:
        model.save_pretrained(folder / name, max_shard_size="20MB" if name == "shards" else "1GB")
        AutoTokenizer.from_pretrained(folder / "model").save_pretrained(folder / name)
    (folder / "pickled/model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pickled/pytorch_model.bin")


if __name__ == "__main__":
    out = Path(sys.argv[1])
    snapshot_download(MODEL, allow_patterns=FILES, local_dir=out / "model")
    write_tables(out)
    write_other_forms(out)
