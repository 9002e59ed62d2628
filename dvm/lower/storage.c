/*
 * Decides which inputs are stored: those whose rows no index could find where they lie, and small
 * ones whose source lacks the index or is nearly all filtered out. For a large one, the index is
 * only advised.
 */
#include <math.h>

#include "dvm/ir/facts.h"
#include "dvm/ir/join_graph.h"
#include "dvm/ir/predicate.h"
#include "dvm/ir/traversal.h"
#include "dvm/lower/lowering.h"

enum {
    MOST_SHARED_TABLES = 12, /* past this, shared rows are stored rather than joined at every use */
    LEAST_SCANNED = 5000,    /* a shorter scan costs less than keeping a copy */
    LEAST_WASTE = 10,        /* rows that a scan reads for each that it keeps */
    LEAST_DROPPED = 15,      /* and that lookups by index do */
    SCANNED_PER_ROW_AHEAD = 200,
    LEAST_AHEAD = 1000,
    MOST_AHEAD = 100000,
    ROW_HEADER_BYTES = 32,
    COMPUTED_BYTES = 16,
    INDEX_ENTRY_BYTES = 24
};

/* Of the sources' size, that all such small copies may take together. */
static const double LARGEST_SHARE = 0.2;

typedef struct Storage {
    Arena *arena;
    List shared;        /* the inputs of aliases */
    double spare_bytes; /* what copies that only stand in for an index may still take */
    bool inexact_text;
} Storage;

static const Rel *
store(Arena *arena, Origin origin, const char *label, const Rel *rel, List assignments)
{
    return rel_make(arena,
                    (Rel){.kind = REL_STORE,
                          .label = label,
                          .origin = origin,
                          .inputs = list_of(arena, rel_project(arena, origin, rel, assignments))});
}

static const Rel *
with_input(Arena *arena, Rel draft, int index, const Rel *input)
{
    List columns = draft.columns;
    draft.inputs = list_clone(arena, &draft.inputs);
    draft.inputs.items[index] = (void *)input;
    return rel_narrow(arena, rel_make(arena, draft), &columns);
}

/* Makes a value a column of the rows that are about to be stored. */
static const Expr *
stored_value(Arena *arena, List *assignments, const Expr *value)
{
    if (expr_plain_column(value))
        return value;
    for (int i = 0; i < assignments->count; i++)
        if (expr_equal(((Assignment *)assignments->items[i])->value, value))
            return expr_column(arena, ((Assignment *)assignments->items[i])->column);
    const Assignment *assignment = assignment_named(arena, value);
    list_add(arena, assignments, assignment);
    return expr_column(arena, assignment->column);
}

/* As written, unless the optimizer has chosen. */
const int *
storage_join_order(Arena *arena, const Rel *join, int changed)
{
    if (join->join.orders.count)
        return join->join.orders.items[changed];
    int *order = arena_alloc(arena, sizeof(int) * (size_t)join->inputs.count);
    order[0] = changed;
    for (int i = 1; i < join->inputs.count; i++)
        order[i] = i - (i <= changed);
    return order;
}

/* How a join's steps find the rows of one input. */
typedef struct Need {
    bool must_store; /* no index could serve one of them */
    bool wastes;     /* one would read much more than it uses */
    List values;     /* that it is looked up by, each of which an index must lead with */
} Need;

/* A union is entered only where all of its arms have an index. */
static void
note_step(const JoinGraph *graph, InputSet known, int input, const List *edges, Need *need)
{
    const Rel *rel = rel_input(graph->join, input);
    bool has_index = false;
    bool could_have = false;
    const Expr *value = NULL;
    for (int i = 0; i < edges->count; i++) {
        const Edge *edge = edges->items[i];
        int side = edge_lookup_side(edge, known, input);
        if (side < 0)
            continue;
        value = predicate_side(edge->condition, side);
        ColumnFacts facts = facts_of_value(graph->arena, rel, value);
        has_index |= facts.access == ACCESS_INDEX &&
                     (!facts.is_in_union || rel_is_join(graph->join, JOIN_INNER));
        could_have |= facts.access == ACCESS_SCAN && !facts.is_in_union;
    }
    if (value && expr_find(&need->values, value) < 0)
        list_add(graph->arena, &need->values, value);
    /* Nearly all lookups would fetch a row only to drop it. A small copy stays in the cache. */
    need->wastes |= (rel->kind == REL_FILTER ? input > 0 : rel->kind == REL_JOIN) &&
                    rel->properties.scanned >= LEAST_SCANNED &&
                    rel->properties.rows * LEAST_DROPPED <= rel->properties.scanned;
    if (has_index || rel->properties.is_one_row)
        return;
    need->must_store |= value && !could_have;
    need->wastes |= rel->properties.scanned >= LEAST_SCANNED &&
                    (value || rel->properties.rows * LEAST_WASTE <= rel->properties.scanned);
}

