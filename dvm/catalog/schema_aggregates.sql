-- What the delta rules compute with.

-- A numeric sum has the scale of its finest term, and NaN or Infinity if a term is. A tally counts
-- the terms of each kind, twelve digits for each: NaN, Infinity, -Infinity, then scales 0, 1, ...
CREATE FUNCTION freshet.tally(x numeric) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN COALESCE(('[0:4]={1e36,1e48,1e60,1e72,1e84}'::numeric[])[scale(x)],
                CASE x WHEN 'NaN' THEN 1 WHEN 'Infinity' THEN 1e12 WHEN '-Infinity' THEN 1e24
                       ELSE ('1e' || (36 + 12 * scale(x))::text)::numeric END);

-- The sum that the server would give, from that of the finite terms. Usually all have its scale.
CREATE FUNCTION freshet.total(finite numeric, tally numeric, terms bigint) RETURNS numeric
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN tally = freshet.tally(finite) * terms THEN finite
            WHEN tally % 1e36 = 0 THEN round(finite, (length(tally::text) - 1) / 12 - 3)
            WHEN tally % 1e12 > 0 OR tally % 1e24 > 0 AND tally % 1e36 >= 1e24 THEN 'NaN'
            WHEN tally % 1e24 > 0 THEN 'Infinity' ELSE '-Infinity' END;

-- These follow the server's own steps, and so give the same digits.
CREATE FUNCTION freshet.variance(total numeric, squares numeric, n numeric, sample boolean)
RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN sample AND n = 1 THEN NULL
            WHEN scale(total) IS NULL THEN 'NaN'
            WHEN n * squares <= total * total THEN 0
            ELSE round(n * squares - total * total, 2 * scale(total)) / (n * (n - sample::integer))
       END;

CREATE FUNCTION freshet.deviation(total numeric, squares numeric, n numeric, sample boolean)
RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT COALESCE(round(sqrt(round(v, scale(v) + 40)), scale(v)), v)
        FROM freshet.variance(total, squares, n, sample) v);

CREATE FUNCTION freshet.first_of(anyelement, anyelement) RETURNS anyelement
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS 'SELECT $1';
CREATE AGGREGATE freshet.any_value(anyelement) (SFUNC = freshet.first_of, STYPE = anyelement);

CREATE FUNCTION freshet.refuse_rows(anyelement) RETURNS anyelement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE cardinality_violation USING
        MESSAGE = 'more than one row returned by a subquery used as an expression';
END $$;

-- The bytes that one recursion may produce. A refresh sets freshet.source_bytes.
CREATE FUNCTION freshet.recursion_limit() RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
RETURN COALESCE(pg_size_bytes(nullif(current_setting('freshet.recursion_limit', true), '')),
                pg_size_bytes('256MB')
                + 100 * COALESCE(nullif(current_setting('freshet.source_bytes', true), ''), '0')::bigint);

CREATE FUNCTION freshet.refuse_recursion(size bigint) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE statement_too_complex USING
        MESSAGE = format('a recursion has produced %s and not ended', pg_size_pretty(size)),
        HINT = 'Look for a cycle in the data. If it does end, raise freshet.recursion_limit.';
END $$;
