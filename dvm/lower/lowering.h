/* What the parts of lowering share. Each part calls only those that are listed before it. */
#ifndef DVM_LOWER_LOWERING_H
#define DVM_LOWER_LOWERING_H

#include "dvm/lower/lower.h"

typedef struct Lowering {
    Arena *arena;
    Plan *plan;
    bool inexact_text;
    List shared;  /* of Rel */
    List lowered; /* an Input for each of those */
} Lowering;

/* building.c. `inputs` is a list of Input, and `rel` what the stage computes, or a part of. */
Stage *build_stage(Lowering *lowering, StageKind kind, const char *label, const Rel *rel,
                   const List *inputs);
Field *build_field(Arena *arena, Stage *stage, const Expr *value);
Field *build_copy(Arena *arena, Stage *stage, const Column *column);
void build_keys(Arena *arena, Stage *stage, const List *columns);
Input *build_outputs(Arena *arena, Stage *stage, const List *columns, const List *assignments);
void build_lookup(Arena *arena, Stage *stage, const Rel *rel, int input, const List *values);
const char *build_detail(Arena *arena, const char *word, const List *exprs, const char *separator);

/* storage.c */
const Rel *storage_choose(Arena *arena, const Rel *query, bool inexact_text);
int storage_rows_ahead(const Rel *comparison);
const int *storage_join_order(Arena *arena, const Rel *join, int changed);

/* joins.c */
Input *joins_lower(Lowering *lowering, const Rel *rel, const List *inputs);

/* keyed.c */
Stage *keyed_stage(Lowering *lowering, StageKind kind, const char *label, const Rel *rel,
                   const List *inputs, const List *keys);
Input *keyed_ranked_rows(Lowering *lowering, const char *label, const Rel *rel, const List *inputs);
void keyed_choose_probes(Lowering *lowering);
Input *keyed_aggregate(Lowering *lowering, const Rel *rel, const List *inputs);
Input *keyed_top_k(Lowering *lowering, const Rel *rel, const List *inputs);
Input *keyed_item(Lowering *lowering, const Rel *rel, const List *inputs);
Input *keyed_apply(Lowering *lowering, const Rel *rel, const List *inputs);

/* windows.c */
Input *windows_lower(Lowering *lowering, const Rel *rel, const List *inputs);

/* upserts.c */
void upserts_choose(Lowering *lowering);

#endif
