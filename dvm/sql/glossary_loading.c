/* Reads the results of the functions in schema_glossary.sql and schema_constraints.sql. */
#include "dvm/sql/glossary_loading.h"

#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "base/text.h"

/* What is assumed of a table with no statistics. It may be new, and about to grow. */
enum {
    USUAL_ROWS = 1000,
    USUAL_DISTINCT = 200,
    USUAL_WIDTH = 16
};

static const char EXACT_TYPES[] = "bool int2 int4 int8 oid date time uuid timestamp timestamptz "
                                  "bytea char anyenum text varchar name";

static const char *
oid_array(Arena *arena, const Glossary *glossary, const List *more)
{
    List items = {0};
    for (int i = 0; i < glossary->relations.count; i++)
        list_add(arena, &items,
                 sql_format(arena, "%L", ((Relation *)glossary->relations.items[i])->oid));
    for (int i = 0; i < more->count; i++)
        list_add(arena, &items, sql_format(arena, "%L", more->items[i]));
    return sql_format(arena, "ARRAY[%s]::pg_catalog.regclass[]", list_join(arena, &items, ", "));
}

static List
split_words(Arena *arena, const char *text)
{
    List words = {0};
    while (text && *text) {
        size_t length = strcspn(text, " ");
        list_add(arena, &words, arena_strndup(arena, text, length));
        text += length + (text[length] == ' ');
    }
    return words;
}

static Relation *
find_relation(const Glossary *glossary, const char *oid)
{
    for (int i = 0; oid && i < glossary->relations.count; i++)
        if (strcmp(((Relation *)glossary->relations.items[i])->oid, oid) == 0)
            return glossary->relations.items[i];
    return NULL;
}

static List
find_attributes(Arena *arena, const Relation *relation, const char *numbers)
{
    List words = split_words(arena, numbers);
    List attributes = {0};
    for (int i = 0; i < words.count; i++)
        for (int j = 0; j < relation->columns.count; j++)
            if (strcmp(((Attribute *)relation->columns.items[j])->number, words.items[i]) == 0)
                list_add(arena, &attributes, relation->columns.items[j]);
    return attributes;
}

static void
read_constraints(Arena *arena, const Glossary *glossary, const DbRows *rows)
{
    static const struct {
        const char *name;
        ConstraintKind kind;
    } kinds[] = {{"unique", CONSTRAINT_UNIQUE},
                 {"not null", CONSTRAINT_NOT_NULL},
                 {"foreign key", CONSTRAINT_FOREIGN_KEY},
                 {"index", CONSTRAINT_INDEX}};
    for (int i = 0; i < rows->count; i++) {
        Relation *relation = find_relation(glossary, db_cell(rows, i, 0));
        Constraint *constraint = arena_make(arena, Constraint);
        constraint->id = db_cell(rows, i, 1);
        constraint->columns = find_attributes(arena, relation, db_cell(rows, i, 3));
        constraint->referenced = find_relation(glossary, db_cell(rows, i, 4));
        if (constraint->referenced)
            constraint->referenced_columns =
                find_attributes(arena, constraint->referenced, db_cell(rows, i, 5));
        for (size_t j = 0; j < sizeof kinds / sizeof *kinds; j++) {
            if (strcmp(kinds[j].name, db_cell(rows, i, 2)) == 0) {
                constraint->kind = kinds[j].kind;
                list_add(arena, &relation->constraints, constraint);
            }
        }
    }
}

static void
assume_size(Relation *relation, double rows)
{
    relation->rows = rows > USUAL_ROWS ? rows : USUAL_ROWS;
    for (int i = 0; i < relation->columns.count; i++) {
        Attribute *attribute = relation->columns.items[i];
        attribute->distinct = USUAL_DISTINCT;
        attribute->width = USUAL_WIDTH;
    }
}

