-- What the names in a query mean, and how large its tables are. See dvm/sql/glossary.h.

-- The numbers that follow `field` in the parse trees of views, and of tables' virtual columns.
CREATE FUNCTION freshet.named_in(relations regclass[], field text) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT m[1]::oid FROM (
            SELECT ev_action::text FROM pg_rewrite WHERE ev_class = ANY (relations::oid[]) AND ev_type = '1'
            UNION ALL
            SELECT adbin::text FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
            WHERE adrelid = ANY (relations::oid[]) AND attgenerated = 'v') t (tree),
        regexp_matches(tree, field || ' (\d+)', 'g') m);
END $$;

CREATE FUNCTION freshet.named_types(relations regclass[])
RETURNS TABLE (type oid, modified_name text, plain_name text, base text, family oid, operand oid,
               is_collatable boolean, is_row boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET quote_all_identifiers = off SET jit = off AS $$
DECLARE
    named oid[] := freshet.named_in(relations, '[a-z]type') || '{bool,int4,int8,numeric,text}'::regtype[]::oid[];
BEGIN
    RETURN QUERY
    SELECT t.oid, format_type(t.oid, NULL), format_type(t.oid, -1),
           CASE WHEN b.typtype = 'e' THEN 'anyenum'
                WHEN b.typnamespace = 'pg_catalog'::regnamespace THEN b.typname::text ELSE '' END,
           k.opcfamily, k.opcintype, t.typcollation <> 0, b.typtype IN ('c', 'p')
    FROM pg_type t CROSS JOIN freshet.base_type(t.oid, -1) d JOIN pg_type b ON b.oid = d.base
    LEFT JOIN pg_opclass k ON opcdefault AND opcmethod = 403 -- B-tree
     AND opcintype = CASE WHEN b.oid = 'varchar'::regtype THEN 'text'::regtype
                          WHEN b.typtype = 'e' THEN 'anyenum'::regtype ELSE b.oid END
    WHERE t.oid = ANY (named);
END $$;

-- A numeric overflows only past 131,072 digits, and a constant pattern is malformed whatever the row. If either
-- does fail in a stage, the query itself decides whether the error is real.
CREATE FUNCTION freshet.named_routines(relations regclass[])
RETURNS TABLE (schema name, name name, takes_any_count boolean, parameters text, result oid, is_strict boolean,
               is_immutable boolean, is_safe boolean, strategy smallint, family oid, takes_pattern boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET jit = off AS $$
DECLARE
    functions oid[] := freshet.named_in(relations, ':funcid');
    operators oid[] := freshet.named_in(relations, ':opno');
BEGIN
    RETURN QUERY
    SELECT (SELECT nspname FROM pg_namespace WHERE oid = r.namespace), r.name,
           provariadic <> 0 OR pronargdefaults > 0,
           array_to_string(ARRAY(SELECT (SELECT CASE typtype WHEN 'p' THEN 0 ELSE oid END FROM pg_type WHERE oid = a)
                                 FROM unnest(proargtypes::oid[]) a), ' '),
           (SELECT oid FROM pg_type WHERE oid = prorettype AND typtype <> 'p'),
           proisstrict AND NOT proretset AND provariadic = 0, provolatile = 'i',
           proleakproof OR p.oid < 16384 AND (
               r.strategy IS NOT NULL OR proname ~ '^(text|bpchar|name)(ic)?n?like$'
               OR proname IN ('numeric_add', 'numeric_sub', 'numeric_mul', 'numeric_uminus', 'numeric_abs', 'textcat',
                              'lower', 'upper', 'btrim', 'ltrim', 'rtrim', 'char_length', 'left', 'right')),
           r.strategy, CASE provolatile WHEN 'i' THEN r.family END, proname ~ 'like$'
    FROM (SELECT oid, pronamespace, proname, NULL::smallint, NULL::oid FROM pg_proc WHERE oid = ANY (functions)
          UNION ALL
          SELECT oprcode, oprnamespace, oprname, s.* FROM pg_operator o LEFT JOIN LATERAL (
              SELECT CASE amopopr WHEN o.oid THEN amopstrategy ELSE 6::smallint END, amopfamily FROM pg_amop
              WHERE amopopr IN (o.oid, oprnegate) AND (amopopr = o.oid OR amopstrategy = 3) AND amopmethod = 403
                AND EXISTS (SELECT FROM pg_opclass WHERE opcfamily = amopfamily AND opcdefault)
              ORDER BY 1, 2 LIMIT 1) s ON true
          WHERE o.oid = ANY (operators)) r (routine, namespace, name, strategy, family)
    JOIN pg_proc p ON p.oid = r.routine;
END $$;

-- A row for each column that has statistics, and one with no column for the table itself.
CREATE FUNCTION freshet.estimates(relations oid[])
RETURNS TABLE (relation oid, number smallint, estimate float8, width integer)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT c.oid, e.*
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
         LATERAL (SELECT freshet.estimate_rows(freshet.descendants(ARRAY[c.oid])) OFFSET 0) size (rows), LATERAL (
        SELECT NULL::smallint, rows, NULL::integer
        UNION ALL
        SELECT attnum, max(CASE WHEN n_distinct < 0 THEN -n_distinct * rows ELSE n_distinct END), max(avg_width)
        FROM pg_attribute a JOIN pg_stats s ON (schemaname, tablename, s.attname) = (nspname, c.relname, a.attname)
        WHERE attrelid = c.oid AND n_distinct <> 0 GROUP BY attnum) e
    WHERE c.oid = ANY (relations) AND c.relkind <> 'v' ORDER BY 1, 2 NULLS FIRST;
END $$;

-- The rows that the server expects of each query, or NULL for one that it refuses.
CREATE FUNCTION freshet.expected_rows(queries text[], path text) RETURNS SETOF bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET max_parallel_workers_per_gather = 0 SET jit = off AS $$
DECLARE
    query text;
    plan json;
BEGIN
    FOREACH query IN ARRAY queries LOOP
        BEGIN
            PERFORM set_config('search_path', path, true);
            EXECUTE 'EXPLAIN (FORMAT JSON) ' OPERATOR(pg_catalog.||) query INTO plan;
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR data_exception THEN
            plan := NULL;
        END;
        SET LOCAL search_path = pg_catalog, pg_temp;
        RETURN NEXT (plan -> 0 -> 'Plan' ->> 'Plan Rows')::numeric;
    END LOOP;
END $$;
