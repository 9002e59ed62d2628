"""Throwaway certificates."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from .support import hand_over

LOOPBACK = "IP:127.0.0.1,DNS:localhost"


class Identity(NamedTuple):
    certificate: Path
    key: Path

    def proxy_flags(self) -> list[str]:
        return ["--tls-cert", str(self.certificate), "--tls-key", str(self.key)]

    def server_settings(self) -> dict[str, str]:
        return {"ssl": "on", "ssl_cert_file": str(self.certificate), "ssl_key_file": str(self.key)}


class Authority:
    """Keeps its files in `directory`, where an unprivileged server can read them."""

    def __init__(self, directory: Path, name: str = "authority") -> None:
        self.directory = directory
        self.root, self._key = self._request(name)

    def _request(self, name: str, *options: str | Path) -> Identity:
        made = Identity(self.directory / f"{name}.crt", self.directory / f"{name}.key")
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-days", "2", "-subj", f"/CN={name}", "-out", made.certificate,
             "-keyout", made.key, *options], check=True, capture_output=True)
        hand_over(made.key)
        return made

    def issue(self, name: str, hosts: str = LOOPBACK) -> Identity:
        return self._request(name, "-CA", self.root, "-CAkey", self._key,
                             "-addext", f"subjectAltName={hosts}",
                             "-addext", "basicConstraints=CA:FALSE")
