#include "dvm/ir/keys.h"

#include "dvm/ir/join_graph.h"
#include "dvm/ir/predicate.h"

enum {
    MOST_KEYS = 8
};

static const Key NO_COLUMNS = {.is_proven = true, .covers_nulls = true};

static bool
implies(const Key *a, const Key *b)
{
    return list_has_all(&b->columns, &a->columns) && a->is_proven >= b->is_proven &&
           a->covers_nulls >= b->covers_nulls;
}

static void
add_key(Arena *arena, List *keys, Key key)
{
    for (int i = 0; i < keys->count; i++)
        if (implies(keys->items[i], &key))
            return;
    Key *copy = arena_make(arena, Key);
    *copy = key;
    if (keys->count < MOST_KEYS)
        list_add(arena, keys, copy);
}

static Key
combine(Arena *arena, const Key *a, const Key *b, bool with_columns)
{
    Key key = {list_clone(arena, &a->columns), a->is_proven && b->is_proven,
               a->covers_nulls && (b->covers_nulls || !with_columns),
               list_clone(arena, &a->proofs)};
    if (with_columns)
        list_merge(arena, &key.columns, &b->columns);
    list_merge(arena, &key.proofs, &b->proofs);
    return key;
}

static void
add_table_key(Arena *arena, const Rel *scan, const List *attributes, const Constraint *proof,
              List *keys)
{
    Key key = {.is_proven = proof != NULL};
    for (int i = 0; i < scan->columns.count; i++)
        if (list_has(attributes, ((Column *)scan->columns.items[i])->attribute))
            list_add(arena, &key.columns, scan->columns.items[i]);
    if (proof)
        list_add(arena, &key.proofs, proof);
    if (attributes->count && key.columns.count == attributes->count)
        add_key(arena, keys, key);
}

static List
scan_keys(Arena *arena, const Rel *scan)
{
    const Relation *relation = scan->scan.relation;
    List keys = {0};
    for (int i = 0; i < relation->constraints.count; i++) {
        const Constraint *constraint = relation->constraints.items[i];
        if (constraint->kind == CONSTRAINT_UNIQUE)
            add_table_key(arena, scan, &constraint->columns, constraint, &keys);
    }
    add_table_key(arena, scan, &relation->key, NULL, &keys);
    return keys;
}

/* Adds the input's keys under the names that plain assignments give their columns. */
static void
add_renamed(Arena *arena, const Rel *rel, List *keys)
{
    const List *given = &rel_input(rel, 0)->properties.keys;
    for (int i = 0; i < given->count; i++) {
        Key key = *(Key *)given->items[i];
        List columns = key.columns;
        key.columns = (List){0};
        for (int j = 0; j < columns.count; j++) {
            const Column *name = rel->kind == REL_ALIAS ? NULL : columns.items[j];
            for (int k = 0; k < rel->assignments.count; k++) {
                const Assignment *assignment = rel->assignments.items[k];
                if (expr_plain_column(assignment->value) == columns.items[j])
                    name = assignment->column;
            }
            if (name)
                list_add(arena, &key.columns, name);
        }
        if (key.columns.count == columns.count)
            add_key(arena, keys, key);
    }
}

static bool
is_fixed(const Rel *filter, const Column *column)
{
    for (int i = 0; i < filter->conditions.count; i++)
        for (int side = 0; side < 2; side++)
            if (predicate_key_column(filter->conditions.items[i], side) == column &&
                !predicate_side(filter->conditions.items[i], !side)->has_columns)
                return true;
    return false;
}

/* A column that equals a constant tells no rows apart. */
static List
filter_keys(Arena *arena, const Rel *filter)
{
    const List *given = &rel_input(filter, 0)->properties.keys;
    List keys = list_clone(arena, given);
    for (int i = 0; i < given->count; i++) {
        Key key = *(Key *)given->items[i];
        List columns = key.columns;
        key.columns = (List){0};
        for (int j = 0; j < columns.count; j++)
            if (!is_fixed(filter, columns.items[j]))
                list_add(arena, &key.columns, columns.items[j]);
        add_key(arena, &keys, key);
    }
    return keys;
}

/* Extends a key of one input: another input adds its own, unless its partner is unique. */
static bool
extend_over_join(const JoinGraph *graph, int first, Key *key)
{
    const Rel *join = graph->join;
    InputSet known = INPUT(first);
    for (int taken = 1; taken < join->inputs.count; taken++) {
        const Key *matched = NULL;
        int next = -1;
        for (int i = 0; i < join->inputs.count && !matched; i++) {
            matched = known & INPUT(i) ? NULL : join_matched_key(graph, known, i);
            if (matched || (next < 0 && !(known & INPUT(i))))
                next = i;
        }
        const List *own = &rel_input(join, next)->properties.keys;
        if (!matched && !own->count)
            return false;
        *key = combine(graph->arena, key, matched ? matched : own->items[0], !matched);
        known |= INPUT(next);
    }
    return true;
}

