/* A table's delta is what its log holds past the frontier. */
#include "dvm/codegen/rule.h"

static const char *
define(Program *program, Stage *stage)
{
    return source_rows(program, stage, "w");
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const char *logged = source_logged(program, stage);
    const char *query =
        sql_format(arena, "SELECT %sx$.w FROM %s", source_items(program, stage, true),
                   source_log(program, stage, logged));
    const char *delta = delta_name(program, stage);
    const char *net =
        sql_format(arena, "%s := %s;\n", delta, delta_net_array(program, stage, query));
    const char *plain = sql_format(arena, "%s := %s;\n", delta, delta_array(program, stage, query));
    const char *read = term_if(program, sql_format(arena, "%s > 0", logged),
                               stage->consolidates ? net
                               : stage->streams    ? term_if(program, "consolidate", net)
                                                : term_if_else(program, "consolidate", net, plain));
    return sql_format(arena, "%s%s", read,
                      partitions_are_counted(stage) ? partitions_apply(program, stage) : "");
}

/* The cast gives each column the source's own type and collation. */
static const char *
changes(const Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const char *most = sql_format(arena, "CASE WHEN consolidate THEN 0 ELSE %s END",
                                  source_logged(program, stage));
    return sql_format(arena,
                      "SELECT (ROW(x$.*)::%s).* FROM (SELECT %sx$.w FROM %s) x$\n"
                      "UNION ALL SELECT * FROM unnest(%s)",
                      program_view(program, stage), source_items(program, stage, true),
                      source_log(program, stage, most), delta_name(program, stage));
}

const Rule source_rule = {"change log", "the change", .define = define, .apply = apply,
                          .changes = changes};
