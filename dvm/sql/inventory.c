/* Reads inventory_relations.sql and freshet.facts(). */
#include "dvm/sql/inventory.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/embedded.h"

static void
read_relations(Arena *arena, const DbRows *rows, const char *view, Inventory *inventory)
{
    Relation *relation = NULL;
    for (int i = 0; i < rows->count; i++) {
        if (!relation || strcmp(relation->oid, db_cell(rows, i, 0)) != 0) {
            relation = arena_make(arena, Relation);
            *relation = (Relation){db_cell(rows, i, 0),
                                   db_cell(rows, i, 1),
                                   db_cell(rows, i, 2),
                                   .is_view = db_cell_true(rows, i, 3),
                                   .is_partitioned = db_cell_true(rows, i, 12),
                                   .capture = db_cell_true(rows, i, 10)  ? CAPTURE_PROXY
                                              : db_cell_true(rows, i, 9) ? CAPTURE_COMPARISON
                                                                         : CAPTURE_TRIGGERS,
                                   .has_unique_key = db_cell_true(rows, i, 11)};
            relation->definition = relation->is_view || db_cell_true(rows, i, 4) ? "" : NULL;
            list_add(arena, &inventory->glossary.relations, relation);
            if (strcmp(sql_format(arena, "%I.%I", relation->schema, relation->name), view) == 0)
                inventory->query = relation;
        }
        if (!db_cell(rows, i, 5))
            continue;
        Attribute *attribute = arena_make(arena, Attribute);
        *attribute = (Attribute){.name = db_cell(rows, i, 5),
                                 .number = db_cell(rows, i, 13),
                                 .type = db_cell(rows, i, 6),
                                 .collation = db_cell(rows, i, 14),
                                 .has_modifier = db_cell_true(rows, i, 8)};
        list_add(arena, &relation->columns, attribute);
        if (db_cell_true(rows, i, 7))
            list_add(arena, &relation->key, attribute);
    }
}

static void
read_fact(Arena *arena, const char *kind, const char *value, Inventory *inventory)
{
    const struct {
        const char *kind;
        const char **first;
        List *all;
        bool *any;
    } places[] = {
        {"obstacle", .first = &inventory->obstacle},
        {"privilege", .first = &inventory->privilege},
        {"path", .first = &inventory->path},
        {"disabled passes", .first = &inventory->disabled_passes},
        {"money", .first = &inventory->money_locale},
        {"aggregate", .all = &inventory->glossary.aggregates},
        {"set function", .all = &inventory->glossary.set_functions},
        {"routine", .all = &inventory->routines},
        {"type", .all = &inventory->types},
        {"collation", .all = &inventory->collations},
        {"date type", .all = &inventory->date_types},
        {"own parsing", .first = &inventory->own_parsing},
        {"row type", .any = &inventory->tells_row_types},
        {"text search", .any = &inventory->searches_text},
        {"date text", .any = &inventory->parses_dates},
        {"risk", .all = &inventory->risks},
        {"float sum", .any = &inventory->adds_floats},
        {"recursion", .any = &inventory->recurses},
        {"shielding view", .any = &inventory->has_shielding_view},
        {"foreign", .any = &inventory->reads_foreign},
        {"clock", .any = &inventory->uses_clock},
        {"inexact text", .any = &inventory->inexact_text},
    };
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        if (strcmp(places[i].kind, kind) != 0)
            continue;
        if (places[i].all)
            list_add(arena, places[i].all, value);
        else if (places[i].any)
            *places[i].any = true;
        else if (!*places[i].first)
            *places[i].first = value;
    }
}

bool
inventory_take(Db *db, const char *view, const char *entry, const char *capture, bool immediate,
               Inventory *inventory)
{
    const DbRows *relations = db_defer_query(
        db, sql_fill(db->arena, inventory_relations_sql, {"view", view}, {"capture", capture}));
    DbRows facts = {0};
    if (!db_query(db,
                  sql_format(db->arena,
                             "SELECT DISTINCT kind, value COLLATE \"C\""
                             " FROM freshet.facts(%L, %L, %L, %s) ORDER BY 1, 2",
                             view, entry, capture, immediate ? "true" : "false"),
                  &facts))
        return false;
    *inventory = (Inventory){0};
    read_relations(db->arena, relations, view, inventory);
    for (int i = 0; i < facts.count; i++)
        read_fact(db->arena, db_cell(&facts, i, 0), db_cell(&facts, i, 1), inventory);
    return (inventory->query && inventory->path && inventory->money_locale) ||
           error_set(db->error, SQLSTATE_NOT_IN_PREREQUISITE_STATE, "%s or %s was altered", view,
                     entry);
}

static const DbRows *
ask_text(Db *db, const Inventory *inventory, const char *relation, const char *scratch)
{
    return db_defer_query(db,
                          sql_format(db->arena, "SELECT * FROM freshet.canonical(%L, %L, %L, %L)",
                                     relation, scratch, inventory->path, inventory->money_locale));
}

static void
take_text(const DbRows *answer, const char **text, const char **problem)
{
    *problem = db_cell(answer, 0, 1);
    if (!*problem)
        *text = db_cell(answer, 0, 0);
}

bool
inventory_read_text(Db *db, const Inventory *inventory, const char *relation, const char *scratch,
                    const char **text, const char **problem)
{
    const DbRows *answer = ask_text(db, inventory, relation, scratch);
    if (!db_flush(db))
        return false;
    take_text(answer, text, problem);
    return true;
}

bool
inventory_read_texts(Db *db, Inventory *inventory, const char *scratch, const char **problem)
{
    List unread = {0};
    List answers = {0};
    for (int i = 0; i < inventory->glossary.relations.count; i++) {
        const Relation *relation = inventory->glossary.relations.items[i];
        if (relation->definition && !*relation->definition) {
            list_add(db->arena, &unread, relation);
            list_add(db->arena, &answers, ask_text(db, inventory, relation->oid, scratch));
        }
    }
    if (!db_flush(db))
        return false;
    for (int i = 0; i < unread.count && !*problem; i++)
        take_text(answers.items[i], &((Relation *)unread.items[i])->definition, problem);
    return true;
}
