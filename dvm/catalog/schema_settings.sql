-- Every refresh runs under the creator's values of the settings that can change an answer.
-- They are kept with <prefix>$refresh, as a list of name=value that starts with search_path.
-- The usual ones are its SET clauses. The others are in its body, and are set only where they differ:
-- timezone_abbreviations reads a file, and only a superuser may name a custom setting in a SET clause.

-- The usual ones. A `fallback` is for a list that lacks the setting, and `always` replaces the creator's value.
CREATE VIEW freshet.pinned_settings (place, name, fallback, always) AS VALUES
    (1, 'search_path', NULL, false), (2, 'TimeZone', NULL, false), (3, 'DateStyle', NULL, false),
    (4, 'IntervalStyle', NULL, false), (5, 'extra_float_digits', NULL, false), (6, 'bytea_output', NULL, false),
    (7, 'lc_monetary', NULL, false), (8, 'lc_numeric', NULL, false), (9, 'lc_time', NULL, false),
    (10, 'default_text_search_config', NULL, false), (11, 'xmlbinary', NULL, false), (12, 'xmloption', NULL, false),
    (13, 'array_nulls', 'on', false), (14, 'standard_conforming_strings', 'on', false),
    (15, 'transform_null_equals', 'off', false), (16, 'quote_all_identifiers', 'off', false),
    (17, 'gin_fuzzy_search_limit', '0', true), (18, 'row_security', 'on', true),
    (19, 'timezone_abbreviations', 'Default', false);

CREATE FUNCTION freshet.setting_name(setting text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN split_part(setting, '=', 1);

-- NULL for a name alone, which stands for a custom setting that is not set.
CREATE FUNCTION freshet.setting_value(setting text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN substr(setting, nullif(strpos(setting, '='), 0) + 1);

CREATE FUNCTION freshet.settings_of(d freshet.definitions) RETURNS text[] LANGUAGE sql STABLE
RETURN (SELECT proconfig || freshet.reveal_settings(regexp_replace(others, '\\(.)', '\1', 'g')::text[], d.owner)
        FROM pg_proc, substring(prosrc FROM $$ pinned pg_catalog.text\[\] := E'((?:[^'\\]|\\.)*)'$$) others
        WHERE oid = freshet.function_in(d.owner_schema, d.prefix || '$refresh'));

-- What ALTER ROLE and ALTER DATABASE give a role's sessions for a setting, or NULL.
CREATE FUNCTION freshet.role_default(role oid, name text) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT freshet.setting_value(s) FROM pg_db_role_setting, unnest(setconfig) s
        WHERE setrole IN (role, 0) AND lower(freshet.setting_name(s)) = lower(name)
          AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
        ORDER BY setrole = 0, setdatabase = 0 LIMIT 1);

-- The session's values of the further settings that a query reads. One that has its role's default goes
-- on following that.
CREATE FUNCTION freshet.further_settings(owner_schema name, prefix name) RETURNS text[] LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text;
    settings text[];
BEGIN
    FOREACH wanted IN ARRAY (freshet.session_inputs(freshet.relation_in(owner_schema, prefix || '$query'))).settings
    LOOP
        CONTINUE WHEN wanted IN (SELECT name FROM freshet.pinned_settings)
                      OR current_setting(wanted, true) IS NULL
                      OR current_setting(wanted) = freshet.role_default(quote_ident(current_user)::regrole, wanted);
        settings := settings || (wanted || '=' || current_setting(wanted));
    END LOOP;
    RETURN settings;
END $$;

-- The calling session's values, for a stream table whose query it has just defined.
CREATE FUNCTION freshet.session_settings(owner_schema name, prefix name) RETURNS text[] LANGUAGE sql
RETURN ARRAY(SELECT name || '=' || current_setting(name) FROM freshet.pinned_settings ORDER BY place)
       || freshet.further_settings(owner_schema, prefix);

