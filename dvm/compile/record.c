/* Fills record_program.sql. */
#include "dvm/compile/record.h"

#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/compile/sources.h"
#include "dvm/embedded.h"
#include "dvm/lower/indexes.h"

static const char *
literals(Arena *arena, const List *texts)
{
    List quoted = {0};
    for (int i = 0; i < texts->count; i++) {
        const char *literal = sql_format(arena, "%L", texts->items[i]);
        if (list_find(&quoted, literal) < 0)
            list_add(arena, &quoted, literal);
    }
    return list_join(arena, &quoted, ", ");
}

static void
describe_plan(const Compiler *compiler, List *stages, List *lookups)
{
    Arena *arena = compiler->arena;
    const Plan *plan = compiler->program.plan;
    for (int i = 0; plan && i < plan->stages.count; i++)
        list_add(arena, stages, program_explain(&compiler->program, plan->stages.items[i]));
    for (int i = 0; plan && i < compiler->program.lookups.count; i++) {
        const SourceLookup *lookup = compiler->program.lookups.items[i];
        list_add(arena, lookups,
                 sql_format(arena, "ARRAY[%L, %s]::text", lookup->relation->oid,
                            literals(arena, &lookup->columns)));
    }
}

const char *
record_statement(const Compiler *compiler, bool inside)
{
    Arena *arena = compiler->arena;
    const Inventory *inventory = &compiler->inventory;
    List relations[2] = {0};
    for (int i = 0; i < inventory->glossary.relations.count; i++) {
        const Relation *relation = inventory->glossary.relations.items[i];
        list_add(arena, &relations[relation->is_view], relation->oid);
    }
    List compared = sources_compared(compiler);
    for (int i = 0; i < compared.count; i++)
        compared.items[i] = (void *)((Relation *)compared.items[i])->oid;

    List columns = {0};
    for (int i = 0; i < compiler->captures.count; i++) {
        const Capture *capture = compiler->captures.items[i];
        for (int j = 0; j < capture->logged.count; j++)
            list_add(arena, &columns,
                     arena_printf(arena, "%s.%s", capture->name,
                                  (const char *)capture->logged.items[j]));
        if (capture->every_update && capture->name)
            list_add(arena, &columns, arena_printf(arena, "%s.%s", capture->name, EVERY_UPDATE));
    }
    List stages = {0};
    List lookups = {0};
    describe_plan(compiler, &stages, &lookups);
    return sql_fill(
        arena, record_program_sql, {"table", compiler->definition->oid},
        {"mode", compiler->immediate && !compiler->definition->suspended ? "immediate"
                 : compiler->program.plan                                ? "differential"
                                                                         : "full"},
        {"polled", inventory->reads_foreign ? "true" : "false"},
        {"compared", literals(arena, &compared)}, {"reason", compiler->reason},
        {"tracked", compiler->tracked ? "true" : "false"},
        {"clock", inventory->uses_clock ? "true" : "false"},
        {"views", literals(arena, &relations[1])}, {"sources", literals(arena, &relations[0])},
        {"routines", literals(arena, &inventory->routines)},
        {"collations", literals(arena, &inventory->collations)}, {"path", inventory->path},
        {"searches_text", inventory->searches_text ? "true" : "false"},
        {"parses_dates", inventory->parses_dates ? "true" : "false"},
        {"types", literals(arena, &inventory->types)},
        {"logs", literals(arena, &compiler->program.logs)},
        {"log_columns", literals(arena, &columns)},
        {"hashed", compiler->program.plan ? literals(arena, &compiler->program.hashed) : ""},
        {"key_is_unique", compiler->program.key_is_unique ? "true" : "false"},
        {"stages", literals(arena, &stages)},
        {"constraints",
         compiler->program.plan ? literals(arena, &compiler->program.constraints) : ""},
        {"fallbacks", literals(arena, &compiler->program.fallbacks)},
        {"lookups", list_join(arena, &lookups, ", ")},
        {"nondeterminism", literals(arena, &compiler->digest.nondeterminism)},
        {"digest", compiler->digest.fields}, {"risks", literals(arena, &inventory->risks)},
        {"generation", sql_format(arena, "%d", compiler->program.generation)},
        {"outline", program_outline(&compiler->program)},
        {"tells_types", inventory->tells_row_types ? "true" : "false"},
        {"inside", inside ? "true" : "false"});
}
