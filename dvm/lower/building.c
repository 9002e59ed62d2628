/* Makes stages and their fields. */
#include "dvm/ir/facts.h"
#include "dvm/lower/lowering.h"

/* These may add up whatever rows they are given: the code generator knows when. An inner join
 * decides for each input. */
static bool
takes_any_rows(StageKind kind, int input)
{
    return kind == STAGE_LINEAR || kind == STAGE_UNION || kind == STAGE_AGGREGATE ||
           kind == STAGE_FIXPOINT || kind == STAGE_INNER_JOIN ||
           (kind == STAGE_DYNAMIC_FILTER && !input);
}

Stage *
build_stage(Lowering *lowering, StageKind kind, const char *label, const Rel *rel,
            const List *inputs)
{
    Arena *arena = lowering->arena;
    Stage *stage = arena_make(arena, Stage);
    stage->kind = kind;
    stage->number = list_add(arena, &lowering->plan->stages, stage) + 1;
    stage->label = label;
    stage->detail = "";
    stage->block = rel->origin.block;
    stage->varies = rel->properties.varies;
    for (int i = 0; i < inputs->count; i++) {
        Input *input = arena_make(arena, Input);
        *input = *(Input *)inputs->items[i];
        input->use = 0;
        for (int j = 0; j < i; j++)
            input->use += stage_input(stage, j)->stage == input->stage;
        list_add(arena, &stage->inputs, input);
        input->stage->consolidates |= !takes_any_rows(kind, i);
        if (input->stage->loop)
            stage->loop = input->stage->loop;
    }
    stage->input = inputs->count ? stage->inputs.items[0] : NULL;
    return stage;
}

Field *
build_field(Arena *arena, Stage *stage, const Expr *value)
{
    Field *field = arena_make(arena, Field);
    *field = (Field){stage, list_add(arena, &stage->fields, field) + 1, .value = value};
    return field;
}

/* The stage's field for a column of its input. */
Field *
build_copy(Arena *arena, Stage *stage, const Column *column)
{
    Field *field = stage_copy_of(stage, column);
    return field ? field : build_field(arena, stage, expr_column(arena, column));
}

void
build_keys(Arena *arena, Stage *stage, const List *columns)
{
    for (int i = 0; i < columns->count; i++)
        list_add(arena, &stage->keys, build_copy(arena, stage, columns->items[i]));
    List names = expr_of_columns(arena, columns);
    stage->detail = build_detail(arena, "by", &names, ", ");
}

/* Gives the stage a field for each column: one of `assignments`, or else a copy of its input's. */
Input *
build_outputs(Arena *arena, Stage *stage, const List *columns, const List *assignments)
{
    Input *output = arena_make(arena, Input);
    *output = (Input){.stage = stage, .columns = *columns};
    List assigned = assigned_columns(arena, assignments);
    for (int i = 0; i < columns->count; i++) {
        int index = list_index(&assigned, columns->items[i]);
        const Expr *value = index < 0 ? expr_column(arena, columns->items[i])
                                      : ((Assignment *)assignments->items[index])->value;
        list_add(arena, &output->fields,
                 value && value->column ? build_copy(arena, stage, value->column)
                                        : build_field(arena, stage, value));
    }
    return output;
}

static double
selectiveness(Arena *arena, const Rel *rel, const Expr *value)
{
    ColumnFacts facts = facts_of_value(arena, rel, value);
    return facts.access == ACCESS_COMPUTED ? 0 : facts.distinct;
}

/* Notes that the stage looks up rows of an input, which computes `rel`, by these values. */
void
build_lookup(Arena *arena, Stage *stage, const Rel *rel, int input, const List *values)
{
    Lookup *lookup = arena_make(arena, Lookup);
    *lookup = (Lookup){stage_input(stage, input), list_clone(arena, values),
                       stage->kind == STAGE_INNER_JOIN ||
                           (stage->kind == STAGE_JOIN && !stage->join.identical[0].count)};
    for (int i = 1; i < values->count; i++) {
        void **best = &lookup->values.items[0];
        if (selectiveness(arena, rel, values->items[i]) > selectiveness(arena, rel, *best)) {
            lookup->values.items[i] = *best;
            *best = values->items[i];
        }
    }
    if (values->count)
        list_add(arena, &stage->lookups, lookup);
}

/* For EXPLAIN: a word and a list, or nothing if the list is empty. */
const char *
build_detail(Arena *arena, const char *word, const List *exprs, const char *separator)
{
    List texts = {0};
    for (int i = 0; i < exprs->count; i++) {
        Expr bare = *(Expr *)exprs->items[i];
        bare.is_parenthesized &= bare.kind == EXPR_OR && exprs->count > 1;
        list_add(arena, &texts, expr_print(arena, &bare, NULL, NULL));
    }
    return texts.count ? arena_printf(arena, " %s %s", word, list_join(arena, &texts, separator))
                       : "";
}