-- A search_path with pg_temp last, so that no session's temporary objects stand in for the owner's.
CREATE FUNCTION freshet.safe_path(path text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT concat_ws(', ', string_agg(quote_ident(schema), ', ' ORDER BY place), 'pg_temp')
        FROM regexp_matches(path, '"((?:[^"]|"")*)"|([^\s,]+)', 'g') WITH ORDINALITY r (m, place),
             coalesce(replace(m[1], '""', '"'), lower(m[2])) schema
        WHERE schema !~ '^(pg_temp(_\d+)?)?$');

-- Sets those that differ, other than search_path, until the transaction ends. Returns what undoes that.
CREATE FUNCTION freshet.swap_settings(settings text[]) RETURNS text[] LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    setting text;
    name text;
    before text[] := '{}';
BEGIN
    FOREACH setting IN ARRAY settings LOOP
        name := freshet.setting_name(setting);
        IF name <> 'search_path' AND current_setting(name, true) IS DISTINCT FROM freshet.setting_value(setting) THEN
            before := concat(name, '=' || current_setting(name, true)) || before;
            PERFORM set_config(name, freshet.setting_value(setting), true);
        END IF;
    END LOOP;
    RETURN before;
END $$;

-- The owner's defaults for those of `names` that have no pinned value. A session cannot forget a
-- custom setting, so one that has it cannot stand in for an owner who does not.
CREATE FUNCTION freshet.default_settings(d freshet.definitions, names text[]) RETURNS text[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text;
    value text;
    settings text[];
    pinned text[] := ARRAY(SELECT freshet.setting_name(unnest(freshet.settings_of(d))));
BEGIN
    IF 'freshet.private' = ANY (pinned) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('stream table %s has lost its values of custom settings', d.stream_table),
            DETAIL = 'They were in a large object, which a dump of the schema alone leaves out.',
            HINT = 'Set them, and run CREATE OR REPLACE STREAM TABLE.';
    END IF;
    FOR wanted IN SELECT unnest(names) EXCEPT SELECT unnest(pinned) LOOP
        value := coalesce(freshet.role_default(d.owner, wanted),
                          (SELECT boot_val FROM pg_settings WHERE name = wanted));
        IF value IS NOT NULL THEN
            settings := settings || (wanted || '=' || value);
        ELSIF current_setting(wanted, true) IS NOT NULL THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('stream table %s cannot be refreshed in a session that has set %s',
                                 d.stream_table, wanted),
                DETAIL = 'Its rows depend on that setting, for which its creator had no value.',
                HINT = 'Refresh it from a new session. Or set a value, and run CREATE OR REPLACE STREAM TABLE.';
        END IF;
    END LOOP;
    RETURN settings;
END $$;

-- Puts a stream table's settings in force, as its owner. The caller's SET clause must restore
-- search_path. The result, given to freshet.swap_settings(), restores the others.
CREATE FUNCTION freshet.adopt_settings(d freshet.definitions, names text[] DEFAULT NULL) RETURNS text[] LANGUAGE sql
BEGIN ATOMIC
    SELECT set_config('search_path', freshet.setting_value((freshet.settings_of(d))[1]), true);
    SELECT freshet.swap_settings(freshet.settings_of(d) || freshet.default_settings(d, coalesce(
               names, (SELECT settings FROM freshet.programs
                       WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix)))));
END;

