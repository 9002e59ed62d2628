/* Prints a query with SEARCH and CYCLE spelled out, as the server's rewriter would have them. */
#include "dvm/sql/unfold.h"

#include "base/sql.h"

typedef struct Unfolder {
    Arena *arena;
    const char *schema;
    const char *prefix;
    List *types;
} Unfolder;

/* The columns that the clauses add, each with a comma before it. */
typedef struct Additions {
    const Cte *cte;
    const char *columns; /* the recursion's own */
    const char *seeds;   /* in terms of b, a starting row */
    const char *steps;   /* in terms of b, a new row followed by the added columns of its parent */
    const char *condition;
} Additions;

static const char *print(Unfolder *unfolder, Span span);

static const char *
each_name(Arena *arena, const List *names, int count, const char *format)
{
    List items = {0};
    for (int i = 0; i < count; i++)
        list_add(arena, &items, sql_format(arena, format, names->items[i]));
    return list_join(arena, &items, ", ");
}

/* Declares the type of a row of the listed columns, and returns its name. */
static const char *
add_type(Unfolder *unfolder, const Additions *additions, Span list, bool with_depth,
         const char **values)
{
    Arena *arena = unfolder->arena;
    List fields = {0};
    List names = span_split(arena, list, ",");
    if (with_depth)
        list_add(arena, &fields, "0::bigint AS \"*DEPTH*\"");
    for (int i = 0; i < names.count; i++) {
        names.items[i] = (void *)span_name(arena, span_at(&names, i), 0);
        list_add(arena, &fields,
                 sql_format(arena, with_depth ? "b.%I" : "b.%I AS f%d", names.items[i], i + 1));
    }
    *values = each_name(arena, &names, names.count, "b.%I");
    RowType *type = arena_make(arena, RowType);
    *type = (RowType){
        sql_format(arena, "%I.%I", unfolder->schema,
                   arena_printf(arena, "%s%d", unfolder->prefix, unfolder->types->count + 1)),
        list_join(arena, &fields, ", "), additions->cte->query->arms.items[0], additions->columns};
    list_add(arena, unfolder->types, type);
    return type->name;
}

/* SEARCH {BREADTH | DEPTH} FIRST BY columns SET name */
static void
add_search(Unfolder *unfolder, Additions *additions, Span clause)
{
    Arena *arena = unfolder->arena;
    bool breadth = span_is(clause, 1, "BREADTH");
    const char *values = NULL;
    const char *type =
        add_type(unfolder, additions, span_slice(clause, 4, clause.count - 2), breadth, &values);
    const char *parent = sql_format(arena, "b.%I", span_name(arena, clause, clause.count - 1));
    additions->seeds =
        sql_format(arena, breadth ? ", ROW(0, %s)::%s" : ", ARRAY[ROW(%s)::%s]", values, type);
    additions->steps =
        sql_format(arena, breadth ? ", ROW((%s).\"*DEPTH*\" + 1, %s)::%s" : ", %s || ROW(%s)::%s",
                   parent, values, type);
}

/* CYCLE columns SET mark [TO value DEFAULT value] USING path */
static void
add_cycle(Unfolder *unfolder, Additions *additions, Span clause)
{
    Arena *arena = unfolder->arena;
    int set = span_find(clause, "SET");
    int otherwise = span_find(clause, "DEFAULT");
    bool marks = otherwise < clause.count;
    const char *values = NULL;
    const char *type = add_type(unfolder, additions, span_slice(clause, 1, set), false, &values);
    const SqlPart parts[] = {
        {"seeds", additions->seeds},
        {"steps", additions->steps},
        {"row", sql_format(arena, "ROW(%s)::%s", values, type)},
        {"yes", marks ? print(unfolder, span_slice(clause, set + 3, otherwise)) : "true"},
        {"no",
         marks ? print(unfolder, span_slice(clause, otherwise + 1, clause.count - 2)) : "false"},
        {"mark", span_name(arena, clause, set + 1)},
        {"path", span_name(arena, clause, clause.count - 1)},
        {NULL, NULL}};
    additions->seeds = sql_fill_parts(arena, "${seeds}, ${no}, ARRAY[${row}]", parts);
    additions->steps =
        sql_fill_parts(arena,
                       "${steps}, CASE WHEN ${row} = ANY (b.${path:I}) THEN ${yes} ELSE ${no} END,"
                       " b.${path:I} || ${row}",
                       parts);
    additions->condition = sql_fill_parts(arena, "b.${mark:I} <> ${yes}", parts);
}

