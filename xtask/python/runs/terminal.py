"""Drives `firebox watch` in tmux, against a run that is killed and resumed.

Usage: terminal.py FIREBOX SMALL_FIT TMUX WORK
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from checks import Mismatch, expect

PATIENCE = 60


@dataclass(frozen=True)
class Terminal:
    """A tmux server of its own, with one shell."""

    tmux: str
    socket: Path

    def call(self, *words: str) -> str:
        command = [self.tmux, "-u", "-f", os.devnull, "-S", str(self.socket), *words]
        return subprocess.check_output(command, encoding="utf-8")

    def wait_for(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, screen := self.call("capture-pane", "-p"), re.M)):
            if time.monotonic() > deadline:
                raise Mismatch(f"there is no {pattern!r} in:\n{screen}")
            time.sleep(0.05)
        return found

    def start(self, firebox: str, folder: Path) -> None:
        """Afterwards the shell says how it has ended, and whether the modes are as before."""
        watch = shlex.join(
            ["sh", "-c", 'echo $$ > "$1/id"; exec "$0" watch "$1"', firebox, str(folder)]
        )
        verdict = '[ "$was" = "$(stty -g)" ] && echo "back $code"'
        self.call("send-keys", f"clear; was=$(stty -g); {watch}; code=$?; {verdict}", "Enter")
        self.wait_for("q quit")

    def expect_back(self, code: int) -> None:
        self.wait_for(f"^back {code}$")
        expect(
            "the screen and the cursor",
            self.call("display", "-p", "#{alternate_on}#{cursor_flag}"),
            "01\n",
        )


def follow_a_run(terminal: Terminal, job: list[str], stack: ExitStack) -> None:
    def train() -> "subprocess.Popen[bytes]":
        process = stack.enter_context(subprocess.Popen(job, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        return process

    terminal.wait_for("No run in")
    run = train()
    for fact in (
        "running",
        r"\d+m\d\ds left",
        "it/s.*memory",
        "checkpoints at.*best val/loss",
        "• validation",
    ):
        terminal.wait_for(fact)
    run.kill()
    before = int(terminal.wait_for(r"killed +(\d+)")[1])
    train()
    while int(terminal.wait_for(r"running +(\d+)")[1]) <= before:
        time.sleep(0.1)

    for key, sign in [
        ("s", "smoothed 0.6"),
        ("l", " log ┐"),
        ("Right", "┌ error"),
        ("w", "newest first"),
    ]:
        terminal.call("send-keys", key)
        terminal.wait_for(sign)
    terminal.call("send-keys", "w")
    for width, height, sign in [(130, 40, "┐┌"), (20, 6, "metric"), (80, 24, "^┌ error[^┌]*┐$")]:
        terminal.call("resize-window", "-x", str(width), "-y", str(height))
        terminal.wait_for(sign)


def main(firebox: str, small_fit: str, tmux: str, folder: Path) -> None:
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        terminal = Terminal(tmux, Path(scratch) / "socket")
        terminal.call("new-session", "-d", "-x", "80", "-y", "24", "sh")
        stack.callback(terminal.call, "kill-server")
        terminal.start(firebox, folder)
        follow_a_run(
            terminal, [small_fit, f"out={folder}/run", "epochs=999", "milliseconds=20"], stack
        )
        for key in ("q", "C-c"):
            terminal.call("send-keys", key)
            terminal.expect_back(0)
            terminal.start(firebox, folder)
        os.kill(int((folder / "id").read_text()), signal.SIGTERM)
        terminal.expect_back(128 + signal.SIGTERM)
    print("ok: the dashboard in tmux, through a kill, a resume, its keys, resizes and a signal")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]) / "live")
