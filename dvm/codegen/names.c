/* The names of a program's objects. */
#include "dvm/codegen/rule.h"

const char *
program_object(const Program *program, const char *part)
{
    return sql_format(program->arena, "%I.%I", program->owner_schema,
                      arena_printf(program->arena, "%s$%s", program->prefix, part));
}

const char *
program_name(const Program *program, const char *part)
{
    return arena_printf(program->arena, "%s$v%d_%s", program->prefix, program->generation, part);
}

const char *
program_relation(const Program *program, const char *part)
{
    return sql_format(program->arena, "%I.%I", program->owner_schema, program_name(program, part));
}

const char *
program_view(const Program *program, const Stage *stage)
{
    return program_relation(program, sql_format(program->arena, "%d", stage->number));
}
