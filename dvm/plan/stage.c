/* Building stages, and finding the way from a stage down to a column. */
#include "dvm/plan/stage.h"

Stage *
stage_new(Arena *arena, StageKind kind, const char *label, int blame, Stage *input)
{
    Stage *stage = arena_make(arena, Stage);
    *stage = (Stage){.kind = kind, .label = label, .blame = blame, .input = input};
    if (input)
        stage_add_input(arena, stage, input);
    return stage;
}

void
stage_add_input(Arena *arena, Stage *stage, Stage *input)
{
    list_add(arena, &stage->inputs, input);
    stage->varies |= input->varies;
    stage->weight += input->weight && !stage_keeps_state(input) ? input->weight : 1;
    if (input->loop)
        stage->loop = input->loop;
}

Column *
stage_add_column(Arena *arena, Stage *stage, Fragment *value)
{
    Column *column = arena_make(arena, Column);
    *column = (Column){.stage = stage, .value = value, .origin = column};
    list_add(arena, &stage->columns, column);
    return column;
}

Fragment *
stage_use(Arena *arena, Stage *stage, Fragment *fragment)
{
    if (fragment)
        list_add(arena, &stage->uses, fragment);
    return fragment;
}

Column *
stage_carry(Arena *arena, Stage *stage, Column *column)
{
    for (int i = 0; i < stage->columns.count; i++)
        if (((Column *)stage->columns.items[i])->origin == column->origin)
            return stage->columns.items[i];
    Column *carrier = stage_add_column(arena, stage, fragment_format(arena, "%C", column->origin));
    carrier->origin = column->origin;
    return carrier;
}

/* How many of a stage's inputs show their columns to the stages above it. */
static int
open_inputs(const Stage *stage)
{
    switch (stage->kind) {
    case STAGE_JOIN:
        return stage->match < MATCH_SEMI ? 2 : 1;
    case STAGE_ALIAS:
    case STAGE_LINEAR:
    case STAGE_BAND:
    case STAGE_COPY:
    case STAGE_BY_KEY:
    case STAGE_RESERVE:
        /* An alias has no label. One that was a projection keeps it, and stays open. */
        return stage->input && stage->label;
    default:
        return 0;
    }
}

static bool
shows(const Stage *stage, const Column *column)
{
    for (int i = 0; i < open_inputs(stage); i++)
        if (shows(stage->inputs.items[i], column))
            return true;
    return column->origin->stage == stage;
}

Stage *
stage_input_with(const Stage *stage, const Column *column)
{
    for (int i = 0; i < stage->inputs.count; i++)
        if (shows(stage->inputs.items[i], column))
            return stage->inputs.items[i];
    return NULL;
}

Column *
stage_read(Arena *arena, const Stage *stage, Column *column)
{
    return stage_carry(arena, stage_input_with(stage, column), column);
}

List
stage_key_values(Arena *arena, const Stage *stage)
{
    List values = {0};
    for (int i = 0; i < stage->keys.count; i++)
        list_add(arena, &values, ((Column *)stage->keys.items[i])->value);
    return values;
}

bool
stage_keeps_state(const Stage *stage)
{
    return stage->kind >= STAGE_COPY;
}

Stage *
stage_real(Stage *stage)
{
    while (stage->kind == STAGE_ALIAS)
        stage = stage->input;
    return stage;
}

Column *
column_real(Arena *arena, Column *column)
{
    while (column->stage->kind == STAGE_ALIAS)
        column = stage_read(arena, column->stage, fragment_column(column->value));
    return column;
}
