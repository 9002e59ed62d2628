/* Leaves out of a table's digest whatever differs between right answers. */
#include "dvm/compile/digest.h"

#include "base/sql.h"
#include "dvm/sql/nondeterminism.h"

/* Equal values must give the same field. The hash of a numeric would lose its sign. */
static const char *
field(Arena *arena, const ColumnType *type, int place, bool shows_spelling)
{
    if (name_among(type->base, "numeric"))
        return sql_format(
            arena, "pg_catalog.textin(pg_catalog.numeric_out(pg_catalog.trim_scale(c%d)))", place);
    if (type->equal_may_differ
            ? type->hashable
            : !shows_spelling ||
                  name_among(type->base, "bool int2 int4 int8 date timestamp timestamptz"))
        return sql_format(arena, "c%d", place);
    return shows_spelling ? NULL : sql_format(arena, "ROW(c%d)::pg_catalog.text", place);
}

bool
digest_choose(Db *db, Inventory *inventory, const Program *program, const List *types,
              Digest *digest)
{
    Arena *arena = db->arena;
    const char *problem = NULL;
    if (!inventory_read_texts(db, inventory, program_relation(program, "0"), &problem))
        return false;
    const Query *query =
        problem ? NULL
                : reader_read(arena, &inventory->glossary, inventory->query->definition, &problem);
    if (!query)
        return true;
    List fields = {0};
    for (int i = 0; i < program->columns.count; i++) {
        const char *reason = nondeterminism_reason(arena, inventory, query, i);
        const char *compared = reason
                                   ? NULL
                                   : field(arena, types->items[i], i + 1,
                                           nondeterminism_in_spelling(arena, inventory, query, i));
        if (compared)
            list_add(arena, &fields, compared);
        if (reason)
            list_add(arena, &digest->nondeterminism,
                     arena_printf(arena, "Column \"%s\" may have more than one right answer: %s.",
                                  (const char *)program->columns.items[i], reason));
    }
    if (nondeterminism_spares_count(arena, inventory, query))
        digest->fields = list_join(arena, &fields, ", ");
    return true;
}
