"""Certificates as people make them, with the `openssl` program."""

import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

LOOPBACK = "subjectAltName=IP:127.0.0.1"
NO_AUTHORITY = "basicConstraints=CA:FALSE"


def openssl(*arguments: str | Path) -> None:
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)


@dataclass(frozen=True)
class Certificate:
    path: Path

    @property
    def key(self) -> Path:
        return self.path.with_suffix(".key")

    def with_key(self) -> Path:
        """One file with both, as a client's certificate is given."""
        both = self.path.with_suffix(".both")
        both.write_bytes(self.path.read_bytes() + self.key.read_bytes())
        return both


def make(path: Path, *extensions: str, issuer: Certificate | None = None) -> Certificate:
    """Self-signed unless it has an issuer, and that of an authority unless it says otherwise."""
    made = Certificate(path.with_suffix(".pem"))
    options: list[str | Path] = ["-keyout", made.key, "-out", made.path]
    options += ["-subj", f"/CN={path.name}"]
    options += [part for extension in extensions for part in ("-addext", extension)]
    if issuer:
        options += ["-CA", issuer.path, "-CAkey", issuer.key]
    openssl("req", "-x509", "-newkey", "rsa:2048", "-nodes", *options)
    return made


def make_expired(path: Path) -> Certificate:
    """Older versions of `openssl req` take no dates, so this signs its certificate again."""
    made = make(path, LOOPBACK)
    old = x509.load_pem_x509_certificate(made.path.read_bytes())
    key = serialization.load_pem_private_key(made.key.read_bytes(), None)
    assert isinstance(key, rsa.RSAPrivateKey)
    end = datetime.now(UTC) - timedelta(days=1)
    start = end - timedelta(days=1)
    new = x509.CertificateBuilder(
        old.issuer, old.subject, key.public_key(), 1, start, end, list(old.extensions)
    )
    signed = new.sign(key, hashes.SHA256())
    made.path.write_bytes(signed.public_bytes(serialization.Encoding.PEM))
    return made
