#include "dvm/ir/printer.h"

#include <string.h>

typedef struct Printer {
    Arena *arena;
    List columns;
    List names; /* one for each of those */
    int numbered;
    List shared;
    List pieces;
} Printer;

/* A column keeps its name if that is a plain one which no other has. */
static const char *
name_column(const void *context, const Column *column)
{
    Printer *printer = (Printer *)context;
    int index = list_add_once(printer->arena, &printer->columns, column);
    if (index < printer->names.count)
        return printer->names.items[index];
    const char *name = column->name;
    bool is_plain = !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_.")] && *name >= 'a' &&
                    !name_among(name, "true false");
    while (!is_plain || list_find(&printer->names, name) >= 0) {
        name = arena_printf(printer->arena, "c%d", ++printer->numbered);
        is_plain = true;
    }
    list_add(printer->arena, &printer->names, name);
    return name;
}

static const char *
text_of(Printer *printer, const Expr *expr)
{
    return expr ? expr_print(printer->arena, expr, name_column, printer) : "NULL";
}

static void
add(Printer *printer, const char *text)
{
    list_add(printer->arena, &printer->pieces, text);
}

static void
add_clause(Printer *printer, const char *name, const List *texts)
{
    if (texts->count)
        add(printer,
            arena_printf(printer->arena, " %s[%s]", name, list_join(printer->arena, texts, ", ")));
}

static List
texts_of(Printer *printer, const List *exprs)
{
    List texts = {0};
    for (int i = 0; i < exprs->count; i++)
        list_add(printer->arena, &texts, text_of(printer, exprs->items[i]));
    return texts;
}

static void
add_exprs(Printer *printer, const char *name, List exprs)
{
    List texts = texts_of(printer, &exprs);
    add_clause(printer, name, &texts);
}

static void
add_columns(Printer *printer, const char *name, const List *columns)
{
    add_exprs(printer, name, expr_of_columns(printer->arena, columns));
}

static void
add_assignments(Printer *printer, const Rel *rel)
{
    Arena *arena = printer->arena;
    List texts = {0};
    for (int i = 0; i < rel->assignments.count; i++) {
        const Assignment *assignment = rel->assignments.items[i];
        const char *value = assignment->value ? text_of(printer, assignment->value) : NULL;
        if (rel->kind == REL_UNION) {
            List arms = texts_of(printer, rel->arms.items[i]);
            value = arena_printf(arena, "[%s]", list_join(arena, &arms, ", "));
        }
        const char *name = name_column(printer, assignment->column);
        list_add(arena, &texts,
                 value && strcmp(value, name) ? arena_printf(arena, "%s AS %s", value, name)
                                              : name);
    }
    add_clause(printer, "set", &texts);
}

/* A column's attribute is given unless its name ends with that. */
static void
add_scan(Printer *printer, const Rel *rel)
{
    Arena *arena = printer->arena;
    List texts = {0};
    for (int i = 0; i < rel->columns.count; i++) {
        const Column *column = rel->columns.items[i];
        const char *name = name_column(printer, column);
        const char *dot = strrchr(name, '.');
        const Attribute *from = column->attribute;
        const char *value =
            from->before ? arena_printf(arena, "%s%s%s", from->before, from->name, from->after)
                         : from->name;
        list_add(arena, &texts,
                 dot && strcmp(dot + 1, value) == 0 ? name
                                                    : arena_printf(arena, "%s AS %s", value, name));
    }
    add(printer,
        arena_printf(arena, " %s%s", rel->scan.only ? "ONLY " : "", rel->scan.relation->name));
    add_clause(printer, "columns", &texts);
}

static void
add_join(Printer *printer, const Rel *rel)
{
    Arena *arena = printer->arena;
    List orders = {0};
    for (int i = 0; i < rel->join.orders.count; i++) {
        List numbers = {0};
        for (int j = 0; j < rel->inputs.count; j++)
            list_add(arena, &numbers,
                     arena_printf(arena, "%d", ((const int *)rel->join.orders.items[i])[j]));
        list_add(arena, &orders, list_join(arena, &numbers, " "));
    }
    add_clause(printer, "orders", &orders);
    for (int i = 0; i < rel->join.referenced.count; i++)
        if (rel->join.referenced.items[i])
            add_columns(printer, "referenced", rel->join.referenced.items[i]);
}

