"""Opens the exports of the fine-tuning job with transformers and PEFT, and checks its figures."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

TOLERANCE = 1e-4
LEAST_ACCURACY = 0.7


def require(condition: bool, finding: str) -> None:
    print(finding)
    if not condition:
        sys.exit("that is not enough")


def accuracy(run: Path) -> float:
    return float(json.loads((run / "summary.json").read_text())["test_accuracy"])


def check_predictions(model: Any, run: Path, part: str, rows: list[dict[str, str]]) -> None:
    tokenizer = AutoTokenizer.from_pretrained(run / part)
    inputs = tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
    with torch.no_grad():
        theirs = model.eval()(**inputs).logits.softmax(-1)
    lines = [json.loads(line) for line in (run / "predictions.jsonl").read_text().splitlines()]
    gap = (torch.tensor([line["probabilities"] for line in lines]) - theirs).abs().max().item()
    require(gap < TOLERANCE, f"{run.name}/{part} gives our probabilities within {gap:.1e}")
    labels = [model.config.id2label[index] for index in theirs.argmax(-1).tolist()]
    right = sum(label == row["label"] for label, row in zip(labels, rows, strict=True)) / len(rows)
    agrees = labels == [line["label"] for line in lines] and abs(right - accuracy(run)) < 1e-9
    require(agrees and right >= LEAST_ACCURACY, f"and our labels, with an accuracy of {right:.3f}")


def check_exports(base: Path, runs: Path, rows: list[dict[str, str]]) -> None:
    for run in [runs / "full", runs / "lora"]:
        model, loading = AutoModelForSequenceClassification.from_pretrained(
            run / "model", output_loading_info=True
        )
        require(not any(loading.values()), f"{run.name}/model loads with {loading}")
        check_predictions(model, run, "model", rows)
    config = AutoConfig.from_pretrained(runs / "lora/adapter")
    plain = AutoModelForSequenceClassification.from_pretrained(base, config=config)
    adapted = PeftModel.from_pretrained(plain, runs / "lora/adapter")
    check_predictions(adapted, runs / "lora", "adapter", rows)


def check_bf16(base: Path, runs: Path) -> None:
    start = load_file(base / "model.safetensors")

    def moved(run: str) -> torch.Tensor:
        now = load_file(runs / run / "model/model.safetensors")
        names = [name for name in sorted(start) if f"bert.{name}" in now]
        return torch.cat([(now[f"bert.{name}"] != start[name]).flatten() for name in names])

    share = moved("bf16")[moved("f32")].double().mean().item()
    require(share > 0.99, f"in bf16, {share:.4%} of the weights move that move in f32")
    single, half = accuracy(runs / "f32"), accuracy(runs / "bf16")
    require(abs(single - half) <= 0.02, f"and the accuracy is {half:.3f} against {single:.3f}")


if __name__ == "__main__":
    task, out = map(Path, sys.argv[1:])
    with open(task / "test.csv", newline="") as file:
        check_exports(task / "model", out, list(csv.DictReader(file)))
    check_bf16(task / "model", out)