/* The step's reference to the recursion, if the step is simple enough to take more columns. */
static const Range *
find_parent(const Cte *cte)
{
    const Query *step = cte->query->arms.count == 2 ? cte->query->arms.items[1] : NULL;
    if (!step || cte->query->outer.count || cte->query->ctes.count || step->calls.count ||
        step->sets.count || step->distinct || step->distinct_on.count)
        return NULL;
    for (int i = 0; i < step->ranges.count; i++)
        if (((Range *)step->ranges.items[i])->cte == cte)
            return step->ranges.items[i];
    return NULL;
}

static const char *
print_cte(Unfolder *unfolder, const Cte *cte, const Range *parent)
{
    Arena *arena = unfolder->arena;
    int own = cte->names.count - cte->added.count;
    Additions additions = {cte, each_name(arena, &cte->names, own, "%I"), "", "", "true"};
    int search = span_find(cte->text, "SEARCH");
    int cycle = span_find(cte->text, "CYCLE");
    if (search < cycle)
        add_search(unfolder, &additions, span_slice(cte->text, search, cycle));
    if (cycle < cte->text.count)
        add_cycle(unfolder, &additions, span_from(cte->text, cycle));

    List inherited = {0};
    for (int i = own; i < parent->names.count; i++)
        list_add(arena, &inherited,
                 sql_format(arena, "%I.%I", parent->alias, parent->names.items[i]));
    Span step = parent->owner->text;
    int from = span_find(step, "FROM");
    return sql_fill(
        arena,
        "${name:I} (${all}) AS (SELECT b.*${seeds} FROM (${start}) b (${columns})"
        " UNION ${bag} SELECT ${own}${steps}"
        " FROM (${select}, ${inherited} ${from}) b (${all}) WHERE ${condition})",
        {"name", cte->name}, {"all", each_name(arena, &cte->names, cte->names.count, "%I")},
        {"seeds", additions.seeds},
        {"start", print(unfolder, ((Query *)cte->query->arms.items[0])->text)},
        {"columns", additions.columns}, {"bag", cte->query->all ? "ALL" : ""},
        {"own", each_name(arena, &cte->names, own, "b.%I")}, {"steps", additions.steps},
        {"select", print(unfolder, span_slice(step, 0, from))},
        {"inherited", list_join(arena, &inherited, ", ")},
        {"from", print(unfolder, span_from(step, from))}, {"condition", additions.condition});
}

static const char *
print(Unfolder *unfolder, Span span)
{
    Arena *arena = unfolder->arena;
    List texts = {0};
    for (int i = 0; i < span.count; i++) {
        const Node *node = span.nodes[i];
        const Cte *cte = node->hole && node->hole->kind == HOLE_SEARCH ? node->hole->cte : NULL;
        const Range *parent = cte ? find_parent(cte) : NULL;
        list_add(arena, &texts, node->spaced ? " " : "");
        if (parent) {
            list_add(arena, &texts, print_cte(unfolder, cte, parent));
            i += cte->text.count - 1;
            continue;
        }
        list_add(arena, &texts, arena_strndup(arena, node->token.start, node->token.length));
        list_add(arena, &texts, print(unfolder, node->inside));
        list_add(arena, &texts, span_is(span, i, "(") ? ")" : span_is(span, i, "[") ? "]" : "");
    }
    return list_join(arena, &texts, "");
}

const char *
unfold_query(Arena *arena, const Query *query, const char *schema, const char *prefix, List *types)
{
    return print(&(Unfolder){arena, schema, prefix, types}, query->text);
}
