#include "dvm/ir/facts.h"

#include <math.h>
#include <string.h>

#include "dvm/ir/predicate.h"

static ColumnFacts
scan_facts(Arena *arena, const Rel *scan, const Column *column)
{
    const Relation *relation = scan->scan.relation;
    ColumnFacts facts = {.access = column->attribute->before ? ACCESS_COMPUTED : ACCESS_SCAN,
                         .distinct = column->attribute->distinct};
    for (int i = 0; i < relation->constraints.count; i++) {
        const Constraint *constraint = relation->constraints.items[i];
        if (constraint->columns.count != 1 || constraint->columns.items[0] != column->attribute)
            continue;
        if (constraint->kind == CONSTRAINT_NOT_NULL) {
            facts.is_not_null = true;
            facts.proofs = list_of(arena, constraint);
        } else if (constraint->kind == CONSTRAINT_INDEX) {
            facts.access = ACCESS_INDEX;
            facts.indexes = list_of(arena, constraint);
        } else if (constraint->kind == CONSTRAINT_UNIQUE) {
            facts.distinct = relation->rows;
        }
    }
    facts.fetched = fmax(1, relation->rows / facts.distinct);
    return facts;
}

ColumnFacts
facts_of_value(Arena *arena, const Rel *input, const Expr *value)
{
    if (expr_plain_column(value))
        return *rel_facts(input, expr_plain_column(value));
    List columns = expr_columns(arena, value);
    ColumnFacts facts = {.distinct = 1, .is_not_null = value->kind == EXPR_IS_NULL};
    for (int i = 0; i < columns.count; i++)
        facts.distinct = fmax(facts.distinct, rel_facts(input, columns.items[i])->distinct);
    if (value->kind == EXPR_CONST)
        facts.is_not_null = strncmp(value->texts.items[0], "NULL", strlen("NULL")) != 0;
    facts.fetched = fmax(1, input->properties.rows / facts.distinct);
    return facts;
}

/* An arm whose value is a constant is skipped or read whole, and needs no index. */
static ColumnFacts
union_facts(Arena *arena, const Rel *rel, const List *arms)
{
    ColumnFacts facts = {.is_not_null = true, .access = ACCESS_INDEX, .is_in_union = true};
    for (int i = 0; i < arms->count; i++) {
        const Expr *value = arms->items[i];
        ColumnFacts arm =
            value ? facts_of_value(arena, rel_input(rel, i), value) : (ColumnFacts){0};
        facts.is_not_null &= arm.is_not_null;
        facts.distinct =
            value && value->has_columns ? fmax(facts.distinct, arm.distinct) : facts.distinct + 1;
        facts.fetched += arm.fetched;
        list_merge(arena, &facts.proofs, &arm.proofs);
        list_merge(arena, &facts.indexes, &arm.indexes);
        if (value && value->has_columns && arm.access != ACCESS_INDEX &&
            facts.access != ACCESS_COMPUTED)
            facts.access = arm.access;
    }
    return facts;
}

static ColumnFacts
assigned_facts(Arena *arena, const Rel *rel, int index)
{
    const Expr *value = ((Assignment *)rel->assignments.items[index])->value;
    if (rel->kind == REL_UNION)
        return union_facts(arena, rel, rel->arms.items[index]);
    if (rel->kind == REL_ALIAS || rel->kind == REL_PROJECT)
        return facts_of_value(arena, rel_input(rel, 0), value);
    bool is_flag = rel->kind == REL_COMPARE || rel->kind == REL_JOIN;
    return (ColumnFacts){.is_not_null = value && value->kind == EXPR_AGGREGATE &&
                                        name_among(value->aggregate, "count"),
                         .access = rel->kind == REL_APPLY && rel->apply.dependencies.count
                                       ? ACCESS_INDEX
                                       : ACCESS_COMPUTED,
                         .distinct = is_flag ? 2 : rel->properties.rows,
                         .fetched = 1};
}

static bool
is_padded(const Rel *rel, int input)
{
    return rel_is_join(rel, JOIN_FULL) || (input && rel_is_join(rel, JOIN_LEFT));
}

/* What a condition that all rows satisfy says of a column. */
static void
apply_condition(const Expr *condition, ColumnFacts *facts)
{
    void *column = (void *)facts->column;
    if (predicate_rejects_nulls(condition, &(List){.items = &column, .count = 1})) {
        facts->is_not_null = true;
        facts->proofs = (List){0};
    }
    bool is_any = condition->kind == EXPR_ANY && condition->routine->comparison == COMPARE_EQUAL;
    if (!is_any && predicate_comparison(condition) != COMPARE_EQUAL)
        return;
    for (int side = 0; side < 2 - is_any; side++) {
        const Expr *other = predicate_side(condition, !side);
        if (expr_plain_column(predicate_side(condition, side)) == facts->column &&
            !other->has_columns)
            facts->distinct = fmin(facts->distinct, is_any ? other->size : 1);
    }
}

static ColumnFacts
passed_facts(const Rel *rel, const Column *column)
{
    int input = rel_input_with(rel, column);
    ColumnFacts facts =
        input < 0 ? (ColumnFacts){.distinct = 1} : *rel_facts(rel_input(rel, input), column);
    facts.column = column;
    facts.is_not_null &= !is_padded(rel, input);
    if (rel->kind == REL_FILTER || rel_is_join(rel, JOIN_INNER) || rel_is_join(rel, JOIN_SEMI))
        for (int i = 0; i < rel->conditions.count; i++)
            apply_condition(rel->conditions.items[i], &facts);
    return facts;
}

List
facts_derive(Arena *arena, const Rel *rel)
{
    List assigned = assigned_columns(arena, &rel->assignments);
    List all = {0};
    for (int i = 0; i < rel->columns.count; i++) {
        const Column *column = rel->columns.items[i];
        int index = list_index(&assigned, column);
        ColumnFacts *facts = arena_make(arena, ColumnFacts);
        *facts = rel->kind == REL_SCAN ? scan_facts(arena, rel, column)
                 : index >= 0          ? assigned_facts(arena, rel, index)
                                       : passed_facts(rel, column);
        facts->column = column;
        /* A state table is given an index on any column, but holds no aggregate's result. */
        if (rel_is_stored(rel) && (rel->kind != REL_AGGREGATE || index < 0)) {
            facts->access = ACCESS_INDEX;
            facts->indexes = (List){0};
            facts->is_in_union = false;
            facts->fetched = fmax(1, rel->properties.rows / facts->distinct);
        }
        list_add(arena, &all, facts);
    }
    return all;
}
