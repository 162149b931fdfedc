"""Times one of firebox's peers. The last line is in seconds."""

import contextlib
import gzip
import importlib.util
import io
import json
import statistics
import sys
import time
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
BATCH = 64
# PyTorch's idle threads keep their cores this long, which would slow the other side's turn.
OPENMP_SPIN_SECONDS = 0.21

Batch = tuple[Tensor, Tensor]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def empty_loop() -> float:
    from ignite.engine import Engine, Events

    iterations = 10_000
    engine = Engine(lambda _engine, batch: batch)
    for _ in range(10):
        engine.add_event_handler(Events.ITERATION_COMPLETED(every=100), lambda: None)
    rounds = [seconds(lambda: engine.run(range(iterations))) for _ in range(5)]
    return statistics.median(rounds) / iterations


def network(name: str) -> nn.Module:
    if name == "mlp":
        return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


def idx(name: str, header: int) -> Tensor:
    file = gzip.decompress((FASHION_MNIST / name).read_bytes())
    return torch.from_numpy(np.frombuffer(file, np.uint8, offset=header).copy())


def in_turns(batches: Iterator[Batch], turn: int) -> Iterator[Batch]:
    """Takes turns with another process, as `xtask/src/bench/turns.rs` directs."""
    started = time.perf_counter()
    for done, batch in enumerate(batches):
        if done > 0 and done % turn == 0:
            taken = time.perf_counter() - started
            time.sleep(OPENMP_SPIN_SECONDS)
            print(taken / turn, file=sys.stderr, flush=True)
            sys.stdin.readline()
            started = time.perf_counter()
        yield batch


def train(name: str, steps: str, turn: str, adam: str = "plain") -> float:
    """An epoch under Ignite, with a running loss and the accuracy."""
    from ignite.engine import create_supervised_trainer
    from ignite.metrics import Accuracy, RunningAverage

    images = idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    labels = idx("train-labels-idx1-ubyte.gz", 8).long()

    # Indexing is several times faster than a DataLoader, which takes one image at a time.
    order = torch.randperm(int(steps) * BATCH) % len(labels)
    batches = ((images[batch] / 255, labels[batch]) for batch in order.split(BATCH))

    model = network(name)
    trainer = create_supervised_trainer(
        model,
        torch.optim.Adam(model.parameters(), 1e-3, fused=adam == "fused" or None),
        nn.CrossEntropyLoss(),
        output_transform=lambda _x, y, logits, loss: (logits, y, loss.item()),
    )
    RunningAverage(output_transform=lambda output: output[2]).attach(trainer, "loss")
    Accuracy(output_transform=lambda output: output[:2]).attach(trainer, "accuracy")
    return seconds(lambda: trainer.run(in_turns(batches, int(turn)), epoch_length=int(steps)))


def metrics() -> float:
    from torchmetrics import classification

    all_three = [
        classification.MulticlassAccuracy(100, average="micro"),
        classification.MulticlassF1Score(100, average="macro"),
        classification.MulticlassConfusionMatrix(100),
    ]
    batches = [(torch.rand(256, 100), torch.randint(100, (256,))) for _ in range(16)]

    def update() -> None:
        for batch in batches:
            for metric in all_three:
                metric.update(*batch)

    return statistics.median(seconds(update) for _ in range(101)) / len(batches)


def write_dumps(folder: str) -> float:
    """Two sides of 200 tensors of 4 MB that differ by rounding."""

    def write() -> None:
        for index in range(200):
            tags = {"step": 0, "rank": 0, "dump_index": index + 1, "name": f"layer{index}"}
            name = "___".join(f"{key}={value}" for key, value in tags.items()) + ".pt"
            baseline = torch.randn(1000, 1000)
            for side, tensor in ("baseline", baseline), ("target", baseline * (1 + 1e-7)):
                (Path(folder) / side).mkdir(exist_ok=True)
                torch.save({"value": tensor, "meta": tags}, Path(folder) / side / name)

    return seconds(write)


def compare(folder: str) -> float:
    """SGLang's comparator, without the time to start Python and import it."""
    # The package's own `__init__` imports its whole server.
    installed = importlib.util.find_spec("sglang")
    assert installed is not None
    package = types.ModuleType("sglang")
    package.__path__ = list(installed.submodule_search_locations or [])
    sys.modules["sglang"] = package
    sys.modules["zmq"] = mock.Mock()
    for part in "managers.io_struct", "runtime_context", "utils":
        sys.modules[f"sglang.srt.{part}"] = mock.Mock(get_device=lambda: "cpu")
    from sglang.srt.debug_utils.comparator import entrypoint

    sides = ["--baseline-path", f"{folder}/baseline", "--target-path", f"{folder}/target"]
    options = entrypoint.parse_args([*sides, "--report-path=", "--output-format=json"])
    with contextlib.redirect_stdout(io.StringIO()) as report:
        taken = seconds(lambda: entrypoint.run(options))
    summary = json.loads(report.getvalue().splitlines()[-1])
    assert summary["passed"] == 200, summary
    return taken


if __name__ == "__main__":
    jobs: list[Callable[..., float]] = [empty_loop, train, metrics, write_dumps, compare]
    print({job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:]))
