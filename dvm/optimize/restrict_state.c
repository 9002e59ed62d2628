/*
 * L JOIN f(R) ON l = k  =  L JOIN f(R JOIN D ON k = d) ON l = k, where f works within each k, and
 * every l is a value of the unique column d of D.
 *
 * D is a filtered table that L already joins. So f keeps state only for keys that L can ask for.
 */
#include "dvm/ir/join_graph.h"
#include "dvm/ir/keys.h"
#include "dvm/optimize/pass.h"

static const double LARGEST_SHARE = 0.3; /* of its table, that D may keep */

/* A column that is unique in a Filter of a Scan. */
typedef struct Domain {
    const Rel *filter;
    const Column *column;
    const Key *key;
} Domain;

static bool
is_domain(Arena *arena, const Rel *rel, const Column *column, Domain *domain)
{
    if (rel->kind != REL_FILTER || rel_input(rel, 0)->kind != REL_SCAN)
        return false;
    List columns = list_of(arena, column);
    *domain = (Domain){rel, column, keys_find(rel, &columns)};
    return domain->key && domain->key->is_proven &&
           rel->properties.rows <= LARGEST_SHARE * rel->properties.scanned;
}

/* Finds a domain that has all values of a column of `rel`. A join may borrow an equal column's. */
static bool
find_domain(Arena *arena, const Rel *rel, const Column *column, Domain *domain)
{
    for (; rel; rel = walk_origin(rel, &column)) {
        if (is_domain(arena, rel, column, domain))
            return true;
        if (!rel_is_join(rel, JOIN_INNER) && !rel_is_join(rel, JOIN_SEMI))
            continue;
        JoinGraph graph = join_graph(arena, rel);
        for (int i = 0; i < 2 * graph.count; i++) {
            const Column *other = graph.edges[i / 2].columns[!(i % 2)];
            const Column *own = graph.edges[i / 2].columns[i % 2];
            if (own && own == column && other && type_is_same(own->type, other->type) &&
                is_domain(arena, rel_input(rel, rel_input_with(rel, other)), other, domain))
                return true;
        }
    }
    return false;
}

/* The same rows with new columns. `column` is set to the new name of the domain's. */
static const Rel *
copy_domain(const Optimizer *optimizer, const Domain *domain, const Column **column)
{
    Arena *arena = optimizer->arena;
    const Rel *scan = rel_input(domain->filter, 0);
    List attributes = {0};
    for (int i = 0; i < scan->columns.count; i++)
        list_add(arena, &attributes, ((Column *)scan->columns.items[i])->attribute);
    const Relation *relation = scan->scan.relation;
    const Rel *copy = rel_scan(arena, optimizer->glossary, relation, scan->scan.only,
                               relation->name, &attributes);
    List renaming = rel_renaming(arena, &scan->columns, &copy->columns);
    *column = assignment_find(&renaming, domain->column)->column;
    return rel_filter(arena, domain->filter->origin, copy,
                      expr_substitute_all(arena, &domain->filter->conditions, &renaming));
}

/* Joins the domain below the stored relation that gives `key`. Returns NULL if there is none. */
static const Rel *
restrict_below(const Optimizer *optimizer, const Rel *rel, const Edge *edge, int side,
               const Domain *domain)
{
    Arena *arena = optimizer->arena;
    const Column *key = edge->columns[side];
    if (rel->kind == REL_FILTER || rel->kind == REL_PROJECT) {
        const Rel *input = restrict_below(optimizer, rel_input(rel, 0), edge, side, domain);
        return input ? rel_with_input(arena, rel, 0, input) : NULL;
    }
    Domain known;
    if (!list_has(&rel->keys, key) || find_domain(arena, rel, key, &known) ||
        rel_facts(rel, key)->distinct <= domain->filter->properties.rows ||
        rel_facts(rel_input(rel, 0), key)->access != ACCESS_INDEX ||
        rel_facts(rel_input(rel, 0), key)->is_in_union)
        return NULL;
    const Column *column = NULL;
    List inputs = list_of(arena, rel_input(rel, 0));
    list_add(arena, &inputs, copy_domain(optimizer, domain, &column));
    List renaming =
        list_of(arena, assignment_new(arena, edge->columns[!side], expr_column(arena, column)));
    List conditions = list_of(arena, expr_substitute(arena, edge->condition, &renaming));
    return rel_with_input(arena, rel, 0,
                          rel_join(arena, rel->origin, JOIN_INNER, inputs, conditions));
}

static const Rel *
step(Optimizer *optimizer, const Rel *join)
{
    Arena *arena = optimizer->arena;
    if (join->kind != REL_JOIN || join->join.kind == JOIN_FULL)
        return join;
    JoinGraph graph = join_graph(arena, join);
    for (int i = 0; i < 2 * graph.count; i++) {
        const Edge *edge = &graph.edges[i / 2];
        int side = i % 2;
        if (!edge->columns[0] || !edge->columns[1] || edge->sides[0] == edge->sides[1] ||
            !type_is_same(edge->columns[0]->type, edge->columns[1]->type))
            continue;
        int input = rel_input_with(join, edge->columns[side]);
        const Rel *other = rel_input(join, rel_input_with(join, edge->columns[!side]));
        Domain domain;
        if ((!input && join->join.kind != JOIN_INNER) ||
            !find_domain(arena, other, edge->columns[!side], &domain))
            continue;
        const Rel *restricted =
            restrict_below(optimizer, rel_input(join, input), edge, side, &domain);
        if (!restricted)
            continue;
        join = rel_with_input(arena, join, input, restricted);
        list_merge(arena, &optimizer->proofs, &domain.key->proofs);
    }
    return join;
}

const Rel *
restrict_state(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
