"""What firebox assumes of MLflow's server, and where it must act as the official client does."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from certificates import LOOPBACK, NO_AUTHORITY, Certificate, make, make_expired, openssl
from gateway import gateway, tunnel
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sample import FLAT_HYPERPARAMS, ODD_KEYS, Sample, expect

TRUSTED = "MLFLOW_TRACKING_SERVER_CERT_PATH"


def fresh(sample: Sample, variables: Mapping[str, str]) -> Sample:
    """The sample in a folder and an experiment of its own."""
    folder = Path(tempfile.mkdtemp(dir=sample.folder))
    environment = {**sample.environment, "MLFLOW_EXPERIMENT_NAME": folder.name, **variables}
    return replace(sample, folder=folder, environment=environment)


def check_deletions(sample: Sample, address: str, store: str) -> None:
    """A resume goes on in a new run, whatever has become of the old one."""
    client = MlflowClient(address)
    for what, is_purged in [(w, purged) for w in ("run", "experiment") for purged in (False, True)]:
        ours = fresh(sample, {})
        ours.succeed("crash")
        name = ours.folder.name
        [experiment] = client.search_experiments(filter_string=f"name = '{name}'")
        [old] = client.search_runs([experiment.experiment_id])
        deleted = old.info.run_id if what == "run" else experiment.experiment_id
        getattr(client, f"delete_{what}")(deleted)
        if is_purged:
            gc = ["gc", f"--backend-store-uri={store}", f"--tracking-uri={address}"]
            command = [sys.executable, "-m", "mlflow", *gc, f"--{what}-ids={deleted}"]
            environment = {**os.environ, "MLFLOW_ENABLE_WORKSPACES": "true"}
            subprocess.run(command, env=environment, check=True, capture_output=True)
        elif what == "experiment":
            name += "_resumed"

        warnings = ours.succeed("resume")
        expect(f"the warnings in {warnings!r}", warnings.count(f"{old.info.run_id} is deleted"), 1)
        [experiment] = client.search_experiments(filter_string=f"name = '{name}'")
        [new] = client.search_runs([experiment.experiment_id])
        expect("the new run", (new.info.run_name, new.info.status), ("sample", "FINISHED"))
        expect("its last loss", new.data.metrics["loss"], 1 / 20)
        expect("its parameters", sorted(new.data.params), sorted(FLAT_HYPERPARAMS))
        tags = {f"firebox.name.{key}": original for original, key in ODD_KEYS.items()}
        tags["firebox.replaces"] = old.info.run_id
        expect("its tags", {key: new.data.tags.get(key) for key in tags}, tags)


def check_workspaces(sample: Sample, address: str) -> None:
    client = MlflowClient(address)
    client.create_workspace("team-a")
    ours = fresh(sample, {"MLFLOW_WORKSPACE": "team-a"})
    warnings = ours.succeed("crash") + ours.succeed("resume")
    expect(f"whether {warnings!r} doubts the workspace", "MLFLOW_WORKSPACE" in warnings, False)
    for workspace, runs in [("team-a", 1), ("default", 0)]:
        with patch.dict(os.environ, MLFLOW_WORKSPACE=workspace):
            found = client.get_experiment_by_name(ours.folder.name)
            count = len(client.search_runs([found.experiment_id])) if found else 0
        expect(f"the runs in the workspace {workspace}", count, runs)
    fresh(sample, {"MLFLOW_WORKSPACE": "team-b"}).fail("crash", "Workspace 'team-b' not found")


def check_host_refusal(sample: Sample, address: str) -> None:
    """The server is told to answer only under its number."""
    by_name = {"MLFLOW_TRACKING_URI": address.replace("127.0.0.1", "localhost")}
    fresh(sample, by_name).fail("crash", "HTTP 403: Invalid Host header")


def official_client_connects(variables: Mapping[str, str]) -> bool:
    with patch.dict(os.environ, variables, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0"):
        try:
            MlflowClient(variables["MLFLOW_TRACKING_URI"]).get_experiment_by_name("Default")
        except MlflowException:
            return False
        return True


def check_certificates(sample: Sample, address: str) -> None:
    """firebox connects where the official client does, and elsewhere names the cause."""
    folder = sample.folder
    own, other = make(folder / "own", LOOPBACK), make(folder / "other", LOOPBACK)
    misnamed = make(folder / "misnamed", "subjectAltName=IP:127.0.0.2")
    unnamed, expired = make(folder / "localhost"), make_expired(folder / "expired")
    authority = make(folder / "authority", "keyUsage=keyCertSign")
    issued = make(folder / "issued", LOOPBACK, NO_AUTHORITY, issuer=authority)
    user = make(folder / "user", NO_AUTHORITY, issuer=authority)
    hashed = folder / "hashed"
    hashed.mkdir()
    shutil.copy(authority.path, hashed)
    openssl("rehash", hashed)
    edited = folder / "edited.pem"
    edited.write_text(own.path.read_text() + other.path.read_text(), "utf-8-sig", newline="\r\n")

    def check(
        served: Certificate,
        given: Mapping[str, object],
        cause: str | None = None,
        clients: Certificate | None = None,
    ) -> None:
        with gateway(address, served, clients=clients) as uri:
            if served == unnamed:
                uri = uri.replace("127.0.0.1", "localhost")
            variables = {"MLFLOW_TRACKING_URI": uri} | {k: str(v) for k, v in given.items()}
            what = f"whether the official client connects to {served.path.name} with {given}"
            expect(what, official_client_connects(variables), cause is None)
            ours = fresh(sample, variables)
            if cause is None:
                ours.succeed("crash")
            else:
                ours.fail("crash", cause)

    check(own, {TRUSTED: own.path})
    check(own, {TRUSTED: edited})
    check(own, {}, "certificate is not trusted")
    check(own, {TRUSTED: other.path}, "certificate is not trusted")
    check(misnamed, {TRUSTED: misnamed.path}, "not valid for name")
    check(unnamed, {TRUSTED: unnamed.path}, "subjectAltName")
    check(expired, {TRUSTED: expired.path}, "expired")
    check(issued, {TRUSTED: authority.path})
    check(issued, {TRUSTED: hashed})
    check(own, {"REQUESTS_CA_BUNDLE": own.path, "CURL_CA_BUNDLE": other.path})
    check(own, {"CURL_CA_BUNDLE": own.path})
    check(own, {TRUSTED: other.path, "REQUESTS_CA_BUNDLE": own.path}, "not trusted")
    check(expired, {"MLFLOW_TRACKING_INSECURE_TLS": "True", "REQUESTS_CA_BUNDLE": other.path})
    check(own, {"MLFLOW_TRACKING_INSECURE_TLS": "false"}, "not trusted")
    check(own, {"MLFLOW_TRACKING_INSECURE_TLS": "1", TRUSTED: other.path}, "not trusted")
    identity = "MLFLOW_TRACKING_CLIENT_CERT_PATH"
    check(own, {TRUSTED: own.path, identity: user.with_key()}, clients=authority)
    check(own, {TRUSTED: own.path, identity: user.path}, "private key", clients=authority)


def check_proxy(sample: Sample, address: str) -> None:
    """HTTPS goes through a tunnel. `127.1` is 127.0.0.1, spelt so that a proxy applies to it."""
    served = make(sample.folder / "tunnelled", LOOPBACK)
    with gateway(address, served) as uri, tunnel(uri) as (proxy, requests):
        variables = {"MLFLOW_TRACKING_URI": uri.replace("127.0.0.1", "127.1")}
        variables |= {TRUSTED: str(served.path), "no_proxy": "", "NO_PROXY": ""}
        fresh(sample, variables | {"http_proxy": proxy}).succeed("crash")
        expect("what reached the proxy for HTTP", requests, [])
        fresh(sample, variables | {"https_proxy": proxy}).succeed("crash")
        expect("what reached the proxy for HTTPS", set(requests), {uri.removeprefix("https://")})
