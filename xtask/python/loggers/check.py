"""Logs a run that crashes and resumes, and reads it back from TensorBoard, MLflow and W&B.

Usage: check.py LOG_SAMPLE_PROGRAM
"""

import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from certificates import LOOPBACK, make
from gateway import gateway
from sample import RUN, Sample, expect
from servers import Server, eventually

EXPERIMENT = "firebox & friends"
TOKEN = "token-of-this-test"
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def check_refusals(sample: Sample) -> None:
    """An unknown certificate or a wrong token is a warning and an error, without the token."""
    cases = [
        ("MLFLOW_TRACKING_SERVER_CERT_PATH", "", "certificate"),
        ("MLFLOW_TRACKING_TOKEN", f"wrong-{TOKEN}", "HTTP 401"),
    ]
    for variable, value, cause in cases:
        environment = {**sample.environment, variable: value}
        folder = sample.folder.with_name(variable)
        error = replace(sample, folder=folder, environment=environment).run("crash").stderr
        *warnings, last = error.splitlines() or [""]
        expect(f"whether {error!r} warns of {cause!r}", cause in "".join(warnings), True)
        expect(f"whether {error!r} ends with {cause!r}", cause in last, True)
        expect(f"whether {error!r} holds the token", TOKEN in error, False)


def main(program: Path, work: Path, stack: ExitStack) -> None:
    logs = work / "logs"
    logs.mkdir()

    def tensorboards(when: str) -> dict[str, Server]:
        return {
            f"started {when} the resume, --load_fast={fast}": Server(
                stack,
                "tensorboard.main",
                [f"--logdir={logs}", f"--load_fast={fast}", "--reload_interval=1"],
                work / f"tensorboard-{when}-{fast}.log",
            )
            for fast in ("true", "false")
        }

    store = f"sqlite:///{work / 'mlflow.db'}"
    options = ["--workers=1", "--enable-workspaces", "--allowed-hosts=127.0.0.1:*"]
    arguments = ["server", f"--backend-store-uri={store}", *options]
    mlflow = Server(stack, "mlflow", arguments, work / "mlflow.log")
    watching = tensorboards("before")
    # Imported late: MLflow reads its variables when it is imported.
    import offline_run
    import readers
    import tracking

    certificate = make(work / "gateway", LOOPBACK)
    variables = {
        "MLFLOW_TRACKING_URI": stack.enter_context(gateway(mlflow.address(), certificate, TOKEN)),
        "MLFLOW_TRACKING_SERVER_CERT_PATH": str(certificate.path),
        "MLFLOW_TRACKING_TOKEN": TOKEN,
        "MLFLOW_EXPERIMENT_NAME": EXPERIMENT,
    }
    sample = Sample(program, logs, {**os.environ, **variables})
    sample.succeed("crash")
    for server in watching.values():
        eventually(partial(readers.check_tensorboard_before_the_resume, server.address()))
    offline_run.check_before_the_resume(logs / RUN)
    sample.succeed("resume")
    latecomers = tensorboards("after")

    readers.check_tables(logs / RUN)
    print("ok: CSV, JSON Lines and their hyper-parameter files")
    offline_run.check(logs / RUN)
    print("ok: W&B's reader")
    readers.check_event_files(logs / RUN)
    print("ok: TensorBoard's EventAccumulator")
    for name, server in {**watching, **latecomers}.items():
        eventually(partial(readers.check_tensorboard, server.address()))
        print(f"ok: TensorBoard {name}")
    readers.check_mlflow(mlflow.address(), EXPERIMENT)
    check_refusals(sample)
    print("ok: MLflow, through HTTPS with a token")

    address = mlflow.address()
    cases = work / "cases"
    cases.mkdir()
    direct = Sample(program, cases, {**os.environ, "MLFLOW_TRACKING_URI": address})
    tracking.check_deletions(direct, address, store)
    print("ok: MLflow, after the run or its experiment was deleted or purged")
    tracking.check_workspaces(direct, address)
    tracking.check_host_refusal(direct, address)
    print("ok: MLflow's workspaces and its check of the host")
    tracking.check_certificates(direct, address)
    tracking.check_proxy(direct, address)
    print("ok: MLflow, with the official client's certificates and through a proxy")


if __name__ == "__main__":
    for name in list(os.environ):
        if name.startswith("MLFLOW_") or name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            del os.environ[name]
    os.environ.update(OFFLINE, no_proxy="127.0.0.1,localhost")
    # By default these would end the script without stopping its servers.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        main(Path(sys.argv[1]).resolve(), Path(folder), servers)
