"""Real clients, with their default settings, each create, read and drop a stream table.

The proxy has TLS on both legs. Clients that prefer it fall back in silence, so its log is checked.
"""

import asyncio
import os
import subprocess
from pathlib import Path

import alembic.command
import alembic.config
import asyncpg
import psycopg
import pytest
import sqlalchemy

from harness import PASSWORD, ROOT
from harness.postgres import SUPERUSER

CLIENTS = Path(__file__).with_name("clients")

CREATE = "CREATE STREAM TABLE s AS SELECT sum(n) FROM source"
INSERT = "INSERT INTO source SELECT generate_series(4, 10)"
REFRESH = "REFRESH STREAM TABLE s"
DROP = "DROP STREAM TABLE s"


@pytest.fixture
def database(secure):
    made = secure.postgres.create_database()
    yield made
    made.drop()


@pytest.fixture
def proxy(start_proxy, proxy_identity, source, direct):
    started = start_proxy(*proxy_identity.proxy_flags())
    yield started
    assert direct.execute("SELECT to_regclass('s')").fetchone() == (None,)
    assert "client 127.0.0.1" not in started.log()


def output(*command, **variables):
    result = subprocess.run(command, env={**os.environ, **variables}, capture_output=True,
                            text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_psql(proxy, database):
    script = f"{CREATE};\n{INSERT};\n{REFRESH};\nTABLE s;\nSELECT ssl FROM pg_stat_ssl" \
             f" WHERE pid = pg_backend_pid();\n{DROP};\n\\conninfo"
    lines = database.postgres.tool("psql", "-XAt", "-vON_ERROR_STOP=1", proxy.dsn(), input=script)
    assert lines.splitlines()[:6] == [
        "CREATE STREAM TABLE", "INSERT 0 7", "REFRESH STREAM TABLE", "55", "t", "DROP STREAM TABLE"]
    assert "TLSv1.3" in lines


@pytest.mark.parametrize("protocol", ["simple", "extended", "prepared"])
def test_pgbench(proxy, database, direct, tmp_path, protocol):
    (tmp_path / "script").write_text(
        f"{CREATE};\nSELECT sum FROM s \\gset\nINSERT INTO source VALUES (:sum);\n{DROP};\n")
    database.postgres.tool("pgbench", "-n", "-t3", "-M", protocol, "-f", tmp_path / "script",
                           proxy.dsn())
    assert direct.execute("SELECT sum(n) FROM source").fetchone() == (48,)


def test_pg_dump_and_pg_restore(proxy, conn, database, tmp_path):
    conn.execute(CREATE)
    postgres, dump = database.postgres, tmp_path / "dump"
    postgres.tool("pg_dump", "-Fc", "-f", dump, proxy.dsn(SUPERUSER))
    conn.execute(DROP)

    copy = postgres.create_database()
    postgres.tool("pg_restore", "-d", proxy.dsn(SUPERUSER, dbname=copy.name), dump)
    restored = proxy.connect(dbname=copy.name)
    assert restored.execute("TABLE s").fetchall() == [(6,)]
    restored.execute(f"{INSERT}; {REFRESH}")
    assert restored.execute("TABLE s").fetchall() == [(55,)]
    restored.execute(DROP)


def test_psycopg(proxy):
    with psycopg.connect(proxy.dsn()) as connection:
        connection.execute(CREATE)
        for n in range(4, 11):  # often enough for it to prepare them
            connection.execute("INSERT INTO source VALUES (%s)", [n])
            connection.execute(REFRESH)
        assert connection.execute("TABLE s").fetchall() == [(55,)]
        assert connection.execute("SHOW STREAM TABLES", binary=True).fetchone()[0] == "s"
        connection.execute(DROP)


def test_psycopg_pipeline(conn):
    with conn.pipeline():
        cursors = [conn.execute(sql) for sql in (CREATE, INSERT, REFRESH, "TABLE s")]
    assert cursors[-1].fetchall() == [(55,)]
    with pytest.raises(psycopg.errors.UndefinedTable), conn.pipeline():
        for sql in (DROP, REFRESH, INSERT):
            conn.execute(sql)
    assert conn.execute("SELECT sum, (SELECT count(*) FROM source) FROM s").fetchall() == [(55, 10)]
    with conn.pipeline():
        conn.execute(DROP)


def test_asyncpg(proxy, database):
    async def use():
        connection = await asyncpg.connect(host="127.0.0.1", port=proxy.port, user="app",
                                           password=PASSWORD, database=database.name)
        await connection.execute(CREATE)
        async with connection.transaction():
            await connection.executemany("INSERT INTO source VALUES ($1)", zip(range(4, 11)))
            await connection.fetch(REFRESH)
            names = [row[0] async for row in connection.cursor("SHOW STREAM TABLES", prefetch=1)]
        seen = names, await connection.fetchval("SHOW STREAM TABLES"), \
            await connection.fetchval("TABLE s")
        await connection.execute(DROP)
        await connection.close()
        return seen

    assert asyncio.run(use()) == (["s"], "s", 55)


def test_jdbc(proxy, database):
    url = f"jdbc:postgresql://127.0.0.1:{proxy.port}/{database.name}"
    assert output("java", "-cp", "/usr/share/java/postgresql.jar", CLIENTS / "Jdbc.java",
                  url, "app", PASSWORD) == "55\ns\n"


@pytest.fixture
def node_modules():
    """Debian's node-pg, only unpacked: it cannot be installed beside another vendor's Node.js."""
    directory = ROOT / "build-node"
    modules = directory / "usr/share/nodejs"
    if not modules.exists():
        directory.mkdir(exist_ok=True)
        subprocess.run(["apt-get", "download", "node-pg", "node-split2", "node-xtend"],
                       cwd=directory, check=True)
        for package in directory.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, directory], check=True)
    return modules


