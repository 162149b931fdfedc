"""Repeats the fine-tuning of `tests/src/bin/bert_losses.rs` in PyTorch, and compares the losses."""

import csv
import json
import re
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

UPDATES, FROZEN, BATCH, ACCUMULATED = 20, 5, 8, 2
TOLERANCE = 1e-4


def settings(name: str, weight: torch.Tensor, layers: int) -> dict[str, Any]:
    layer = re.search(r"\.layer\.(\d+)\.", name)
    factor = 0.8 ** (layers - 1 - int(layer[1])) if layer else 1.0
    rate = 1e-4 * (20.0 if name.startswith("classifier") else factor)
    return {"params": [weight], "lr": rate, "weight_decay": 0.5 if weight.ndim > 1 else 0.0}


def fine_tune(start: Path, rows: list[dict[str, str]]) -> list[float]:
    model = AutoModelForSequenceClassification.from_pretrained(start).eval()
    tokenizer = AutoTokenizer.from_pretrained(start)
    layers = model.config.num_hidden_layers
    groups = [settings(name, weight, layers) for name, weight in model.named_parameters()]
    optimizer = torch.optim.AdamW(groups, eps=1e-5)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: 1 - done / UPDATES)
    batches = (rows[first : first + BATCH] for first in range(0, len(rows), BATCH))
    losses = []
    for update in range(UPDATES):
        model.bert.requires_grad_(update >= FROZEN)
        for _ in range(ACCUMULATED):
            batch = next(batches)
            texts = [row["text"] for row in batch]
            inputs = tokenizer(
                texts, padding=True, truncation=True, max_length=48, return_tensors="pt"
            )
            labels = torch.tensor([model.config.label2id[row["label"]] for row in batch])
            loss = model(**inputs, labels=labels).loss
            (loss / ACCUMULATED).backward()
            losses.append(loss.item())
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return losses


if __name__ == "__main__":
    table, out = map(Path, sys.argv[1:])
    with open(table, newline="") as file:
        theirs = fine_tune(out / "start", list(csv.DictReader(file)))
    ours = json.loads((out / "losses.json").read_text())
    gap = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    print(f"the loss goes from {ours[0]:.3f} to {ours[-1]:.3f}, within {gap:.1e} of PyTorch's")
    sys.exit(0 if gap < TOLERANCE else 1)
