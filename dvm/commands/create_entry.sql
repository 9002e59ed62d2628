
DECLARE
    d freshet.definitions := freshet.definition(relation);
BEGIN
    PERFORM freshet.require_whole(d);
    -- This locks the sources, and checks the right to read them.
    PERFORM FROM ${query} WHERE false LIMIT 0;
    SELECT * INTO action, sizes, wants_trim
    FROM freshet.maintain(d, pg_catalog.current_setting('search_path'), wishes);
END
