"""Reads the sample run back with each destination's own tools."""

import csv
import io
import json
import re
import struct
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import yaml
from mlflow import MlflowClient
from PIL import Image
from sample import (
    AFTER_THE_SAVE,
    FLAT_HYPERPARAMS,
    HYPERPARAMS,
    ODD_KEYS,
    RUN,
    SAVED_STEP,
    SCALARS,
    Series,
    expect,
)
from servers import fetch, fetch_json
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

AS_FLOAT32 = {
    key: [(step, struct.unpack("f", struct.pack("f", value))[0]) for step, value in series]
    for key, series in SCALARS.items()
}


def by_key(rows: Iterable[Mapping[str, str]]) -> dict[str, Series]:
    series = defaultdict(list)
    for row in rows:
        for key, value in row.items():
            if key != "step" and value != "":
                series[key].append((int(row["step"]), float(value)))
    return series


def check_tables(run: Path) -> None:
    with (run / "metrics.csv").open(newline="", encoding="utf-8") as table:
        escaped = {f"'{key}" if key[0] == "=" else key: value for key, value in SCALARS.items()}
        expect("metrics.csv", by_key(csv.DictReader(table)), escaped)
    lines = (run / "metrics.jsonl").read_bytes().splitlines()
    expect("metrics.jsonl", by_key(map(json.loads, lines)), SCALARS)
    expect("hparams.yaml", yaml.safe_load((run / "hparams.yaml").read_bytes()), HYPERPARAMS)
    expect("hparams.json", json.loads((run / "hparams.json").read_bytes()), HYPERPARAMS)


def check_event_files(run: Path) -> None:
    events = EventAccumulator(str(run)).Reload()
    found = {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }
    expect("the event files", found, AS_FLOAT32)


def tensorboard_series(address: str, tag: str) -> Series:
    points = fetch_json(address, "/data/plugin/scalars/scalars", run=RUN, tag=tag)
    return [(step, float(value)) for _, step, value in points]


def check_tensorboard_before_the_resume(address: str) -> None:
    expect("the crashed run's loss", tensorboard_series(address, "loss")[-5:], AFTER_THE_SAVE)


def check_tensorboard(address: str) -> None:
    tags = fetch_json(address, "/data/plugin/scalars/tags").get(RUN, [])
    expect("the scalars", {tag: tensorboard_series(address, tag) for tag in tags}, AS_FLOAT32)

    histograms = fetch_json(address, "/data/plugin/histograms/histograms", run=RUN, tag="weights")
    # Only the fast loader shows the empty bin that carries the left edge.
    filled = [(step, [edges for edges in bins if edges[2]]) for _, step, bins in histograms]
    expect("the histogram", filled, [(1, [[1, 2, 1], [2, 3, 2], [3, 4, 1]])])

    texts = fetch_json(address, "/data/plugin/text/text", run=RUN, tag="note/text_summary")
    expect("the text", [text["text"] for text in texts], ["<p>hello, <em>world</em></p>"])

    [table] = fetch_json(address, "/data/plugin/text/text", run=RUN, tag="confusion/text_summary")
    expect("the matrix", re.findall(r"<td[^>]*>(\d)</td>", table["text"]), ["7", "1", "2", "9"])

    [image] = fetch_json(address, "/data/plugin/images/images", run=RUN, tag="picture")
    key = image["query"].removeprefix("blob_key=")
    png = Image.open(
        io.BytesIO(fetch(address, "/data/plugin/images/individualImage", blob_key=key))
    )
    expect("the image", (png.size, png.tobytes()), ((2, 1), bytes([255, 0, 0, 0, 0, 255])))

    request = {"allowedStatuses": ["STATUS_SUCCESS"], "sliceSize": 10}
    answer = fetch_json(address, "/data/plugin/hparams/session_groups", request=json.dumps(request))
    groups = answer.get("sessionGroups", [])
    expect("the number of successful runs", len(groups), 1)
    expect("the hyper-parameters", groups[0]["hparams"], FLAT_HYPERPARAMS)
    steps = {value["name"]["tag"]: value["trainingStep"] for value in groups[0]["metricValues"]}
    expect("the last step beside the hyper-parameters", steps.get("loss"), 20)


def check_mlflow(address: str, experiment: str) -> None:
    client = MlflowClient(address)
    found = client.get_experiment_by_name(experiment)
    runs = client.search_runs([found.experiment_id] if found else [])
    expect("the runs", [(r.info.run_name, r.info.status) for r in runs], [("sample", "FINISHED")])
    run = runs[0]

    as_text = {key: str(value).replace("False", "false") for key, value in FLAT_HYPERPARAMS.items()}
    expect("the parameters", run.data.params, as_text)
    for name, key in ODD_KEYS.items():
        expect(f"the original name of {key!r}", run.data.tags.get(f"firebox.name.{key}"), name)

    expected = {ODD_KEYS.get(name, name): series for name, series in SCALARS.items()}
    # MLflow deletes no point, and stores an infinity as the largest float.
    expected["loss"] = sorted(SCALARS["loss"] + AFTER_THE_SAVE)
    largest = sys.float_info.max
    expected["special"] = [(1, float("nan")), (2, largest), (3, -largest), (4, 0.0)]

    def history(key: str) -> Series:
        points = [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, key)]
        # From the checkpoint's step on, both processes have logged.
        early = [point for point in points if point[0] < SAVED_STEP]
        return sorted(early + list({point for point in points if point[0] >= SAVED_STEP}))

    histories = {key: history(key) for key in run.data.metrics}
    expect("the metrics", histories, expected)
