-- The index by which changes find a stream table's rows: a unique B-tree on a proven key, or else one on a hash.
--
-- The B-tree has a predicate that is always true. That marks it as Freshet's across dumps and renames, and keeps
-- foreign keys from depending on it, so that it can always be dropped. The server's planner sees through it.

-- Whether a unique B-tree can hold any values of these columns, and tells apart all that differ. An entry is limited
-- to a third of a page, and a character takes up to four bytes.
CREATE FUNCTION freshet.fits_btree(relation regclass, columns name[]) RETURNS boolean LANGUAGE sql
RETURN (SELECT bool_and((NOT loose AND equals IS NOT NULL AND bytes > 0) IS TRUE) AND count(*) <= 32
               AND sum(bytes + 8) < current_setting('block_size')::integer / 4
        FROM freshet.describe(relation) c JOIN pg_attribute ON (attrelid, attname) = (relation, c.name),
             freshet.base_type(atttypid, atttypmod) b,
             LATERAL (SELECT CASE WHEN attlen > 0 THEN attlen
                                  WHEN b.base IN ('varchar'::regtype, 'bpchar'::regtype) THEN 4 * modifier
                                  WHEN b.base = 'numeric'::regtype THEN modifier >> 16 END) s (bytes)
        WHERE attname = ANY (columns)) IS TRUE;

-- The indexes that were made to find a table's rows. One that the user has since put to another use is theirs.
-- This reads the stored trees, as printing them would lock the table.
CREATE FUNCTION freshet.key_indexes(relation oid) RETURNS TABLE (index regclass, is_unique boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT indexrelid::regclass, indisunique FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = relation AND indisvalid AND NOT indisreplident
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conindid) = (relation, indexrelid))
      AND (starts_with(indpred::text, '{NULLTEST :arg {CONST :consttype 25 ')
           OR NOT indisunique AND relname ~ '_hash_record_extended_idx[0-9]*$');
END;

-- Whether a program's index is to be unique. That would stop a subscription which brings a row that is already there.
CREATE FUNCTION freshet.enforces_key(p freshet.programs) RETURNS boolean LANGUAGE sql STABLE
RETURN p.key_is_unique AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = p.stream_table);

-- The indexes that serve a program's B-tree lookups. A unique one of the user's own does as well as Freshet's.
CREATE FUNCTION freshet.key_btrees(p freshet.programs) RETURNS SETOF oid LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT index FROM freshet.btrees(p.stream_table)
    WHERE is_unique AND columns @> p.key_columns AND columns <@ p.key_columns
    UNION ALL
    SELECT indexrelid FROM freshet.key_indexes(p.stream_table) JOIN pg_index ON indexrelid = index
    WHERE is_unique = freshet.enforces_key(p) AND indkey::int2[] @> p.key_columns AND indkey::int2[] <@ p.key_columns;
END;

-- Gives a stream table the index that its program needs, unless it has one.
CREATE FUNCTION freshet.index_rows(d freshet.definitions, p freshet.programs) RETURNS oid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    columns text := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                     WHERE attrelid = d.stream_table AND attnum = ANY (p.key_columns));
    hash text := format('hash_record_extended(ROW(%s), (0)::bigint)', columns);
    chosen oid;
BEGIN
    FOR made IN 0 .. 1 LOOP
        IF p.key_is_unique THEN
            SELECT * INTO chosen FROM freshet.key_btrees(p);
        ELSE
            SELECT indexrelid INTO chosen FROM pg_index
            WHERE indrelid = d.stream_table AND indisvalid AND indpred IS NULL
              AND pg_get_expr(indexprs, indrelid) = hash;
        END IF;
        EXIT WHEN chosen IS NOT NULL OR made = 1;
        IF p.key_is_unique THEN
            EXECUTE format('CREATE %s INDEX %I ON %s (%s) WHERE ''freshet''::text IS NOT NULL',
                           CASE WHEN freshet.enforces_key(p) THEN 'UNIQUE' END, freshet.free_index_name(d.stream_table),
                           d.stream_table, columns);
        ELSE
            EXECUTE format('CREATE INDEX ON %s (%s)', d.stream_table, hash);
        END IF;
    END LOOP;
    UPDATE freshet.own_programs SET key_index = chosen
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
    RETURN chosen;
END $$;

-- The server's own choice would be the name that a user's migration is likely to ask for next.
CREATE FUNCTION freshet.free_index_name(relation oid) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t pg_class := (SELECT c FROM pg_class c WHERE oid = relation);
    stem text := freshet.short_name(t.relname) || '_freshet_key';
    n integer;
BEGIN
    WHILE EXISTS (SELECT FROM pg_class WHERE (relname, relnamespace) = (concat(stem, n)::name, t.relnamespace)) LOOP
        n := coalesce(n, 0) + 1;
    END LOOP;
    RETURN concat(stem, n);
END $$;

CREATE FUNCTION freshet.drop_key_indexes(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE concat((SELECT string_agg(freshet.drop_statement('pg_class', index, 'RESTRICT'), '')
                    FROM freshet.key_indexes(d.stream_table)));
END $$;

-- The indexes that a program has replaced or has no use for, or whose uniqueness it does not promise.
CREATE FUNCTION freshet.obsolete_indexes(p freshet.programs) RETURNS SETOF regclass LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT index FROM freshet.key_indexes(p.stream_table)
    WHERE CASE WHEN index = p.key_index THEN is_unique AND NOT freshet.enforces_key(p)
               WHEN p.key_columns = '{}'
                    OR EXISTS (SELECT FROM pg_index WHERE indexrelid = p.key_index AND indisvalid) THEN true
               WHEN is_unique THEN NOT p.key_is_unique OR index::oid NOT IN (SELECT freshet.key_btrees(p)) END;
END;

-- What readers keep this from dropping is left in freshet.removals.
CREATE FUNCTION freshet.drop_obsolete_indexes(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM freshet.when_unlocked('{}', ARRAY[freshet.drop_statement('pg_class', index, 'RESTRICT')], '1s')
    FROM freshet.obsolete_indexes((freshet.state(d)).p) index;
END $$;

-- Drops a unique index that the query's rows have violated or may violate, and returns true, if it is Freshet's.
-- Readers then wait for the transaction to commit, which is why it is not done sooner.
CREATE FUNCTION freshet.drop_unique_index(d freshet.definitions, name text) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own regclass := (SELECT index FROM freshet.key_indexes(d.stream_table) JOIN pg_class c ON c.oid = index
                     WHERE relname = name);
BEGIN
    IF own IS NULL THEN
        RETURN false;
    ELSIF NOT freshet.when_unlocked('{}', ARRAY[freshet.drop_statement('pg_class', own, 'RESTRICT')],
                                    freshet.lock_wait_limit()) THEN
        RAISE lock_not_available USING
            MESSAGE = format('could not lock stream table %s to drop index %s', d.stream_table, own),
            DETAIL = 'Its rows may no longer have that key.',
            HINT = 'Look for a long transaction in pg_stat_activity, and try again.';
    END IF;
    RETURN true;
END $$;