-- Runs a statement under them, whether or not the table is compiled.
CREATE FUNCTION freshet.run_pinned(d freshet.definitions, statement text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before text[] := freshet.adopt_settings(d, freshet.settings_read(d));
BEGIN
    EXECUTE statement;
    PERFORM freshet.swap_settings(before);
END $$;

CREATE FUNCTION freshet.has_policies() RETURNS boolean LANGUAGE sql STABLE RETURN EXISTS (SELECT FROM pg_policy);

-- What <prefix>$refresh needs beyond its SET clauses. Returns what undoes it. A policy can come to read
-- another setting with no change of schema hash, so a table that may depend on one is searched each time.
CREATE FUNCTION freshet.prepare_refresh(d freshet.definitions, pinned text[], is_compiled boolean) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    p record;
    has_code boolean := freshet.has_table_code(d.stream_table);
BEGIN
    SELECT settings, may_use_policies, has_table_code INTO p FROM freshet.programs
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
    IF p.has_table_code <> has_code THEN
        PERFORM freshet.fit_path(d, has_code, freshet.setting_value((freshet.settings_of(d))[1]));
    END IF;
    IF NOT is_compiled OR p.may_use_policies AND freshet.has_policies() THEN
        p.settings := freshet.settings_read(d);
    END IF;
    pinned := freshet.reveal_settings(pinned, d.owner);
    IF p.settings <> '{}' THEN
        pinned := pinned || freshet.default_settings(d, p.settings);
    END IF;
    RETURN freshet.swap_settings(pinned);
END $$;

-- Gives a function a SET clause. Only FROM CURRENT takes a list as it is spelled.
CREATE FUNCTION freshet.pin_setting(routine regproc, name text, value text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before text := current_setting(name);
    statement text := format('ALTER FUNCTION %s SET %I FROM CURRENT', routine, name);
BEGIN
    PERFORM set_config(name, value, true);
    EXECUTE statement;
    PERFORM pg_catalog.set_config(name, before, true);
END $$;

-- Creates or replaces <prefix>$refresh, as the table's owner, and fills in what a list of format 1 lacks.
-- That function takes a row of freshet.definitions, and does not say so, as it must outlast that type.
-- Its options keep their name of format 1, since CREATE OR REPLACE cannot rename a parameter.
CREATE FUNCTION freshet.define_entry(owner_schema name, prefix name, settings text[]) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET check_function_bodies = off AS $$
DECLARE
    entry text := format('%I.%I', owner_schema, prefix || '$refresh');
    clauses text[];
    others text[];
BEGIN
    IF 'array_nulls' NOT IN (SELECT freshet.setting_name(unnest(settings))) THEN
        settings := settings || freshet.further_settings(owner_schema, prefix);
    END IF;
    SELECT array_agg(setting ORDER BY place) FILTER (WHERE is_clause),
           array_agg(setting ORDER BY name = 'freshet.private', name) FILTER (WHERE NOT is_clause)
    INTO clauses, others
    FROM (SELECT freshet.setting_name(s), freshet.setting_value(s) FROM unnest(settings) s) s (name, value)
    FULL JOIN freshet.pinned_settings USING (name), LATERAL (
        SELECT place IS NOT NULL AND name <> 'timezone_abbreviations' AS is_clause,
               name || '=' || CASE WHEN name = 'search_path' THEN freshet.safe_path(value)
                                   WHEN always THEN fallback ELSE coalesce(value, fallback) END AS setting) x
    WHERE setting IS NOT NULL;
    PERFORM freshet.drop_private_settings(owner_schema, prefix);
    others := freshet.conceal_settings(others);
    EXECUTE format('CREATE OR REPLACE FUNCTION %s(definition anyelement, wishes text[], OUT action text,'
                   ' OUT sizes integer[], OUT wants_trim boolean) LANGUAGE plpgsql AS %L', entry, format($body$
#variable_conflict use_variable
DECLARE
    pinned pg_catalog.text[] := E'%s';
    path pg_catalog.text := pg_catalog.current_setting('search_path');
    before pg_catalog.text[];
BEGIN
    PERFORM freshet.require_whole(definition);
    before := freshet.prepare_refresh(definition, pinned, true);
    -- This locks the sources, and checks the right to read them.
    PERFORM FROM %I.%I WHERE false LIMIT 0;
    SELECT * INTO action, sizes, wants_trim
    FROM freshet.maintain(definition, path, pg_catalog.array_cat(wishes, '{compile}'));
    -- With no program that fits, the settings that the query reads now must first be found.
    IF pg_catalog.texteq(action, 'stale') AND pg_catalog.array_position(wishes, 'compile') IS NULL THEN
        before := pg_catalog.array_cat(freshet.prepare_refresh(definition, pinned, false), before);
        SELECT * INTO action, sizes, wants_trim FROM freshet.maintain(definition, path, wishes);
    END IF;
    before := freshet.swap_settings(before);
END$body$, regexp_replace(others::text, '[\\'']', '\\\&', 'g'), owner_schema, prefix || '$query'));
    PERFORM freshet.pin_setting(entry::regproc, freshet.setting_name(s), freshet.setting_value(s))
    FROM unnest(clauses) s;
END $$;
