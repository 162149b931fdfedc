"""Times one of firebox's peers. The last line is in seconds."""

import contextlib
import importlib.util
import io
import json
import statistics
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import torch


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
    jobs: list[Callable[..., float]] = [empty_loop, metrics, write_dumps, compare]
    print({job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:]))
