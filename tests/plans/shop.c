/* A type's or a table's OID is its name here. */
#include "tests/plans/shop.h"

#include <string.h>

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

static const DataType TYPES[] = {
    {"bool", {"boolean", "boolean"}, "bool", "bool_ops", "bool", false, false, false},
    {"int4", {"integer", "integer"}, "int4", "integer_ops", "int4", false, false, false},
    {"int8", {"bigint", "bigint"}, "int8", "integer_ops", "int8", false, false, false},
    {"numeric", {"numeric", "numeric"}, "numeric", "numeric_ops", "numeric", false, false, true},
    {"float8", {"double precision", "float8"}, "float8", "float_ops", "float8", false, false, true},
    {"text", {"text", "text"}, "text", "text_ops", "text", true, false, false},
    {"jsonb", {"jsonb", "jsonb"}, "jsonb", "jsonb_ops", "jsonb", false, false, true},
};

static const struct {
    const char *name;
    double rows;
} TABLES[] = {{"sale", 1e6}, {"refund", 1e5}, {"item", 1e5}, {"shop", 50}, {"region", 5}};

enum {
    UNIQUE = 1,
    NOT_NULL = 2,
    INDEX = 4,
    KEY = UNIQUE | NOT_NULL | INDEX
};

static const struct {
    const char *table;
    const char *name;
    const char *type;
    double distinct;
    int constraints;
    const char *references; /* the id of this table */
} COLUMNS[] = {
    {"region", "id", "int4", 5, KEY, NULL},
    {"region", "name", "text", 5, 0, NULL},
    {"shop", "id", "int4", 50, KEY, NULL},
    {"shop", "region", "int4", 5, NOT_NULL, "region"},
    {"shop", "name", "text", 45, 0, NULL},
    {"shop", "code", "int4", 50, UNIQUE | INDEX, NULL},
    {"item", "id", "int4", 1e5, KEY, NULL},
    {"item", "brand", "int4", 1000, 0, NULL},
    {"item", "name", "text", 9e4, 0, NULL},
    {"item", "price", "numeric", 5000, 0, NULL},
    {"item", "details", "jsonb", 1e5, 0, NULL},
    {"sale", "id", "int4", 1e6, KEY, NULL},
    {"sale", "shop", "int4", 50, INDEX, "shop"},
    {"sale", "item", "int4", 1e5, NOT_NULL | INDEX, "item"},
    {"sale", "day", "int4", 100, 0, NULL},
    {"sale", "quantity", "int4", 20, 0, NULL},
    {"sale", "amount", "numeric", 5e4, 0, NULL},
    {"sale", "weight", "float8", 5e4, 0, NULL},
    {"refund", "sale", "int4", 9e4, INDEX, NULL},
    {"refund", "item", "int4", 5e4, 0, NULL},
    {"refund", "amount", "numeric", 2e4, 0, NULL},
};

static void
add_routine(Arena *arena, Glossary *glossary, Routine draft, const char *left, const char *right)
{
    Routine *routine = arena_make(arena, Routine);
    *routine = draft;
    routine->schema = "pg_catalog";
    routine->is_strict = routine->is_immutable = true;
    list_add(arena, &routine->parameters, left);
    list_add(arena, &routine->parameters, right);
    list_add(arena, &glossary->routines, routine);
}

/* Comparisons cannot fail, and arithmetic can. */
static void
add_operators(Arena *arena, Glossary *glossary, const DataType *left, const DataType *right)
{
    static const Routine comparisons[] = {{.name = "<", .comparison = COMPARE_LESS},
                                          {.name = "<=", .comparison = COMPARE_LESS_OR_EQUAL},
                                          {.name = "=", .comparison = COMPARE_EQUAL},
                                          {.name = ">=", .comparison = COMPARE_GREATER_OR_EQUAL},
                                          {.name = ">", .comparison = COMPARE_GREATER},
                                          {.name = "<>", .comparison = COMPARE_NOT_EQUAL}};
    static const char *const arithmetic[] = {"+", "*", "/"};
    for (int i = 0; i < COUNT(comparisons); i++) {
        Routine routine = comparisons[i];
        routine.result = "bool";
        routine.is_safe = true;
        routine.family = left->family;
        add_routine(arena, glossary, routine, left->oid, right->oid);
    }
    for (int i = 0; i < COUNT(arithmetic); i++)
        add_routine(arena, glossary, (Routine){.name = arithmetic[i], .result = left->oid},
                    left->oid, right->oid);
}

