"""Settings as the running program takes them. tests/unit/test_settings.c has the details."""

import re

import psycopg
import pytest

from harness import PASSWORD, ROOT, reserve_port, run_program

EXAMPLE = (ROOT / "conf" / "freshet.ini").read_text()


def test_help_example_and_manual_name_the_same_settings():
    flags = re.findall(r"^  --([a-z-]+)", run_program("--help").stdout, re.MULTILINE)
    of_commands = {"watch", "print", "service-role", "owners"}
    commands = (ROOT / "docs" / "commands.md").read_text()
    assert of_commands <= set(flags) and all(f"--{flag}" in commands for flag in of_commands)
    names = {flag.replace("-", "_") for flag in set(flags) - of_commands} - {"help", "version"}
    manual = (ROOT / "docs" / "configuration.md").read_text().split("## The file")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) == names
    assert set(re.findall(r"^;?(\w+) = ", EXAMPLE, re.MULTILINE)) == names - {"config", "takeover"}


def test_version():
    assert re.fullmatch(r"freshet \d+\.\d+\.\d+\n", run_program("--version").stdout)


def test_example_file_works_with_every_line_in_use(start_proxy, database, proxy_identity, tmp_path):
    (tmp_path / "all.ini").write_text(re.sub(r"^;(?=\w)", "", EXAMPLE, flags=re.MULTILINE))
    proxy = start_proxy("--config", tmp_path / "all.ini", *proxy_identity.proxy_flags(),
                        "--service-upstream", database.dsn("service"),
                        "--metrics", f"127.0.0.1:{reserve_port()}")
    assert proxy.connect().execute("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_file_saved_on_windows(start_proxy, tmp_path, encoding):
    path = tmp_path / "freshet.ini"
    path.write_bytes("[Freshet]\r\n; café\r\nMax_Connections = 1\r\n".encode(encoding))
    proxy = start_proxy(env={"FRESHET_CONFIG": str(path)})
    proxy.connect()
    with pytest.raises(psycopg.OperationalError, match="max_connections is 1"):
        proxy.connect()


@pytest.mark.parametrize("line, cause", [
    ("thraeds = 2", 'unknown setting "thraeds"'),
    ("threads = two", "threads must be a whole number"),
    ("listen = 7432", "not of the form HOST:PORT"),
    ("listen = 127.0.0.1:99999", "invalid port number"),
    ("schedule = often", 'invalid value for option "schedule"'),
    ("tls_key = server.key", "must be given together"),
    ("service_upstream = hots=db", 'invalid connection option "hots"'),
])
def test_wrong_setting_is_named_with_its_file_and_line(database, tmp_path, line, cause):
    path = tmp_path / "freshet.ini"
    path.write_text(f"[freshet]\n\n{line}\n")
    result = run_program("--config", path, "--upstream", database.dsn())
    assert result.returncode != 0
    assert re.search(f"{path}:3: .*{cause}", result.stderr), result.stderr


@pytest.mark.parametrize("arguments, cause", [
    (["--upstream", "host=127.0.0.1 sslmode=strong"], "invalid sslmode"),
    (["--upstream", "host=127.0.0.1 port=none"], "invalid port number"),
    (["--upstream", "service=absent"], 'service "absent" not found'),
    (["--upstream", "password=two private words"], "not a connection string"),
    (["--upstream", "postgres://me:private@[db"], "not a connection string"),
    (["--upstream", "host=127.0.0.1", "password=private"], "a value with spaces needs quotes"),
    (["--upstraem=password=private"], "unknown flag --upstraem"),
    (["postgres://me:private@127.0.0.1"], "must follow --upstream"),
    (["stauts"], 'unknown command "stauts"'),
    ([], "no upstream server is given"),
])
def test_wrong_upstream_is_explained_without_its_password(arguments, cause):
    result = run_program(*arguments)
    assert result.returncode == 2 and cause in result.stderr and "private" not in result.stderr


def test_upstream_as_a_uri_a_service_or_variables(start_proxy, database, postgres, tmp_path):
    (tmp_path / "services").write_text("[shop]\n" + database.dsn("service").replace(" ", "\n"))
    variables = {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGUSER": "service",
                 "PGPASSWORD": PASSWORD, "PGDATABASE": database.name}
    for upstream, env in [
        (f"postgres://service:{PASSWORD}@127.0.0.1:{postgres.port}/{database.name}", {}),
        ("service=shop", {"PGSERVICEFILE": str(tmp_path / "services")}),
        ("", variables),
    ]:
        connection = start_proxy("--upstream", upstream, env=env).connect()
        assert connection.execute("SELECT inet_server_port()").fetchone() == (postgres.port,)
