
#variable_conflict use_variable
BEGIN
    PERFORM freshet.require_whole(definition);
    -- This locks the sources, and checks the right to read them.
    PERFORM FROM ${query} WHERE false LIMIT 0;
    SELECT * INTO action, sizes, wants_trim
    FROM freshet.maintain(definition, pg_catalog.current_setting('search_path'), wishes);
END
