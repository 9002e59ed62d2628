-- Every refresh runs under the creator's values of the settings that can change an answer.
-- They are kept with home."stem$refresh", as a list of name=value that starts with search_path.

CREATE FUNCTION freshet.settings_of(d freshet.definitions) RETURNS text[] LANGUAGE sql STABLE
RETURN (SELECT proconfig FROM pg_proc WHERE oid = freshet.function_in(d.home, d.stem || '$refresh'));

-- Puts a stream table's settings in force until the transaction, or the caller's SET clause, ends.
CREATE FUNCTION freshet.adopt_settings(d freshet.definitions) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    SELECT count(set_config(split_part(s, '=', 1), substr(s, strpos(s, '=') + 1), true))
    FROM unnest(freshet.settings_of(d)) s;
END;

-- Runs a statement under them. The SET clauses make the server restore each afterwards.
CREATE FUNCTION freshet.run_pinned(d freshet.definitions, statement text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = UTC SET DateStyle = ISO
SET IntervalStyle = postgres SET extra_float_digits = 1 SET bytea_output = hex SET lc_monetary = 'C'
SET lc_numeric = 'C' SET lc_time = 'C' SET default_text_search_config = 'pg_catalog.simple'
SET xmlbinary = base64 SET xmloption = content SET timezone_abbreviations = 'Default' AS $$
BEGIN
    PERFORM freshet.adopt_settings(d);
    EXECUTE statement;
END $$;

-- Makes a function run under these settings, as pg_proc lists them.
CREATE FUNCTION freshet.pin_settings(routine regproc, settings text[]) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    setting text;
    name text;
    before text;
    statement text;
BEGIN
    EXECUTE format('ALTER FUNCTION %s RESET ALL', routine);
    FOREACH setting IN ARRAY settings LOOP
        name := split_part(setting, '=', 1);
        before := current_setting(name);
        statement := format('ALTER FUNCTION %s SET %I FROM CURRENT', routine, name);
        PERFORM set_config(name, substr(setting, strpos(setting, '=') + 1), true);
        EXECUTE statement;
        PERFORM pg_catalog.set_config(name, before, true);
    END LOOP;
END $$;

-- The calling session's values, for a stream table whose query it has just defined.
CREATE FUNCTION freshet.session_settings(home name, stem name) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT name || '=' || current_setting(name)
             FROM unnest('{search_path, TimeZone, DateStyle, IntervalStyle, extra_float_digits, bytea_output,
                           lc_monetary, lc_numeric, lc_time, default_text_search_config, xmlbinary, xmloption,
                           timezone_abbreviations}'::text[]) name
             WHERE (name, current_setting(name)) <> ('timezone_abbreviations', 'Default'));

-- Creates or replaces home."stem$refresh", as the table's owner.
-- That takes a row of freshet.definitions, and does not say so, as it must outlast that type.
CREATE FUNCTION freshet.define_entry(home name, stem name, settings text[]) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry text := format('%I.%I', home, stem || '$refresh');
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION %s(definition anyelement, wishes text[], OUT action text,'
                   ' OUT sizes integer[], OUT wants_trim boolean) LANGUAGE plpgsql AS %L', entry, format($body$
#variable_conflict use_variable
BEGIN
    PERFORM freshet.require_whole(definition);
    -- This locks the sources, and checks the right to read them.
    PERFORM FROM %I.%I WHERE false LIMIT 0;
    SELECT * INTO action, sizes, wants_trim
    FROM freshet.maintain(definition, pg_catalog.current_setting('search_path'), wishes);
END$body$, home, stem || '$query'));
    PERFORM freshet.pin_settings(entry::regproc, settings);
END $$;
