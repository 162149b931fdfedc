"""Runs the `log_sample` program, and says what its logs must hold."""

import math
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

Series = list[tuple[int, float]]

RUN = "sample/version_0"
SAVED_STEP = 10
ODD_KEYS = {
    'a,b "c"': "a_b _c_",
    "two\nlines": "two_lines",
    "ndcg@10": "ndcg_at_10",
    "=1+1": "_1_1",
}
"""Each awkward name with its key in MLflow."""

SCALARS: dict[str, Series] = {
    "loss": [(step, 1 / step) for step in range(1, 21)],
    "epoch": [(step, 1.0 if step <= 10 else 2.0) for step in range(1, 21)],
    "val/accuracy": [(10, 0.375), (20, 0.75)],
    "special": list(enumerate([math.nan, math.inf, -math.inf, 0.0], start=1)),
    **{key: [(1, 0.5)] for key in ODD_KEYS},
    **{f"wide/{n}": [(step, float(n)) for step in range(2, 10)] for n in range(130)},
}
AFTER_THE_SAVE: Series = [(step, -1.0) for step in range(11, 16)]
"""The losses that the crashed run logs, and that the resumed run must drop."""

NOTE = '<b>a</b>: "é"\n'
HYPERPARAMS = {
    "adam": {"eps": 1e-8, "amsgrad": False},
    "answer": "no",
    "note": NOTE,
    "seed": 2**64 - 1,
    "widths": [64, 32],
    "many": {f"p{n}": n for n in range(150)},
}
FLAT_HYPERPARAMS: dict[str, object] = {
    "adam/eps": 1e-8,
    "adam/amsgrad": False,
    "answer": "no",
    "note": NOTE,
    "seed": str(2**64 - 1),
    "widths": "[64,32]",
    **{f"many/p{n}": n for n in range(150)},
}


class Mismatch(Exception):
    """A reader gave something other than what was logged."""


def expect(what: str, found: object, expected: object) -> None:
    """Compares exactly, by `repr`, under which NaN equals itself."""
    if isinstance(found, Mapping) and isinstance(expected, Mapping):
        expect(f"the keys of {what}", sorted(found), sorted(expected))
        for key in expected:
            expect(f"{what}[{key!r}]", found[key], expected[key])
    elif found != expected and repr(found) != repr(expected):
        raise Mismatch(f"{what}: found {found!r}, expected {expected!r}")


@dataclass(frozen=True)
class Sample:
    program: Path
    folder: Path
    environment: Mapping[str, str]

    def run(self, mode: str) -> "subprocess.CompletedProcess[str]":
        command = [str(self.program), str(self.folder), mode]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=False, timeout=600
        )

    def succeed(self, mode: str) -> str:
        """Gives the warnings."""
        ended = self.run(mode)
        expect(f"the exit code after {ended.stderr!r}", ended.returncode, 0)
        return ended.stderr

    def fail(self, mode: str, cause: str) -> None:
        ended = self.run(mode)
        expect(f"the exit code after {ended.stderr!r}", ended.returncode, 1)
        error = ended.stderr.splitlines()[-1]
        expect(f"whether {error!r} names {cause!r}", cause in error, True)
