"""Reads the sample's run of Weights & Biases with wandb's own program."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from readers import by_key
from sample import AFTER_THE_SAVE, HYPERPARAMS, SCALARS, Series, expect


def leet(logs: Path, *words: str) -> Any:
    [run] = (logs / "wandb").iterdir()
    # Beside the logs, so that no settings of this user are read or written.
    home = logs.parent / "wandb-home"
    home.mkdir(exist_ok=True)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
    variables.update(HOME=str(home), WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    command = [sys.executable, "-m", "wandb", "leet", *words, str(run)]
    return json.loads(subprocess.check_output(command, env=variables, cwd=home))


def history(logs: Path) -> dict[str, Series]:
    rows = leet(logs, "history", "--keys=*")["rows"]
    for row in rows:
        row["step"] = row.pop("_step")
        del row["_timestamp"]
    return by_key(rows)


def check_before_the_resume(logs: Path) -> None:
    expect("the crashed run's loss", history(logs)["loss"][-5:], AFTER_THE_SAVE)


def check(logs: Path) -> None:
    expect("W&B's history", history(logs), SCALARS)
    run = leet(logs, "inspect", "--summary", "--json")
    expect("W&B's state", (run["state"], run["project"]), ("finished", "firebox"))
    expect("W&B's summary of the loss", run["summary"]["loss"], SCALARS["loss"][-1][1])
    # The reader holds every number as a float.
    run["config"]["seed"] = min(run["config"]["seed"], 2**64 - 1)
    expect("W&B's config", run["config"], HYPERPARAMS)
