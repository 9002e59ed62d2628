"""What an answer depends on besides its tables' rows: functions, types, catalogs and the clock."""

import pytest

from engine.streams import MANUAL

DIFFERENTIAL = MANUAL + ", refresh_mode = differential"


@pytest.fixture
def notes(streams):
    streams.run("""
        CREATE TABLE notes (id int PRIMARY KEY, body text, at timestamptz DEFAULT now());
        INSERT INTO notes VALUES (1, 'cats'), (2, 'dogs')""")
    return streams


def test_only_the_default_arguments_that_are_used_count(notes):
    notes.run("""
        CREATE FUNCTION passed(t timestamptz, slack int = 0, at timestamptz = now()) RETURNS bool
            IMMUTABLE RETURN t < at;
        CREATE FUNCTION nested(t timestamptz, flag bool = passed('2020-01-01')) RETURNS bool
            IMMUTABLE RETURN flag;
        CREATE FUNCTION dated(t timestamptz, day date = current_date) RETURNS date
            IMMUTABLE RETURN day;
        CREATE FUNCTION atomic(t timestamptz) RETURNS bool IMMUTABLE RETURN passed(t);
        CREATE FUNCTION spelled(t timestamptz) RETURNS bool IMMUTABLE LANGUAGE sql
            AS 'SELECT passed(t)'""")
    for call in ("passed(at)", "passed(at, slack => 1)", "nested(at)", "dated(at)", "atomic(at)",
                 "spelled(at)", "passed(at, passed(at)::int, now())"):
        error = notes.error(f"CREATE STREAM TABLE t WITH ({DIFFERENTIAL}) AS"
                            f" SELECT {call} FROM notes")
        assert "default argument" in error.message_detail, call
    for n, call in enumerate(("passed(at, 0, now())", "passed(at, at => at)", "nested(at, true)")):
        notes.create(f"t{n}", f"SELECT {call} FROM notes", DIFFERENTIAL)


