"""Write what ExecuTorch's deserializer and Inspector read from each NAME.etdp to NAME.json.

Usage: inspect_profiles.py ETDUMP...

The debug buffer of NAME.etdp is NAME.bin.
"""

import dataclasses
import json
import math
import sys
from pathlib import Path
from typing import Any

import torch
from executorch.devtools import Inspector
from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc
from executorch.devtools.inspector import TimeScale


def spelled(number: float) -> float | str:
    """A number as firebox writes it: JSON has only finite ones."""
    return number if math.isfinite(number) else json.dumps(number)


def encode_tensor(tensor: torch.Tensor) -> dict[str, Any]:
    return {
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "shape": tuple(tensor.shape),
        "values": [spelled(number) for number in tensor.reshape(-1).tolist()],
    }


def inspect(etdump: Path) -> dict[str, Any]:
    inspector = Inspector(
        etdump_path=str(etdump),
        debug_buffer_path=str(etdump.with_suffix(".bin")),
        target_time_scale=TimeScale.NS,
    )
    # Some files load, and fail only when they are shown.
    inspector.to_dataframe()

    values: list[dict[str, Any]] = []
    scopes: list[tuple[str, int]] = []
    for block in inspector.event_blocks:
        for event in block.events:
            for value in event.debug_data:
                values.append({"run": block.name, "name": event.name, "value": value})
            durations = event.perf_data.raw if event.perf_data else []
            scopes += [(event.name, int(nanos)) for nanos in durations]
        for value in block.run_output or []:
            values.append({"run": block.name, "name": "output", "value": value})

    tables = deserialize_from_etdump_flatcc(etdump.read_bytes())
    return {"etdump": dataclasses.asdict(tables), "values": values, "scopes": scopes}


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        text = json.dumps(inspect(path), default=encode_tensor)
        path.with_suffix(".json").write_text(text)
