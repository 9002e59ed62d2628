-- Users' code that runs when a stream table is written: its triggers, and the functions of its indexes
-- and constraints. Unless it sets its own, that looks for names on the creator's search_path. A program has
-- that path only while there is such code: see schema_overloads.sql for why.

CREATE FUNCTION freshet.has_own_path(settings text[]) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN EXISTS (SELECT FROM unnest(settings) s WHERE starts_with(s, 'search_path='));

-- A foreign key's action also runs the code of the table that references this one. Code that sets its own path
-- counts only with `of_any_kind`.
CREATE FUNCTION freshet.has_table_code(relation oid, of_any_kind boolean DEFAULT false)
RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    written oid[] := ARRAY[relation];
    more oid[] := written;
BEGIN
    LOOP
        more := ARRAY(SELECT tgconstrrelid FROM pg_trigger
                      WHERE tgrelid = ANY (more) AND tgconstrrelid <> ALL (written) AND tgisinternal
                        AND tgfoid::regproc::text ~ '^"RI_FKey_(cascade|set)');
        EXIT WHEN more = '{}';
        more := freshet.descendants(more);
        written := written || more;
    END LOOP;
    RETURN EXISTS (
        SELECT FROM pg_depend part JOIN pg_depend uses USING (classid, objid)
        WHERE part.refclassid = 'pg_class'::regclass AND part.refobjid = ANY (written) AND part.deptype = 'a'
          AND uses.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
          AND NOT EXISTS (SELECT FROM pg_proc p
                          WHERE (p.tableoid, p.oid) = (uses.refclassid, uses.refobjid)
                            AND (proname ~ '[$#]' OR pronamespace = 'freshet'::regnamespace
                                 OR freshet.has_own_path(proconfig) AND NOT of_any_kind)));
END $$;

-- Adds the creator's path to a program, or takes it away. The stages need not be compiled again.
CREATE FUNCTION freshet.fit_path(d freshet.definitions, has_code boolean, creators_path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_path text;
BEGIN
    UPDATE freshet.own_programs SET has_table_code = has_code
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix) RETURNING path INTO own_path;
    PERFORM freshet.pin_setting(routine, 'search_path',
                                freshet.safe_path(concat_ws(', ', own_path, CASE WHEN has_code THEN creators_path END)))
    FROM unnest('{$apply,$recompute}'::text[]) part, freshet.function_in(d.owner_schema, d.prefix || part) routine
    WHERE routine IS NOT NULL;
END $$;
