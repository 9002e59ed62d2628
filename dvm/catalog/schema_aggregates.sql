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

-- The sum of a group's floats, or NULL if the server must add them itself. `exact` is their sum in units of 2^-124,
-- and `size` that of their absolute values in units of 2^-62. A few terms can have a sum that no order of adding
-- them gives. For many, this is within a ten millionth of what any order gives, and nearer the truth.
CREATE FUNCTION freshet.float_sum(exact numeric, size numeric, terms bigint, irregular bigint) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN terms = 0 THEN 0
            WHEN terms >= 100 AND irregular = 0 AND abs(exact) >= terms * greatest(5.12e9 * (size + terms), 1e18)
            THEN exact::float8 / 21267647932558653966460912964485513216::float8 END;

-- A band is the distinct values of a group that lie around a percentile, in order, each with all of its copies.
-- `ranks` says where in the band each value starts, and where the last ends. This is how many rows it has on
-- each side of the percentile, when it is made for a group of n.
CREATE FUNCTION freshet.band_reach(n bigint) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN least(16 + n / 1000, 5000);

-- The band of a group of n rows, after some values have come and gone with these weights. One outside it is only
-- counted, unless the band reaches that end of the group.
CREATE FUNCTION freshet.move_band(INOUT items anyarray, INOUT ranks bigint[], INOUT below bigint, n bigint,
                                  changes anyarray, weights integer[], fraction float8)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    least_items items%TYPE := CASE WHEN below > 0 THEN items[1:1] END;
    most_items items%TYPE := CASE WHEN below + ranks[cardinality(ranks)] < n THEN items[cardinality(items):] END;
    inside items%TYPE;
BEGIN
    SELECT coalesce(below, 0) + coalesce(sum(w) FILTER (WHERE side < 0), 0), coalesce(n, 0) + sum(w),
           array_agg(v) FILTER (WHERE side = 0), array_agg(w) FILTER (WHERE side = 0)
    INTO below, n, inside, weights
    FROM (SELECT v, w, CASE WHEN v < least_items[1] THEN -1 WHEN v > most_items[1] THEN 1 ELSE 0 END AS side
          FROM (SELECT unnest(changes) AS v, unnest(weights) AS w) x) x;
    IF inside IS NULL THEN
        RETURN;
    END IF;
    SELECT array_agg(v), 0::bigint || array_agg(upto), below + coalesce(min(start), 0) INTO items, ranks, below FROM (
        SELECT v, start, sum(copies) OVER (ORDER BY v ROWS UNBOUNDED PRECEDING)::bigint AS upto FROM (
            SELECT v, copies, sum(copies) OVER (ORDER BY v) AS finish,
                   sum(copies) OVER (ORDER BY v) - sum(copies) OVER (ORDER BY v RANGE CURRENT ROW) AS start
            FROM (SELECT v, sum(w) AS copies
                  FROM (SELECT unnest(items), unnest(ranks[2:])::integer - unnest(ranks[:cardinality(items)])::integer
                        UNION ALL SELECT unnest(inside), unnest(weights)) x (v, w)
                  GROUP BY v, v::text COLLATE "C" HAVING sum(w) <> 0) x) x
        WHERE below + finish > fraction * n - freshet.band_reach(n) * 2
          AND below + start < fraction * n + freshet.band_reach(n) * 2) x;
END $$;

-- The band of a group's sorted values.
CREATE FUNCTION freshet.make_band(sorted anyarray, fraction float8, OUT items anyarray, OUT ranks bigint[],
                                  OUT below bigint)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    n integer := cardinality(sorted);
    first integer := array_position(sorted, sorted[greatest(fraction * n - freshet.band_reach(n), 1)]);
    last integer := width_bucket(sorted[least(fraction * n + freshet.band_reach(n), n)], sorted);
BEGIN
    below := coalesce(first - 1, 0);
    SELECT array_agg(v), 0::bigint || array_agg(upto) INTO items, ranks FROM (
        SELECT v, sum(count(*)) OVER (ORDER BY v ROWS UNBOUNDED PRECEDING)::bigint AS upto
        FROM (SELECT unnest(sorted[first:last])) x (v) GROUP BY v, v::text COLLATE "C") x;
END $$;

-- Joins two JSON arrays, neither of them empty. It cuts their brackets off as bytes, since counting characters is slow.
CREATE FUNCTION freshet.join_json(first text, separator text, second text) RETURNS json
LANGUAGE sql STABLE PARALLEL SAFE
RETURN convert_from(substr(convert_to(first, getdatabaseencoding()), 1, octet_length(first) - 1)
                    || (convert_to(separator, getdatabaseencoding())
                        || substr(convert_to(second, getdatabaseencoding()), 2)), getdatabaseencoding())::json;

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
