-- The objects that define a stream table, beside the table and its query. They outlive any compilation.
CREATE VIEW ${lock} AS SELECT;
PERFORM freshet.create_gate(${gate:L});

CREATE FUNCTION ${guard}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
AS 'BEGIN
    IF pg_catalog.texteq(TG_OP, ''TRUNCATE'') OR pg_catalog.texteq(
           pg_catalog.current_setting(''freshet.writing'', true), TG_RELID::pg_catalog.text) IS NOT TRUE THEN
        PERFORM freshet.guard(TG_RELID, TG_OP);
    END IF;
    RETURN NULL;
END';
CREATE TRIGGER freshet_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON ${table}
FOR EACH STATEMENT EXECUTE FUNCTION ${guard}(${options});

PERFORM freshet.define_entry(${home:L}, ${stem:L}, ${settings});
