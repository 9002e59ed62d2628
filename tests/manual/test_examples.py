"""The manual's examples work, and print what it says."""

import re
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from harness import PASSWORD, ROOT, Database, run_program
from manual import pages

WITH_EXAMPLES = [f"docs/{page.name}" for page in sorted((ROOT / "docs").glob("*.md"))
                 if page.name != "deploying.md" and "```sql" in page.read_text()]


def run_readme(postgres, dsn):
    for example in pages.examples("README.md"):
        pages.run(postgres, dsn, example)


def check_subscription(proxy, example):
    """It never ends, needs a writer, and shows refresh numbers that differ from run to run."""
    expected = [line.split("\t")[1:] for line in example.output.splitlines()]
    subscriber = proxy.connect(options="-c statement_timeout=60s").pgconn
    subscriber.send_query(example.sql.encode())
    subscriber.nonblocking = 0
    subscriber.get_result()

    def read(count):
        return [bytes(subscriber.get_copy_data(0)[1]).decode().split()[1:] for _ in range(count)]

    assert sorted(read(2)) == expected[:2]
    proxy.connect().execute("INSERT INTO orders (customer_id, amount) VALUES (1, 7.5)")
    assert read(2) == expected[2:]


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_page(postgres, proxy, page):
    run_readme(postgres, proxy.dsn())
    for example in pages.examples(page):
        if example.sql.startswith("SUBSCRIBE"):
            check_subscription(proxy, example)
        else:
            pages.run(postgres, proxy.dsn(), example)


def test_every_statement_has_an_example():
    reference = (ROOT / "docs" / "statements.md").read_text()
    summary = set(re.findall(r"^    ([A-Z]+) ", reference.split("\n## ")[0], re.MULTILINE))
    shown = {example.sql.split()[0] for example in pages.examples("docs/statements.md")}
    assert summary == shown


@pytest.fixture
def managed(start_postgres):
    """A database as a provider hands it over: its administrator is no superuser."""
    server = start_postgres(bare=True)
    server.create_role("admin", "CREATEROLE CREATEDB")
    with server.connect("admin") as admin:
        admin.execute("CREATE DATABASE shop")
        admin.execute(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
    return Database(server, "shop")


def follow_commands(page, database, start_proxy):
    """Starts the proxy as the page does, but on loopback. Returns what it then gives to psql."""
    (program, flag, upstream), (client, dsn) = pages.commands(page)
    assert (Path(program).name, flag, client) == ("freshet", "--upstream", "psql")
    assert "port=7432" in dsn
    upstream = make_conninfo(upstream, host="127.0.0.1", port=database.postgres.port,
                             password=PASSWORD)
    proxy = start_proxy(flag, upstream, database=database, all_databases=True)
    return upstream, make_conninfo(dsn, port=proxy.port, password=PASSWORD)


def test_readme(managed, start_proxy):
    with managed.connect("postgres") as superuser:
        superuser.execute("ALTER DATABASE shop OWNER TO app")
    run_readme(managed.postgres, follow_commands("README.md", managed, start_proxy)[1])


def test_deploying_and_backing_out_need_no_superuser(managed, start_proxy):
    server, page = managed.postgres, "docs/deploying.md"
    managed.connect("admin").execute("GRANT CREATE ON SCHEMA public TO app")
    (grants,) = pages.examples(page)
    pages.run(server, managed.dsn("admin"),
              grants._replace(sql=grants.sql.replace("choose one", PASSWORD)))
    upstream, dsn = follow_commands(page, managed, start_proxy)
    run_readme(server, dsn)

    result = run_program("uninstall", "--upstream", upstream)
    assert result.returncode == 0, result.stderr
    assert managed.connect().execute(
        "SELECT sum(sum), to_regnamespace('freshet') FROM revenue").fetchone() == (19.5, None)
