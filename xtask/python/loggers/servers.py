"""Starts real servers on loopback, and stops them again."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from sample import Mismatch

PATIENCE_SECONDS = 180
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(address: str, path: str, **query: str) -> bytes:
    with DIRECT.open(f"{address}{path}?{urlencode(query)}", timeout=60) as answer:
        return bytes(answer.read())


def fetch_json(address: str, path: str, **query: str) -> Any:
    return json.loads(fetch(address, path, **query))


def eventually(check: Callable[[], object]) -> None:
    """Repeats a check until it passes, since servers start and load in their own time."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            check()
            return
        except (Mismatch, OSError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


class Server:
    """A Python module that takes `--host` and `--port`, running until `stack` closes."""

    def __init__(self, stack: ExitStack, module: str, arguments: list[str], log: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._address = f"http://127.0.0.1:{port}"
        self._log = log
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, *arguments, "--host=127.0.0.1", f"--port={port}"],
                cwd=log.parent,
                # A server that is killed leaves its temporary files.
                env={**os.environ, "TMPDIR": str(log.parent)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        stack.callback(self._stop)

    def address(self) -> str:
        """Waits until the server answers."""
        eventually(self._answer)
        return self._address

    def _answer(self) -> None:
        if self._process.poll() is not None:
            raise RuntimeError(f"the server of {self._log.name} ended:\n{self._log.read_text()}")
        fetch(self._address, "/")

    def _stop(self) -> None:
        # Both servers have worker processes, which are in the group that was started above.
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