static void
add_ranking(Printer *printer, const Ranking *ranking)
{
    Arena *arena = printer->arena;
    if (ranking->order.count)
        add_exprs(printer, "order", list_of(arena, sort_keys_text(arena, &ranking->order)));
    if (ranking->offset)
        add(printer, arena_printf(arena, " offset[%d]", ranking->offset));
    if (ranking->limit >= 0)
        add(printer, arena_printf(arena, " limit[%d]", ranking->limit));
    if (ranking->with_ties)
        add(printer, " ties");
}

static void
add_head(Printer *printer, const Rel *rel)
{
    static const char *const kinds[] = {
        [REL_SCAN] = "Scan",         [REL_CLOCK] = "Clock",
        [REL_ALIAS] = "Alias",       [REL_FILTER] = "Filter",
        [REL_PROJECT] = "Project",   [REL_PROJECT_SET] = "ProjectSet",
        [REL_REPEAT] = "Repeat",     [REL_JOIN] = "Join",
        [REL_COMPARE] = "Compare",   [REL_AGGREGATE] = "Aggregate",
        [REL_WINDOW] = "Window",     [REL_TOP_K] = "TopK",
        [REL_UNION] = "Union",       [REL_APPLY] = "Apply",
        [REL_OPAQUE] = "Opaque",     [REL_FIXPOINT] = "Fixpoint",
        [REL_FEEDBACK] = "Feedback", [REL_STORE] = "Store"};
    static const char *const joins[] = {
        [JOIN_INNER] = " inner", [JOIN_LEFT] = " left", [JOIN_FULL] = " full",
        [JOIN_SEMI] = " semi",   [JOIN_ANTI] = " anti", [JOIN_MARK] = " mark"};
    Arena *arena = printer->arena;
    add(printer, kinds[rel->kind]);
    if (rel->kind == REL_JOIN)
        add(printer, joins[rel->join.kind]);
    if (rel->kind == REL_ALIAS)
        add(printer, arena_printf(arena, " @%d",
                                  list_add_once(arena, &printer->shared, rel_input(rel, 0)) + 1));
    if (rel->kind == REL_SCAN)
        add_scan(printer, rel);
}

static void
add_node(Printer *printer, const Rel *rel, int depth)
{
    Arena *arena = printer->arena;
    add(printer, arena_printf(arena, "\n%*s", 2 * depth, ""));
    add_head(printer, rel);
    add_columns(printer, "keys", &rel->keys);
    add_exprs(printer, "where", rel->conditions);
    add_assignments(printer, rel);
    if (rel->kind == REL_JOIN)
        add_join(printer, rel);
    else if (rel->kind == REL_AGGREGATE)
        add_columns(printer, "exact", &rel->aggregate.exact_keys);
    else if (rel->kind == REL_WINDOW || rel->kind == REL_TOP_K)
        add_ranking(printer, &rel->ranking);
    else if (rel->kind == REL_REPEAT)
        add_exprs(printer, "copies", list_of(arena, rel->copies));
    else if (rel->kind == REL_APPLY || rel->kind == REL_OPAQUE)
        add_exprs(printer, "item", list_of(arena, rel->apply.item));
    for (int i = 0; rel->kind != REL_ALIAS && i < rel->inputs.count; i++)
        add_node(printer, rel_input(rel, i), depth + 1);
}

const char *
printer_print(Arena *arena, const Result *result)
{
    Printer printer = {.arena = arena};
    add(&printer, "Result");
    add_columns(&printer, "columns", &result->columns);
    add_node(&printer, result->rel, 1);
    for (int i = 0; i < printer.shared.count; i++) {
        add(&printer, arena_printf(arena, "\n@%d", i + 1));
        add_node(&printer, printer.shared.items[i], 1);
    }
    return list_join(arena, &printer.pieces, "");
}
