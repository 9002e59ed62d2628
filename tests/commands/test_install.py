"""freshet install."""

import pytest

from engine.streams import Streams
from harness import run_program

OWNER = "SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE nspname = 'freshet'"


@pytest.fixture(autouse=True)
def locked_down(admin, database):
    admin.execute(f"REVOKE CREATE ON DATABASE {database.name} FROM service, app")


def check_tables_are_served(proxy):
    streams = Streams(proxy.connect())
    streams.run("CREATE TABLE t (k int)")
    streams.create("copied", "TABLE t", "")
    streams.run("SET freshet.consistency = eventual; INSERT INTO t VALUES (1)")
    streams.catches_up("copied")


def test_superuser_installs_for_a_service_role_that_can_create_nothing(freshet, admin, start_proxy):
    result = freshet("install", role="postgres")
    assert "Installed the catalog" in result.stdout and "--service-role" in result.stderr
    check_tables_are_served(start_proxy())
    result = freshet("install", "--service-role", "service", role="postgres")
    assert "installed already" in result.stdout and not result.stderr
    assert admin.execute(
        "SELECT has_function_privilege('service', 'freshet.keeper'::regproc, 'EXECUTE')"
    ).fetchone() == (True,)
    assert admin.execute(
        f"SELECT ({OWNER}), has_database_privilege('service', current_database(), 'CREATE')"
    ).fetchone() == ("postgres", False)


def test_owner_of_the_database_installs_for_a_named_role(make_role, freshet, admin, database,
                                                         start_proxy):
    make_role("keeper", "IN ROLE service")
    admin.execute(f"ALTER DATABASE {database.name} OWNER TO keeper")
    freshet("install", "--service-role", "service", role="keeper")
    assert admin.execute(OWNER).fetchone() == ("service",)
    check_tables_are_served(start_proxy())


def test_printed_script_needs_no_server(make_role, psql, admin, database, start_proxy):
    role = make_role("odd 'role' \"é\" $body$")
    script = run_program("install", "--print", "--service-role", role, "--owners", "app").stdout
    psql(database.dsn("postgres"), "-v", "ON_ERROR_STOP=1", input=script)
    assert admin.execute(OWNER).fetchone() == (role,)
    check_tables_are_served(start_proxy("--upstream", database.dsn(role)))


def test_printed_script_is_for_the_upstreams_user_or_else_whoever_runs_it(psql, make_database):
    for flags, owner in [(["--upstream", "user=service"], "service"), ([], "postgres")]:
        database = make_database()
        psql(database.dsn("postgres"), "-v", "ON_ERROR_STOP=1",
             input=run_program("install", "--print", *flags).stdout)
        assert database.connect().execute(OWNER).fetchone() == (owner,)


def test_failure_changes_nothing(freshet, admin):
    assert "cannot grant CREATE" in freshet("install", status=1).stderr
    result = freshet("install", "--service-role=service", "--owners=absent", role="postgres",
                     status=1)
    assert 'role "absent" does not exist' in result.stderr
    assert admin.execute(
        f"SELECT ({OWNER}), has_database_privilege('service', current_database(), 'CREATE')"
    ).fetchone() == (None, False)


def test_schema_that_is_in_the_way_is_reported(freshet, admin):
    admin.execute("CREATE SCHEMA freshet")
    assert "is not a catalog" in freshet("install", role="postgres", status=1).stderr
    admin.execute("DROP SCHEMA freshet")
    freshet("install", "--service-role=app", role="postgres")
    result = freshet("install", "--service-role=service", role="postgres", status=1)
    assert "belongs to role app" in result.stderr
