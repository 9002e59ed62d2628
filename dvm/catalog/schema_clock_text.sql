-- Text such as 'now' or 'today' gives another date each time that it is cast. Stages pass what they cast
-- through these functions, and so fail on such a row. The table is then recomputed from its query alone.

CREATE FUNCTION freshet.refuse_clock_text(value text, pattern text) RETURNS void LANGUAGE plpgsql
IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value COLLATE "C" ~* pattern THEN
        RAISE invalid_datetime_format USING MESSAGE = 'a date or time is read from text that depends on the clock';
    END IF;
END $$;

-- A value that is no text goes through untouched, and the planner removes the call.
CREATE FUNCTION freshet.clockless(anynonarray) RETURNS anynonarray LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS 'SELECT $1';

-- A SET clause would cost more than the test, so its names are qualified instead.
CREATE FUNCTION freshet.clockless(value text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF pg_catalog.texticregexeq(value COLLATE pg_catalog."C", 'now|today|tomorrow|yesterday') THEN
        PERFORM freshet.refuse_clock_text(value, '(^|[^a-z])(now|today|tomorrow|yesterday)($|[^a-z])');
    END IF;
    RETURN value;
END $$;

CREATE FUNCTION freshet.clockless(value anyarray) RETURNS anyarray LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
BEGIN
    PERFORM freshet.clockless(value::pg_catalog.text);
    RETURN value;
END $$;

-- A document may have those words in prose, so only a string that is little more than one counts.
CREATE FUNCTION freshet.clockless_json(value anyelement) RETURNS anyelement LANGUAGE plpgsql
STABLE STRICT PARALLEL SAFE AS $$
BEGIN
    PERFORM freshet.refuse_clock_text(value::pg_catalog.text,
                                      '"[^a-z"]*(now|today|tomorrow|yesterday)([^a-z"]+[a-z/_]*)?"(?! *:)');
    RETURN value;
END $$;
