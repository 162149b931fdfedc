"""TensorBoard's side of `runs_vs_tensorboard`.

Usage: event_files.py write FOLDER, or event_files.py read FOLDER LISTING
"""

import json
import math
import shutil
import sys
import time
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

RUNS, STEPS, METRICS = 100, 10_000, 10


def write(folder: Path) -> None:
    """The runs are copies of one, with one event for each step."""
    (folder / "0").mkdir(parents=True)
    with (folder / "0/events.out.tfevents.1").open("wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=1, file_version="brain.Event:2").SerializeToString())
        for step in range(STEPS):
            event = Event(wall_time=1 + step, step=step)
            for metric in range(METRICS):
                event.summary.value.add(
                    tag=f"metric/{metric}", simple_value=math.sin(step + metric)
                )
            writer.write(event.SerializeToString())
    for run in range(1, RUNS):
        shutil.copytree(folder / "0", folder / str(run))


def read(folder: Path, listing: Path) -> float:
    """The seconds that it takes to find what `listing` has, which must agree."""
    started, found = time.perf_counter(), {}
    for run in folder.iterdir():
        events = EventAccumulator(str(run), size_guidance={"scalars": 0}).Reload()
        series = {tag: [it.value for it in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
        found[run.name] = {
            tag: {"last": it[-1], "min": min(it), "max": max(it)} for tag, it in series.items()
        }
    seconds = time.perf_counter() - started
    if found != {run["name"]: run["metrics"] for run in json.loads(listing.read_bytes())["runs"]}:
        raise SystemExit("firebox and TensorBoard have read other values")
    return seconds


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]))
    else:
        print(read(Path(sys.argv[2]), Path(sys.argv[3])))