static Need *
find_needs(Arena *arena, const Rel *join)
{
    JoinGraph graph = join_graph(arena, join);
    Need *needs = arena_alloc(arena, sizeof(Need) * (size_t)join->inputs.count);
    for (int changed = 0; changed < join->inputs.count; changed++) {
        const int *order = storage_join_order(arena, join, changed);
        JoinWalk walk = {0};
        for (int i = 0; i < join->inputs.count && rel_input(join, changed)->properties.varies;
             i++) {
            InputSet known = walk.joined;
            List edges = join_walk(&graph, &walk, order[i]);
            if (i)
                note_step(&graph, known, order[i], &edges, &needs[order[i]]);
        }
    }
    return needs;
}

static double
row_bytes(const List *attributes)
{
    double bytes = ROW_HEADER_BYTES;
    for (int i = 0; i < attributes->count; i++)
        bytes += attributes->items[i] ? ((Attribute *)attributes->items[i])->width : COMPUTED_BYTES;
    return bytes;
}

static double
source_bytes(Arena *arena, List nodes)
{
    List sources = {0};
    double bytes = 0;
    for (int i = 0; i < nodes.count; i++) {
        const Rel *node = nodes.items[i];
        if (node->kind != REL_SCAN || list_has(&sources, node->scan.relation))
            continue;
        list_add(arena, &sources, node->scan.relation);
        bytes += node->scan.relation->rows * row_bytes(&node->scan.relation->columns);
    }
    return bytes;
}

/* A copy has an index of its own, beside one for each lookup. */
static bool
can_afford(Storage *storage, const Rel *rel, const Need *need)
{
    List attributes = {0};
    for (int i = 0; i < rel->columns.count; i++)
        list_add(storage->arena, &attributes, ((Column *)rel->columns.items[i])->attribute);
    double bytes = rel->properties.rows *
                   (row_bytes(&attributes) + INDEX_ENTRY_BYTES * (need->values.count + 1));
    if (bytes > storage->spare_bytes)
        return false;
    storage->spare_bytes -= bytes;
    return true;
}

static const Rel *
store_join_input(Arena *arena, const Rel *join, int input)
{
    JoinGraph graph = join_graph(arena, join);
    Rel draft = *join;
    List assignments = {0};
    draft.conditions = (List){0};
    for (int i = 0; i < graph.count; i++) {
        const Expr *condition = graph.edges[i].condition;
        int side = edge_lookup_side(&graph.edges[i], ~INPUT(input), input);
        if (side >= 0)
            condition = predicate_with_side(
                arena, condition, side,
                stored_value(arena, &assignments, predicate_side(condition, side)));
        list_add(arena, &draft.conditions, condition);
    }
    return with_input(
        arena, draft, input,
        store(arena, join->origin, "rows stored for lookups", rel_input(join, input), assignments));
}

static const Rel *
prepare_join(Storage *storage, const Rel *join)
{
    const Need *needs = find_needs(storage->arena, join);
    for (int i = 0; i < join->inputs.count; i++) {
        const Rel *input = rel_input(join, i);
        bool is_worthwhile = needs[i].wastes && !join->origin.is_plain && !rel_is_stored(input) &&
                             !input->properties.feedback;
        if (needs[i].must_store || (is_worthwhile && can_afford(storage, input, &needs[i])))
            join = store_join_input(storage->arena, join, i);
    }
    return join;
}

static const Rel *
prepare_keyed(Arena *arena, const Rel *rel, const List *keys)
{
    const Rel *input = rel_input(rel, 0);
    for (int i = 0; i < keys->count; i++)
        if (rel_facts(input, keys->items[i])->access != ACCESS_COMPUTED)
            return rel;
    if (!keys->count || input->properties.is_one_row)
        return rel;
    return with_input(arena, *rel, 0,
                      store(arena, rel->origin, "rows stored for lookups", input, (List){0}));
}

/*
 * A time that follows from the clock alone nearly always goes forward, so only the rows just ahead
 * of it need a copy. The operand is then a column, and has the copy's index.
 */
