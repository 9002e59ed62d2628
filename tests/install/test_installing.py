"""meson install and the Debian package, each unpacked into a temporary root."""

import os
import re
import shlex
import subprocess
import urllib.request
from pathlib import Path

from harness import PROGRAM, ROOT, Proxy, reserve_port, run_program

FILES = [
    "bin/freshet", "lib/sysusers.d/freshet.conf", "lib/tmpfiles.d/freshet.conf",
    "share/bash-completion/completions/freshet*", "share/doc/freshet/docs/statements.md",
    "share/freshet/freshet.ini", "share/man/man1/freshet.1*", "share/zsh/*/_freshet",
]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def check_installation(root, database):
    """Configures the service as the manual says, and uses what its unit would start."""
    (unit,) = root.rglob("systemd/system/freshet.service")
    program, flag, settings = shlex.split(re.search("^ExecStart=(.*)", unit.read_text(), re.M)[1])
    assert f"ConditionPathExists={settings}\n" in unit.read_text()
    program, settings = Path(f"{root}{program}"), Path(f"{root}{settings}")
    assert not settings.exists(), "the service would start unconfigured"
    prefix = program.parents[1]
    assert [name for name in FILES if not any(prefix.glob(name))] == []
    assert not re.search("RPATH|RUNPATH", run("readelf", "--dynamic", program))

    settings.parent.mkdir(parents=True)
    settings.write_text(f"{(prefix / 'share/freshet/freshet.ini').read_text()}workers = 3\n")
    metrics = f"127.0.0.1:{reserve_port()}"
    proxy = Proxy(database, flag, settings, "--metrics", metrics, program=program)
    try:
        with urllib.request.urlopen(f"http://{metrics}/metrics") as response:
            assert b"freshet_workers_limit 3\n" in response.read()
        connection = proxy.connect()
        connection.execute("CREATE TABLE orders (amount int); INSERT INTO orders VALUES (1)")
        connection.execute("CREATE STREAM TABLE sales AS SELECT sum(amount) FROM orders")
        connection.execute("INSERT INTO orders VALUES (2)")
        assert connection.execute("TABLE sales").fetchall() == [(3,)]
        status = run(program, "status", "--upstream", database.dsn("service"))
        assert re.search(r"public\.sales +\| active +\| differential", status), status
    finally:
        proxy.stop()
    return unit


def test_meson_install(database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = tmp_path / "root"
    run("meson", "install", "-C", PROGRAM.parent, "--no-rebuild", "--destdir", root)
    unit = check_installation(root, database)

    moved = tmp_path / unit.name
    moved.write_text(unit.read_text().replace("ExecStart=", f"ExecStart={root}"))
    assert "freshet" not in run("systemd-analyze", "verify", "--man=no", moved)
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", moved)


def test_debian_package(database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(ROOT / "scripts" / "package", "made",
        env={**os.environ, "DEB_BUILD_OPTIONS": "nocheck noopt nostrip"})
    version = run_program("--version").stdout.split()[1]
    (package,) = tmp_path.glob(f"made/freshet_{version}_*.deb")
    root = tmp_path / "root"
    run("dpkg-deb", "--raw-extract", package, root)
    check_installation(root, database)

    script = (root / "DEBIAN" / "postinst").read_text()
    steps = ["systemd-sysusers", "systemd-tmpfiles", "deb-systemd-invoke"]
    assert sorted(steps, key=script.index) == steps
