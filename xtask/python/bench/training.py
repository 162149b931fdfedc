"""Times a model's steps under Ignite, or only their matrix products."""

import argparse
import copy
import ctypes
import gzip
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import models
import numpy as np
import torch
from ignite.engine import Engine
from ignite.metrics import Accuracy, RunningAverage
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
# PyTorch's idle threads keep their cores this long, which would slow the other side's turn.
OPENMP_SPIN_SECONDS = 0.21
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4

Batch = tuple[Tensor, Tensor]
T = TypeVar("T")


def in_turns(steps: Iterable[T], turn: int | None) -> Iterator[T]:
    """Takes turns with another process, as `xtask/src/bench/turns.rs` directs."""
    started = time.perf_counter()
    for done, step in enumerate(steps):
        if turn and done > 0 and done % turn == 0:
            taken = time.perf_counter() - started
            time.sleep(OPENMP_SPIN_SECONDS)
            print(taken / turn, file=sys.stderr, flush=True)
            sys.stdin.readline()
            started = time.perf_counter()
        yield step


def idx(name: str, header: int) -> Tensor:
    file = gzip.decompress((FASHION_MNIST / name).read_bytes())
    return torch.from_numpy(np.frombuffer(file, np.uint8, offset=header).copy())


def batches(name: str, steps: int) -> Iterator[Batch]:
    if name == "gpt":
        texts = torch.randint(1, 4096, (steps, 8, 129))
        return ((text[:, :-1], text[:, 1:].flatten()) for text in texts)
    if name == "bert":
        texts = torch.randint(1, 30_522, (steps, 16, 64))
        texts *= torch.arange(64) < torch.randint(32, 65, (steps, 16, 1))
        return ((text, text[:, 0] % 2) for text in texts)
    images = idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    labels = idx("train-labels-idx1-ubyte.gz", 8).long()
    # Indexing is several times faster than a DataLoader, which takes one image at a time.
    order = torch.randperm(steps * 64) % len(labels)
    return ((images[batch] / 255, labels[batch]) for batch in order.split(64))


def check(model: nn.Module, reference: dict[str, Tensor]) -> None:
    """Fails unless the model, without dropout, gives firebox's logits and loss."""
    model = copy.deepcopy(model)
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
    with torch.no_grad():
        logits = model(reference["input"])
    torch.testing.assert_close(logits, reference["logits"], rtol=0, atol=1e-4)
    loss = cross_entropy(logits, reference["labels"].long())
    torch.testing.assert_close(loss, reference["loss"][0], rtol=1e-5, atol=0)


def trainer(name: str, model: nn.Module, style: str) -> Engine:
    """With a running loss and the accuracy."""
    fused = style != "plain" or None
    if style in ("tuned", "compiled"):
        model = model.to(memory_format=torch.channels_last)
    if name in ("gpt", "bert"):
        rate = 2e-5 if name == "bert" else 1e-3
        optimizer = torch.optim.AdamW(model.parameters(), rate, fused=fused)
    else:
        optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=fused)

    def predict(x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        logits = model(x)
        return logits, cross_entropy(logits, labels)

    forward = torch.compile(predict) if style == "compiled" else predict

    def step(_engine: Engine, batch: Batch) -> tuple[Tensor, Tensor, float]:
        optimizer.zero_grad()
        logits, loss = forward(*batch)
        loss.backward()
        if name == "gpt":
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return logits, batch[1], loss.item()

    engine = Engine(step)
    RunningAverage(output_transform=lambda output: output[2]).attach(engine, "loss")
    Accuracy(output_transform=lambda output: output[:2]).attach(engine, "accuracy")
    return engine


def products(model: nn.Module, example: Tensor) -> Callable[[], None]:
    """The products of a step, on operands that are ready. A convolution's are those of im2col."""
    shapes: list[tuple[int, int, int, int]] = []

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Linear | nn.Conv2d):
            columns, terms = module.weight.flatten(1).shape
            rows = output.numel() // columns
            shapes.extend([(1, rows, terms, columns), (1, terms, rows, columns)])
            shapes.extend([(1, rows, columns, terms)] * inputs[0].requires_grad)
        elif isinstance(module, models.Attention):
            batch, length, width = output.shape
            heads, width = batch * module.heads, width // module.heads
            shapes.extend([(heads, length, width, length)] * 2)
            shapes.extend([(heads, length, length, width)] * 4)

    for module in model.modules():
        module.register_forward_hook(note)
    model(example)
    operands = {
        (b, m, k, n): (torch.rand(b, m, k), torch.rand(b, k, n), torch.empty(b, m, n))
        for b, m, k, n in set(shapes)
    }

    def multiply() -> None:
        for left, right, result in map(operands.__getitem__, shapes):
            torch.bmm(left, right, out=result)

    return multiply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="what `firebox-bench reference` wrote")
    parser.add_argument("style", choices=["plain", "fused", "tuned", "compiled", "products"])
    parser.add_argument("model")
    parser.add_argument("steps", type=int)
    parser.add_argument("turn", type=int, nargs="?")
    options = parser.parse_args()
    if options.style not in ("plain", "fused"):
        glibc = ctypes.CDLL(None)
        assert glibc.mallopt(M_MMAP_MAX, 0) and glibc.mallopt(M_TRIM_THRESHOLD, -1)

    reference = load_file(options.reference)
    model, example = models.with_weights(options.model, reference), reference["input"].clone()
    check(model, reference)
    del reference
    if options.style == "products":
        multiply = products(model, example)
        for _ in in_turns(range(options.steps), options.turn):
            multiply()
    else:
        steps = in_turns(batches(options.model, options.steps), options.turn)
        trainer(options.model, model, options.style).run(steps, epoch_length=options.steps)


if __name__ == "__main__":
    main()
