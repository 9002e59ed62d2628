/* The columns of a stream table's own index. freshet.index_rows() makes it. */
#include "dvm/compile/row_key.h"

/* Rows are found by the hash of their key, or of all that can be hashed if no key is known. */
void
row_key_choose(Compiler *compiler)
{
    Program *program = &compiler->program;
    const Plan *plan = program->plan;
    for (int by_key = 1; by_key >= 0 && !program->hashed.count; by_key--)
        for (int i = 0; i < program->columns.count; i++)
            if (((ColumnType *)compiler->types.items[i])->hashable &&
                (!by_key || (plan && list_index(&plan->key, plan->outputs.items[i]) >= 0)))
                list_add(compiler->arena, &program->hashed, program->columns.items[i]);
}
