/* Finds out whether statements really read a broken stream table. */
#include "proxy/statements/broken.h"

#include "base/sql.h"

/* Only the server can say what a name means under the session's search_path. */
static const char LOOKUP[] =
    "pg_catalog.to_regclass(pg_catalog.convert_from(pg_catalog.decode(${hex:L}, 'hex'),"
    " pg_catalog.pg_client_encoding()))";

static const char *
hex_of(Arena *arena, const char *text, Piece piece, Token token)
{
    return placeholder_hex(arena, text + piece.offset + (token.start - piece.tokens), token.length);
}

void
broken_add_candidates(Arena *arena, const Reading *reading, const char *text, Piece piece,
                      const AccessSet *access, BrokenCandidates *candidates)
{
    if (!tables_any(&access->broken))
        return;
    tables_join(&candidates->tables, &access->broken);
    candidates->indirectly |= access->indirectly;
    Lexer lexer = lexer_start(piece.tokens, piece.length);
    lexer.backslash_escapes = reading->rules.backslash_escapes;
    Token schema = {0};
    Token before = {0};
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;
         schema = before, before = token) {
        const Word *word = token_is_name(token) ? access_find(reading, token) : NULL;
        bool qualified = token_is(before, ".") && token_is_name(schema);
        if (!word || !word->effects[USE_READ].broken ||
            !(qualified || mentions_precedes_table(before) ||
              token_is_among(before, "copy binary")))
            continue;
        const char *hex = hex_of(arena, text, piece, token);
        if (qualified)
            hex = arena_printf(arena, "%s%s%s", hex_of(arena, text, piece, schema),
                               hex_of(arena, text, piece, before), hex);
        list_add(arena, &candidates->relations, sql_fill(arena, LOOKUP, {"hex", hex}));
    }
}

bool
broken_refuse(Db *db, const DependencyMap *map, const BrokenCandidates *candidates)
{
    Arena *arena = db->arena;
    List oids = dependency_map_oids(arena, map, &candidates->tables);
    DbRows rows = {0};
    if (oids.count &&
        !db_query(
            db,
            sql_format(arena,
                       "SELECT * FROM freshet.broken_reads('{%s}', ARRAY[%s]::pg_catalog.oid[],"
                       " %s, pg_catalog.current_schemas(false))",
                       list_join(arena, &oids, ","), list_join(arena, &candidates->relations, ", "),
                       candidates->indirectly ? "true" : "false"),
            &rows))
        return false;
    if (!rows.count)
        return true;
    error_set(db->error, SQLSTATE_NOT_IN_PREREQUISITE_STATE, "stream table %s is broken",
              db_cell(&rows, 0, 0));
    error_detail(db->error, "%s", db_cell(&rows, 0, 1));
    return error_hint(db->error, "%s To read its old rows, set freshet.consistency to 'eventual'.",
                      db_cell(&rows, 0, 2));
}
