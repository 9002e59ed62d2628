/*
 * Writes the script of freshet advise. Both directions have the same step for each view: fill a
 * replacement under another name, then swap the names. What was replaced is dropped only at the
 * end, since until its own turn a dependent materialized view goes on reading it.
 */
#include "cli/conversion.h"

#include <assert.h>
#include <string.h>

#include "base/sql.h"
#include "cli/embedded.h"

typedef enum {
    CONVERTING,
    REVERTING,
    DIRECTION_COUNT,
} Direction;

static const struct {
    const char *kind;    /* of the replacement */
    const char *staged;  /* the word in its name until the swap */
    const char *retired; /* and in the name of what it replaces, afterwards */
} directions[] = {
    [CONVERTING] = {"STREAM TABLE", "new", "old"},
    [REVERTING] = {"MATERIALIZED VIEW", "back", "gone"},
};

/* With these a definition is printed alike in every session. */
static const char DIGEST_SETTINGS[] =
    "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL TimeZone = UTC; SET LOCAL DateStyle = ISO;"
    " SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3; SET LOCAL quote_all_identifiers = off";

typedef struct Step {
    const View *view;
    DbRows facts[DIRECTION_COUNT];
    const char *checks[DIRECTION_COUNT]; /* each fails if the view is no longer as it is now */
} Step;

typedef struct Script {
    Arena *arena;
    const Options *options;
    List steps;
} Script;

const char *
conversion_comment(Arena *arena, const char *indent, const char *text)
{
    List lines = {0};
    char *rest = arena_strdup(arena, text);
    for (const char *line; (line = strsep(&rest, "\r\n"));)
        list_add(arena, &lines, arena_printf(arena, "--%s%s", *line ? indent : "", line));
    return list_join(arena, &lines, "\n");
}

static const char *
with_clause(Arena *arena, const Options *options)
{
    return sql_format(arena, "\nWITH (schedule = %L, refresh_mode = %L, capture = %L)",
                      options->schedule, options->refresh_mode, options->capture);
}

const char *
conversion_definition(Arena *arena, const View *view, const Options *options)
{
    return sql_format(arena, "%s%s AS\n%s", view->columns, with_clause(arena, options),
                      view->query);
}

static const char *
fact(const Step *step, Direction direction, const char *name)
{
    const DbRows *facts = &step->facts[direction];
    int row = 0;
    while (row < facts->count && strcmp(db_cell(facts, row, 0), name) != 0)
        row++;
    assert(row < facts->count);
    return db_cell(facts, row, 1);
}

/* The condition on a relation's row in pg_class under which it has yet to be replaced. */
static const char *
pending(const Script *script, const View *view, Direction direction)
{
    Arena *arena = script->arena;
    List retired = {0};
    if (direction == CONVERTING)
        return "relkind = 'm'";
    for (int i = 0; i < script->steps.count; i++) {
        const Step *parent = script->steps.items[i];
        for (Direction d = 0; list_index(&view->parents, parent->view) >= 0 && d < DIRECTION_COUNT;
             d++)
            list_add(arena, &retired,
                     sql_format(arena, "pg_catalog.to_regclass(%L)", fact(parent, d, "retired")));
    }
    return retired.count
               ? sql_fill(arena, advise_pending_sql, {"retired", list_join(arena, &retired, ", ")})
               : "relkind <> 'm'";
}

/*
 * A stream table is refreshed just before the swap, which keeps the scheduler from holding that up;
 * and just after, since a new name has it compiled again.
 */
static const char *
write_step(const Script *script, const Step *step, Direction direction)
{
    Arena *arena = script->arena;
    const View *view = step->view;
    const char *refresh = direction == CONVERTING ? "REFRESH STREAM TABLE %s;\n" : "";
    const char *staged = fact(step, direction, "staged");
    return sql_fill(
        arena, advise_step_sql, {"heading", conversion_comment(arena, " ", view->name)},
        {"pending", pending(script, view, direction)}, {"name", view->name},
        {"kind", directions[direction].kind}, {"staged", staged}, {"columns", view->columns},
        {"options", direction == CONVERTING ? with_clause(arena, script->options) : ""},
        {"check", step->checks[direction]}, {"query", view->query},
        {"owner", fact(step, direction, "owner")}, {"title", fact(step, direction, "title")},
        {"furnish", fact(step, direction, "furnish")}, {"swap", fact(step, direction, "swap")},
        {"catch_up", sql_format(arena, refresh, staged)},
        {"settle", sql_format(arena, refresh, view->name)},
        {"lock", sql_fill(arena, advise_lock_sql, {"name", view->name},
                          {"locks", fact(step, direction, "locks")})});
}

static const char *
write_direction(const Script *script, Direction direction)
{
    Arena *arena = script->arena;
    List parts = {0};
    List leftovers = {0};
    List emptied = {0};
    for (int i = 0; i < script->steps.count; i++)
        list_add(arena, &parts, write_step(script, script->steps.items[i], direction));
    for (int i = script->steps.count - 1; i >= 0; i--) {
        const Step *step = script->steps.items[i];
        for (Direction d = 0; d < DIRECTION_COUNT; d++)
            list_add(
                arena, &leftovers,
                sql_format(arena, "%L, %L", fact(step, d, "retired"), fact(step, d, "staged")));
        if (direction == REVERTING && !step->view->populated)
            list_add(arena, &emptied,
                     sql_format(arena, "REFRESH MATERIALIZED VIEW %s WITH NO DATA;\n",
                                step->view->name));
    }
    list_add(arena, &parts,
             sql_fill(arena, advise_drop_sql, {"names", list_join(arena, &leftovers, ",\n    ")}));
    list_extend(arena, &parts, &emptied);
    return list_join(arena, &parts, "");
}

static bool
write_check(Db *db, Step *step, Direction direction)
{
    const char *name = step->view->name;
    const char *digest = sql_fill(db->arena, advise_digest_sql, {"name", name},
                                  {"converts", direction == CONVERTING ? "true" : "false"});
    const char *expected = NULL;
    if (!db_execute(db, DIGEST_SETTINGS) || !db_value(db, digest, &expected))
        return false;
    step->checks[direction] = sql_fill(db->arena, advise_check_sql, {"settings", DIGEST_SETTINGS},
                                       {"digest", digest}, {"expected", expected}, {"name", name});
    return true;
}

static bool
read_facts(Db *db, Step *step, Direction direction)
{
    DbRows *facts = &step->facts[direction];
    if (!db_query(db,
                  sql_fill(db->arena, advise_step_facts_sql, {"view", step->view->oid},
                           {"staged", directions[direction].staged},
                           {"retired", directions[direction].retired},
                           {"reverts", direction == REVERTING ? "true" : "false"}),
                  facts))
        return false;
    return facts->count ? write_check(db, step, direction)
                        : error_set(db->error, SQLSTATE_UNDEFINED_TABLE,
                                    "materialized view %s was dropped meanwhile", step->view->name);
}

const char *
conversion_script(Db *db, const List *views, const Options *options)
{
    Script script = {db->arena, .options = options};
    for (int i = 0; i < views->count; i++) {
        Step *step = arena_make(db->arena, Step);
        step->view = views->items[i];
        if (!read_facts(db, step, CONVERTING) || !read_facts(db, step, REVERTING))
            return NULL;
        list_add(db->arena, &script.steps, step);
    }
    return sql_fill(db->arena, advise_script_sql,
                    {"conversion", write_direction(&script, CONVERTING)},
                    {"reversion", write_direction(&script, REVERTING)});
}