static List
join_keys(Arena *arena, const Rel *join)
{
    JoinGraph graph = join_graph(arena, join);
    List found = {0};
    int widest = 0;
    for (int i = 0; i < (rel_is_join(join, JOIN_INNER) ? join->inputs.count : 1); i++) {
        const List *own = &rel_input(join, i)->properties.keys;
        for (int j = 0; j < own->count; j++) {
            Key *key = arena_make(arena, Key);
            *key = *(Key *)own->items[j];
            if (extend_over_join(&graph, i, key))
                list_add(arena, &found, key);
            widest = key->columns.count > widest ? key->columns.count : widest;
        }
    }
    List keys = {0};
    for (int width = 0; width <= widest; width++)
        for (int i = 0; i < found.count; i++)
            if (((Key *)found.items[i])->columns.count == width)
                add_key(arena, &keys, *(Key *)found.items[i]);
    return keys;
}

/* A padded row of each side can agree in all columns, so this is only likely. */
static List
full_join_keys(Arena *arena, const Rel *join)
{
    const List *left = &rel_input(join, 0)->properties.keys;
    const List *right = &rel_input(join, 1)->properties.keys;
    List keys = {0};
    if (left->count && right->count) {
        Key key = combine(arena, left->items[0], right->items[0], true);
        key.is_proven = false;
        add_key(arena, &keys, key);
    }
    return keys;
}

static List
group_keys(Arena *arena, const Rel *rel)
{
    Key key = {rel->keys, true, true, {0}};
    for (int i = 0; rel->kind == REL_AGGREGATE && i < rel->aggregate.exact_keys.count; i++)
        key.is_proven &= ((Column *)rel->aggregate.exact_keys.items[i])->type.is_exact;
    List keys = {0};
    add_key(arena, &keys, key);
    return keys;
}

List
keys_derive(Arena *arena, const Rel *rel)
{
    if (rel->properties.is_one_row)
        return list_of(arena, &NO_COLUMNS);
    List keys = {0};
    if (rel->inputs.count && rel_passes_columns(rel, 0))
        keys = list_clone(arena, &rel_input(rel, 0)->properties.keys);
    switch (rel->kind) {
    case REL_SCAN:
        return scan_keys(arena, rel);
    case REL_FILTER:
        return filter_keys(arena, rel);
    case REL_ALIAS:
    case REL_PROJECT:
        add_renamed(arena, rel, &keys);
        return keys;
    case REL_JOIN:
        if (rel->join.kind == JOIN_FULL)
            return full_join_keys(arena, rel);
        return rel_passes_columns(rel, 1) ? join_keys(arena, rel) : keys;
    case REL_AGGREGATE:
        return group_keys(arena, rel);
    case REL_TOP_K:
        if (rel->ranking.limit == 1 && !rel->ranking.with_ties)
            add_key(arena, &keys, *(Key *)group_keys(arena, rel).items[0]);
        return keys;
    case REL_COMPARE:
    case REL_WINDOW:
    case REL_STORE:
        return keys;
    default:
        return (List){0};
    }
}

const Key *
keys_find(const Rel *rel, const List *columns)
{
    const Key *best = NULL;
    for (int i = 0; i < rel->properties.keys.count; i++) {
        const Key *key = rel->properties.keys.items[i];
        if (list_has_all(columns, &key->columns) &&
            (!best || key->is_proven > best->is_proven ||
             (key->is_proven == best->is_proven && key->columns.count < best->columns.count)))
            best = key;
    }
    return best;
}

bool
key_is_not_null(Arena *arena, const Rel *rel, const Key *key, List *proofs)
{
    for (int i = 0; i < key->columns.count; i++)
        if (!rel_facts(rel, key->columns.items[i])->is_not_null)
            return false;
    for (int i = 0; i < key->columns.count; i++)
        list_merge(arena, proofs, &rel_facts(rel, key->columns.items[i])->proofs);
    return true;
}

bool
keys_prove_distinct(Arena *arena, const Rel *rel, const List *columns, List *proofs)
{
    for (int i = 0; i < rel->properties.keys.count; i++) {
        const Key *key = rel->properties.keys.items[i];
        if (key->is_proven && list_has_all(columns, &key->columns) &&
            (key->covers_nulls || key_is_not_null(arena, rel, key, proofs))) {
            list_merge(arena, proofs, &key->proofs);
            return true;
        }
    }
    return false;
}