static void
read_estimates(Arena *arena, const Glossary *glossary, const DbRows *rows)
{
    double size = 0;
    for (int i = 0; i < rows->count; i++) {
        Relation *relation = find_relation(glossary, db_cell(rows, i, 0));
        List columns = find_attributes(arena, relation, db_cell(rows, i, 1));
        double estimate = strtod(db_cell(rows, i, 2), NULL);
        if (!db_cell(rows, i, 1)) {
            size = estimate;
            assume_size(relation, size);
        } else if (columns.count) {
            relation->rows = size;
            ((Attribute *)columns.items[0])->distinct = estimate > 1 ? estimate : 1;
            ((Attribute *)columns.items[0])->width = db_cell_int(rows, i, 3);
        }
    }
}

static DataType *
read_type(Arena *arena, const DbRows *rows, int row, bool inexact_text)
{
    DataType *type = arena_make(arena, DataType);
    *type = (DataType){.oid = db_cell(rows, row, 0),
                       .names = {db_cell(rows, row, 1), db_cell(rows, row, 2)},
                       .base = db_cell(rows, row, 3),
                       .family = db_cell(rows, row, 4),
                       .operand = db_cell(rows, row, 5),
                       .is_collatable = db_cell_true(rows, row, 6),
                       .is_row = db_cell_true(rows, row, 7)};
    type->equal_may_differ = text_find(EXACT_TYPES, type->base, strlen(type->base)) < 0;
    /* Equality then depends on the collation, so no one operator can be said to be the type's. */
    if (inexact_text && type->is_collatable) {
        type->equal_may_differ = true;
        type->family = NULL;
    }
    return type;
}

static Routine *
read_routine(Arena *arena, const DbRows *rows, int row)
{
    static const Comparison strategies[] = {COMPARE_NONE,
                                            COMPARE_LESS,
                                            COMPARE_LESS_OR_EQUAL,
                                            COMPARE_EQUAL,
                                            COMPARE_GREATER_OR_EQUAL,
                                            COMPARE_GREATER,
                                            COMPARE_NOT_EQUAL};
    Routine *routine = arena_make(arena, Routine);
    *routine =
        (Routine){.schema = db_cell(rows, row, 0),
                  .name = db_cell(rows, row, 1),
                  .takes_any_count = db_cell_true(rows, row, 2),
                  .parameters = split_words(arena, db_cell(rows, row, 3)),
                  .result = db_cell(rows, row, 4),
                  .is_strict = db_cell_true(rows, row, 5),
                  .is_immutable = db_cell_true(rows, row, 6),
                  .is_safe = db_cell_true(rows, row, 7),
                  .comparison = strategies[db_cell(rows, row, 8) ? db_cell_int(rows, row, 8) : 0],
                  .family = db_cell(rows, row, 9),
                  .takes_pattern = db_cell_true(rows, row, 10)};
    return routine;
}

bool
glossary_load(Db *db, Glossary *glossary, const char *stream_table, const List *more_views,
              bool inexact_text)
{
    Arena *arena = db->arena;
    const char *own = oid_array(arena, glossary, &(List){0});
    const char *all = oid_array(arena, glossary, more_views);
    const DbRows *constraints = db_defer_query(
        db, sql_format(arena,
                       "SELECT r::oid, id, kind, array_to_string(columns, ' '), referenced,"
                       " array_to_string(referenced_columns, ' ')"
                       " FROM unnest(%s) r, freshet.usable_constraints(%L::regclass, r)"
                       " ORDER BY 1, cardinality(columns), columns, kind, id",
                       own, stream_table));
    const DbRows *estimates = db_defer_query(
        db,
        sql_format(arena,
                   "SELECT relation, number, estimate::bigint, width FROM freshet.estimates(%s)",
                   own));
    const DbRows *types =
        db_defer_query(db, sql_format(arena, "SELECT * FROM freshet.named_types(%s)", all));
    const DbRows *routines =
        db_defer_query(db, sql_format(arena, "SELECT * FROM freshet.named_routines(%s)", all));
    if (!db_flush(db))
        return false;
    read_constraints(arena, glossary, constraints);
    read_estimates(arena, glossary, estimates);
    glossary->data_types = glossary->routines = (List){0};
    for (int i = 0; i < types->count; i++)
        list_add(arena, &glossary->data_types, read_type(arena, types, i, inexact_text));
    for (int i = 0; i < routines->count; i++)
        list_add(arena, &glossary->routines, read_routine(arena, routines, i));
    return true;
}