CHANGES = {
    "a function in a default argument": (
        """CREATE FUNCTION base() RETURNS int IMMUTABLE RETURN 1;
           CREATE FUNCTION plus(a int, b int = base()) RETURNS int IMMUTABLE RETURN a + b""",
        "plus(id)", "CREATE OR REPLACE FUNCTION base() RETURNS int IMMUTABLE RETURN 2"),
    "a new cast to json": (
        """CREATE TYPE mood AS ENUM ('cats', 'dogs');
           CREATE FUNCTION shown(mood) RETURNS json IMMUTABLE RETURN '1'::json;
           ALTER TABLE notes ADD m mood DEFAULT 'cats'""",
        "to_jsonb(m)", "CREATE CAST (mood AS json) WITH FUNCTION shown"),
    "the function of a cast to json": (
        """CREATE TYPE mood AS ENUM ('cats', 'dogs');
           CREATE FUNCTION shown(mood) RETURNS json IMMUTABLE RETURN '1'::json;
           CREATE CAST (mood AS json) WITH FUNCTION shown;
           ALTER TABLE notes ADD m mood[] DEFAULT '{cats}'""",
        "jsonb_build_object('row', notes) -> 'row' -> 'm'",
        "CREATE OR REPLACE FUNCTION shown(mood) RETURNS json IMMUTABLE RETURN '2'::json"),
    "an operator in a function's text": (
        """CREATE FUNCTION one(int, int) RETURNS int IMMUTABLE RETURN 1;
           CREATE FUNCTION two(int, int) RETURNS int IMMUTABLE RETURN 2;
           CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = one);
           CREATE FUNCTION f(n int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT n ### n'""",
        "f(id)", """DROP OPERATOR ### (int, int);
                    CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = two)"""),
    "the default configuration": (
        """CREATE TEXT SEARCH CONFIGURATION house (COPY = english);
           SET default_text_search_config = house""",
        "to_tsvector(body)",
        "ALTER TEXT SEARCH CONFIGURATION house ALTER MAPPING FOR asciiword WITH simple"),
    "a configuration in a column": (
        """CREATE TEXT SEARCH CONFIGURATION house (COPY = english);
           ALTER TABLE notes ADD language regconfig DEFAULT 'house'""",
        "to_tsvector(language, body)",
        "ALTER TEXT SEARCH CONFIGURATION house DROP MAPPING FOR asciiword"),
    "a dictionary behind a function": (
        """CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, LANGUAGE = english);
           CREATE FUNCTION stem(t text) RETURNS text[] IMMUTABLE LANGUAGE sql
               AS $$SELECT ts_lexize('stems', t)$$""",
        "stem(body)", "ALTER TEXT SEARCH DICTIONARY stems (LANGUAGE = turkish)"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_an_input_is_followed(notes, change):
    setup, value, alteration = CHANGES[change]
    notes.run(setup)
    notes.create("t", f"SELECT {value} AS v FROM notes", DIFFERENTIAL)
    notes.run(alteration)
    assert notes.difference("t")
    assert notes.refresh("t") == "full"
    notes.run("INSERT INTO notes VALUES (3, 'birds')")
    assert notes.refresh("t") == "differential"


def test_a_new_version_of_a_collation_makes_it_recompute(notes):
    if not notes.value("SELECT count(*) FROM pg_collation WHERE collprovider = 'i'"):
        pytest.skip("needs ICU")
    notes.run("CREATE COLLATION house (PROVIDER = icu, LOCALE = 'en', VERSION = '1')")
    notes.create("t", "SELECT min(body COLLATE house) FROM notes", DIFFERENTIAL)
    notes.run("ALTER COLLATION house REFRESH VERSION")
    assert notes.refresh("t") == "full"


def test_the_scheduler_notices_a_changed_configuration(notes):
    setup, value, alteration = CHANGES["the default configuration"]
    notes.run(setup)
    notes.create("t", f"SELECT {value} FROM notes", "")
    notes.run(alteration)
    notes.catches_up("t")


def test_a_cast_to_json_that_reads_a_table_is_recomputed(notes):
    notes.run("""
        CREATE TYPE mood AS ENUM ('cats', 'dogs');
        CREATE FUNCTION shown(mood) RETURNS json STABLE
            RETURN (SELECT to_json(count(*)) FROM notes);
        CREATE CAST (mood AS json) WITH FUNCTION shown;
        CREATE TABLE pets AS SELECT 'cats'::mood AS m""")
    notes.create("shown", "SELECT jsonb_agg(m) FROM pets")
    notes.create("plain", "SELECT m FROM pets", DIFFERENTIAL)
    notes.run("DELETE FROM notes")
    assert notes.refresh("shown") == "full"
    assert "cast to json" in notes.about("mode_reason", "shown")


def test_a_domains_checks_are_inputs(notes):
    notes.run("""
        CREATE FUNCTION most() RETURNS int IMMUTABLE RETURN 9;
        CREATE FUNCTION fits(n int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT n < most()';
        CREATE DOMAIN small AS int CHECK (fits(VALUE));
        CREATE DOMAIN past AS timestamptz CHECK (VALUE <= now())""")
    notes.create("old", "SELECT at::past FROM notes")
    assert "domain's check" in notes.about("mode_reason", "old")
    notes.create("t", "SELECT id::small + 0 AS n FROM notes", DIFFERENTIAL)
    notes.run("INSERT INTO notes VALUES (3)")
    assert notes.refresh("t") == "differential"
    notes.run("ALTER DOMAIN small ADD CHECK (VALUE < 3) NOT VALID")
    assert notes.error("REFRESH STREAM TABLE t").sqlstate == "23514"


@pytest.mark.parametrize("query", [
    "SELECT max(body::timestamptz) FROM notes",
    "SELECT body::varchar::timestamp(6) AS t, count(*) FROM notes GROUP BY 1",
    "SELECT id FROM notes WHERE body::moment < at + '1 ms' OR id = 1",
    "SELECT (ARRAY[body]::timestamptz[])[1] FROM notes",
    "SELECT ('[' || body || ',)')::tstzrange FROM notes",
    "SELECT r.t FROM notes, jsonb_to_record(jsonb_build_object('t', body)) r (t timestamptz)",
])
def test_text_that_reads_the_clock_is_recomputed_while_it_is_there(notes, query):
    notes.run("CREATE DOMAIN moment AS timestamptz; UPDATE notes SET body = '2020-01-0' || id")
    notes.create("t", query)
    notes.run("INSERT INTO notes VALUES (3, '2021-01-01')")
    assert notes.refresh("t") == "differential"
    for write in ("INSERT INTO notes VALUES (4, ' Now')", "SELECT",
                  "DELETE FROM notes WHERE id = 4"):
        notes.run(write)
        with notes.connection.transaction():
            assert notes.refresh("t") == "full"
    notes.run("DELETE FROM notes WHERE id = 3")
    assert notes.refresh("t") == "differential"


@pytest.mark.parametrize("query", [
    "SELECT id, jsonb_agg(n ORDER BY at) FROM notes n GROUP BY id",
    "SELECT to_jsonb(n), rank() OVER (PARTITION BY body ORDER BY id) FROM notes n",
    "SELECT to_jsonb(n) FROM notes n ORDER BY id LIMIT 2",
    "SELECT DISTINCT ON (body) to_jsonb(n) FROM notes n ORDER BY body, id",
    "SELECT a.id, to_jsonb(b) FROM notes a LEFT JOIN notes b ON b.id + 1 = a.id",
    "SELECT a.id, (SELECT jsonb_agg(b ORDER BY id) FROM notes b WHERE b.id < a.id) FROM notes a",
    "SELECT count(DISTINCT n) FROM notes n",
    "SELECT to_jsonb(n) FROM (SELECT n FROM notes n ORDER BY id LIMIT 5) s",
    "SELECT to_jsonb(array_agg(n ORDER BY id)) FROM notes n GROUP BY body",
])
def test_a_source_whose_whole_row_is_used_can_gain_a_column(notes, query):
    notes.create("t", query, DIFFERENTIAL)
    notes.run("ALTER TABLE notes ADD fragile bool NOT NULL DEFAULT false")
    notes.refresh("t")
    notes.run("INSERT INTO notes VALUES (3, 'cats')")
    assert notes.refresh("t") != "full"


CODE = {
    "trigger": """CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
                      AS 'BEGIN PERFORM helper(1); RETURN NULL; END';
                  CREATE TRIGGER note AFTER INSERT OR DELETE ON t EXECUTE FUNCTION note()""",
    "index": "CREATE INDEX ON t (outer_function(id))",
    "constraint": "ALTER TABLE t ADD CHECK (outer_function(id) > 0)",
    "referencing table": """
        CREATE UNIQUE INDEX ON t (id);
        CREATE TABLE child (id int PRIMARY KEY REFERENCES t (id) ON DELETE CASCADE);
        CREATE TABLE grandchild (id int REFERENCES child ON DELETE CASCADE);
        INSERT INTO child VALUES (1);
        INSERT INTO grandchild VALUES (1);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM helper(1); RETURN OLD; END';
        CREATE TRIGGER note BEFORE DELETE ON grandchild FOR EACH ROW EXECUTE FUNCTION note()""",
}


def paths(streams):
    return {path for (path,) in streams.run(
        "SELECT s FROM pg_proc, unnest(proconfig) s"
        " WHERE proname IN ('t$apply', 't$recompute') AND s LIKE 'search_path=%%'")}


@pytest.mark.parametrize("code", CODE)
def test_code_on_the_table_finds_names_on_the_creators_path(notes, code):
    notes.run("""
        CREATE SCHEMA "My lib";
        SET search_path = pg_temp, "My lib", public;
        CREATE FUNCTION "My lib".helper(n int) RETURNS int IMMUTABLE RETURN n;
        CREATE FUNCTION "My lib".outer_function(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN helper(n); END'""")
    notes.create("public.t", "SELECT id FROM notes")
    assert paths(notes) == {"search_path=pg_catalog, pg_temp"}
    notes.run('SET search_path = public, "My lib"')
    # From PostgreSQL 17, building an index ignores the session's path.
    notes.run("ALTER FUNCTION outer_function SET search_path FROM CURRENT")
    notes.run(CODE[code])
    notes.run("ALTER FUNCTION outer_function RESET search_path; RESET search_path")
    notes.run("UPDATE notes SET id = 3 WHERE id = 2; DELETE FROM notes WHERE id = 1")
    assert notes.refresh("public.t") == "differential"
    assert paths(notes) == {'search_path=pg_catalog, "My lib", public, pg_temp'}