static Relation *
find_table(const Glossary *glossary, const char *name)
{
    int i = 0;
    while (strcmp(TABLES[i].name, name) != 0)
        i++;
    return list_at(&glossary->relations, i);
}

static Constraint *
constrain(Arena *arena, Relation *table, const Attribute *column, ConstraintKind kind,
          const char *words)
{
    Constraint *constraint = arena_make(arena, Constraint);
    *constraint =
        (Constraint){.kind = kind,
                     .id = arena_printf(arena, "%s.%s %s", table->name, column->name, words),
                     .columns = list_of(arena, column)};
    list_add(arena, &table->constraints, constraint);
    return constraint;
}

static void
add_column(Arena *arena, const Glossary *glossary, int index)
{
    Relation *table = find_table(glossary, COLUMNS[index].table);
    Attribute *column = arena_make(arena, Attribute);
    *column = (Attribute){.name = COLUMNS[index].name,
                          .number = arena_printf(arena, "%d", table->columns.count + 1),
                          .type = COLUMNS[index].type,
                          .distinct = COLUMNS[index].distinct};
    list_add(arena, &table->columns, column);
    if (COLUMNS[index].constraints & UNIQUE)
        constrain(arena, table, column, CONSTRAINT_UNIQUE, "unique");
    if (COLUMNS[index].constraints & NOT_NULL)
        constrain(arena, table, column, CONSTRAINT_NOT_NULL, "not null");
    if (COLUMNS[index].constraints & INDEX)
        constrain(arena, table, column, CONSTRAINT_INDEX, "index");
    if (COLUMNS[index].references) {
        Constraint *key = constrain(arena, table, column, CONSTRAINT_FOREIGN_KEY, "foreign key");
        key->referenced = find_table(glossary, COLUMNS[index].references);
        key->referenced_columns = list_of(arena, list_at(&key->referenced->columns, 0));
    }
}

Glossary
shop_glossary(Arena *arena)
{
    static const char *const aggregates[] = {"count", "sum", "avg", "min", "max", "array_agg"};
    Glossary glossary = {0};
    for (int i = 0; i < COUNT(aggregates); i++)
        list_add(arena, &glossary.aggregates, arena_printf(arena, "pg_catalog.%s", aggregates[i]));
    for (int i = 0; i < COUNT(TYPES); i++) {
        list_add(arena, &glossary.data_types, &TYPES[i]);
        for (int j = 0; j < COUNT(TYPES); j++)
            if (strcmp(TYPES[i].family, TYPES[j].family) == 0)
                add_operators(arena, &glossary, &TYPES[i], &TYPES[j]);
    }
    add_routine(arena, &glossary, (Routine){.name = "->>", .result = "text"}, "jsonb", "int4");
    add_routine(arena, &glossary, (Routine){.name = "->", .result = "jsonb"}, "jsonb", "int4");
    for (int i = 0; i < COUNT(TABLES); i++) {
        Relation *table = arena_make(arena, Relation);
        *table = (Relation){.oid = TABLES[i].name,
                            .schema = "public",
                            .name = TABLES[i].name,
                            .rows = TABLES[i].rows};
        list_add(arena, &glossary.relations, table);
    }
    for (int i = 0; i < COUNT(COLUMNS); i++)
        add_column(arena, &glossary, i);
    return glossary;
}
