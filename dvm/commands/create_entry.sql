
DECLARE
    d freshet.definitions := freshet.definition(relation);
BEGIN
    PERFORM freshet.require_whole(d);
    PERFORM FROM ${query} WHERE false; -- locks the sources, and checks the right to read them
    SELECT * INTO action, sizes
    FROM freshet.maintain(d, pg_catalog.current_setting('search_path'), force_full, can_compile);
END