int
storage_rows_ahead(const Rel *comparison)
{
    const Rel *input = rel_input(comparison, 0);
    const Rel *value = rel_input(comparison, 1);
    const Expr *operand =
        predicate_side(((Assignment *)comparison->assignments.items[0])->value, 0);
    while (value->kind == REL_PROJECT || value->kind == REL_ALIAS)
        value = rel_input(value, 0);
    if (value->kind != REL_CLOCK || !operand->column ||
        !type_is(operand->type, "date timestamp timestamptz") || input->properties.is_one_row ||
        input->properties.feedback || comparison->origin.is_plain ||
        rel_facts(input, operand->column)->access == ACCESS_INDEX)
        return 0;
    return (int)fmin(fmax(input->properties.scanned / SCANNED_PER_ROW_AHEAD, LEAST_AHEAD),
                     MOST_AHEAD);
}

static const Rel *
prepare_comparison(Arena *arena, const Rel *rel)
{
    const Rel *input = rel_input(rel, 0);
    const Assignment *result = rel->assignments.items[0];
    const Expr *operand = predicate_side(result->value, 0);
    if (input->properties.is_one_row ||
        facts_of_value(arena, input, operand).access == ACCESS_INDEX)
        return rel;
    List assignments = {0};
    const Expr *test =
        predicate_with_side(arena, result->value, 0, stored_value(arena, &assignments, operand));
    Rel draft = *rel;
    draft.assignments = list_of(arena, assignment_new(arena, result->column, test));
    const Rel *computed =
        with_input(arena, draft, 0, rel_project(arena, rel->origin, input, assignments));
    return storage_rows_ahead(computed)
               ? computed
               : with_input(arena, draft, 0,
                            store(arena, rel->origin, "rows in order", input, assignments));
}

/* A call that sorts may often have to read its group. */
static bool
seldom_rereads(const Rel *aggregate)
{
    for (int i = 0; i < aggregate->assignments.count; i++) {
        const Expr *call = ((Assignment *)aggregate->assignments.items[i])->value;
        if (call->kind != EXPR_AGGREGATE || call->ordering)
            return false;
    }
    return true;
}

static const Rel *
prepare_inputs(Storage *storage, const Rel *rel)
{
    Arena *arena = storage->arena;
    switch (rel->kind) {
    case REL_JOIN:
        return prepare_join(storage, rel);
    case REL_COMPARE:
        return prepare_comparison(arena, rel);
    case REL_AGGREGATE:
        return seldom_rereads(rel) ? rel : prepare_keyed(arena, rel, &rel->keys);
    case REL_WINDOW:
    case REL_TOP_K:
        return prepare_keyed(arena, rel, &rel->keys);
    case REL_APPLY: {
        List parameters = expr_columns(arena, rel->apply.item);
        return rel->apply.dependencies.count ? prepare_keyed(arena, rel, &parameters) : rel;
    }
    default:
        return rel;
    }
}

/*
 * The server moves a lookup into each arm of a union, where the hash of a key would follow that
 * arm's collation and not the union's. It may likewise reduce a CASE or COALESCE to one arm.
 */
static bool
hashes_unevenly(const Storage *storage, const Rel *rel)
{
    for (int i = 0; storage->inexact_text && rel->kind == REL_UNION && i < rel->columns.count;
         i++) {
        Type type = ((Column *)rel->columns.items[i])->type;
        if (type.collation && !*type.collation && (!type.data || type.data->is_collatable))
            return true;
    }
    for (int i = 0; storage->inexact_text && rel->kind == REL_PROJECT && i < rel->assignments.count;
         i++) {
        const Expr *value = ((Assignment *)rel->assignments.items[i])->value;
        if (value->kind == EXPR_OPAQUE && (!value->type.data || value->type.collation))
            return true;
    }
    return false;
}

static const Rel *
prepare(void *context, const Rel *rel, const Rel *was)
{
    Storage *storage = context;
    rel = prepare_inputs(storage, rel);
    bool is_widely_shared =
        rel->properties.tables > MOST_SHARED_TABLES && list_has(&storage->shared, was);
    return is_widely_shared || hashes_unevenly(storage, rel)
               ? store(storage->arena, rel->origin, "stored rows", rel, (List){0})
               : rel;
}

/* The same query, with a Store over each input that needs one. */
const Rel *
storage_choose(Arena *arena, const Rel *query, bool inexact_text)
{
    List nodes = rel_nodes(arena, query);
    Storage storage = {.arena = arena,
                       .spare_bytes = source_bytes(arena, nodes) * LARGEST_SHARE,
                       .inexact_text = inexact_text};
    for (int i = 0; i < nodes.count; i++)
        if (((Rel *)nodes.items[i])->kind == REL_ALIAS)
            list_add_once(arena, &storage.shared, rel_input(nodes.items[i], 0));
    return rel_rewrite(arena, query, prepare, &storage);
}