def test_node_postgres(proxy, database, node_modules):
    assert output("node", CLIENTS / "node.js", NODE_PATH=node_modules, PGHOST="127.0.0.1",
                  PGPORT=str(proxy.port), PGUSER="app", PGPASSWORD=PASSWORD,
                  PGDATABASE=database.name) == "55\ns\n"


ALEMBIC_ENVIRONMENT = """
import sqlalchemy
from alembic import context

engine = sqlalchemy.create_engine(context.config.get_main_option("sqlalchemy.url"),
                                  poolclass=sqlalchemy.pool.NullPool)
with engine.connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
"""

ALEMBIC_REVISION = """
from alembic import op

revision, down_revision = {revision!r}, {earlier!r}

def upgrade():
    op.execute({up!r})

def downgrade():
    op.execute({down!r})
"""


def test_alembic_migration_is_one_transaction(proxy, database, direct, tmp_path):
    (tmp_path / "env.py").write_text(ALEMBIC_ENVIRONMENT)
    (tmp_path / "versions").mkdir()
    for revision, earlier, up in [("good", None, CREATE), ("bad", "good", "SELECT 1/0")]:
        (tmp_path / "versions" / f"{revision}.py").write_text(
            ALEMBIC_REVISION.format(revision=revision, earlier=earlier, up=up, down=DROP))
    config = alembic.config.Config()
    config.set_main_option("script_location", str(tmp_path))
    config.set_main_option(
        "sqlalchemy.url", f"postgresql://app:{PASSWORD}@127.0.0.1:{proxy.port}/{database.name}")

    with pytest.raises(sqlalchemy.exc.DataError, match="division by zero"):
        alembic.command.upgrade(config, "bad")
    assert direct.execute("SELECT to_regclass('s')").fetchone() == (None,)
    alembic.command.upgrade(config, "good")
    assert direct.execute("TABLE s").fetchall() == [(6,)]
    alembic.command.downgrade(config, "base")
