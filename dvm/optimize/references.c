#include "dvm/optimize/references.h"

/* The scan whose rows give a column, which is then set to the scan's own. */
static const Rel *
find_scan(const Rel *rel, const Column **column)
{
    /* Two uses of a shared relation would seem to be one scan. */
    while (rel && rel->kind != REL_SCAN)
        rel = rel->kind == REL_ALIAS ? NULL : walk_origin(rel, column);
    return rel;
}

static void
add_pair(const JoinGraph *graph, int from, int to, const Rel *scan, int position,
         Reference *reference)
{
    const Constraint *constraint = reference->constraint;
    for (int i = 0; i < graph->count && reference->columns.count == position; i++) {
        const Edge *edge = &graph->edges[i];
        int side = edge_lookup_side(edge, INPUT(from), to);
        if (side < 0 || !edge->columns[0] || !edge->columns[1])
            continue;
        const Column *column = edge->columns[!side];
        if (find_scan(rel_input(graph->join, from), &column) == scan &&
            column->attribute == constraint->columns.items[position] &&
            edge->columns[side]->attribute == list_at(&constraint->referenced_columns, position)) {
            list_add(graph->arena, &reference->columns, edge->columns[!side]);
            list_add(graph->arena, &reference->referenced, edge->columns[side]);
        }
    }
}

bool
references_find(const JoinGraph *graph, int from, int to, Reference *reference)
{
    const Rel *table = rel_input(graph->join, to);
    for (int i = 0; table->kind == REL_SCAN && !table->scan.only && i < graph->count; i++) {
        int side = edge_lookup_side(&graph->edges[i], INPUT(from), to);
        const Column *column = side < 0 ? NULL : graph->edges[i].columns[!side];
        const Rel *scan = column ? find_scan(rel_input(graph->join, from), &column) : NULL;
        for (int j = 0; scan && j < scan->scan.relation->constraints.count; j++) {
            const Constraint *constraint = scan->scan.relation->constraints.items[j];
            if (constraint->kind != CONSTRAINT_FOREIGN_KEY ||
                constraint->referenced != table->scan.relation)
                continue;
            *reference = (Reference){.constraint = constraint};
            for (int position = 0; position < constraint->columns.count; position++)
                add_pair(graph, from, to, scan, position, reference);
            if (reference->columns.count == constraint->columns.count)
                return true;
        }
    }
    return false;
}
