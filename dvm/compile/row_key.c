/* The columns of a stream table's own index. freshet.index_rows() makes it. */
#include "dvm/compile/row_key.h"

#include "base/sql.h"

/* Rows are found by the hash of their key, or of all that can be hashed if no key is known. */
static void
choose_hashed(Compiler *compiler)
{
    Program *program = &compiler->program;
    const Plan *plan = program->plan;
    for (int by_key = 1; by_key >= 0 && !program->hashed.count; by_key--)
        for (int i = 0; i < program->columns.count; i++)
            if (((ColumnType *)compiler->types.items[i])->hashable &&
                (!by_key || (plan && list_index(&plan->key, plan->outputs.items[i]) >= 0)))
                list_add(compiler->arena, &program->hashed, program->columns.items[i]);
}

/* An immediate table is written by its sources' writers, whom no unique index may fail. */
bool
row_key_choose(Compiler *compiler)
{
    Arena *arena = compiler->arena;
    Program *program = &compiler->program;
    const Plan *plan = program->plan;
    choose_hashed(compiler);
    if (!plan || !plan->key_is_unique || !plan->key.count || compiler->immediate)
        return true;
    List names = {0};
    for (int i = 0; i < program->columns.count; i++)
        if (list_index(&plan->key, plan->outputs.items[i]) >= 0)
            list_add(arena, &names, sql_format(arena, "%L", program->columns.items[i]));
    if (!db_truth(compiler->db,
                  sql_format(arena, "SELECT freshet.fits_btree(%L, ARRAY[%s]::name[])",
                             program->table, list_join(arena, &names, ", ")),
                  &program->key_is_unique))
        return false;
    for (int i = 0; program->key_is_unique && i < plan->key_proofs.count; i++) {
        const char *id = ((Constraint *)plan->key_proofs.items[i])->id;
        if (list_find(&program->constraints, id) < 0)
            list_add(arena, &program->constraints, id);
    }
    return true;
}
