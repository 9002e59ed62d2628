/* Estimates of sizes, from the server's statistics. They decide only what a refresh costs. */
#ifndef DVM_IR_ESTIMATES_H
#define DVM_IR_ESTIMATES_H

#include "dvm/ir/join_graph.h"

/* How many values an expression over the inputs of `rel` takes. */
double estimate_distinct(Arena *arena, const Rel *rel, const Expr *expr);

/* The share of rows that satisfy a condition over the inputs of `rel`. */
double estimate_selectivity(Arena *arena, const Rel *rel, const Expr *condition);

/* How many rows of `input` a row of the `known` ones is joined with, by `edges` from join_walk. */
double estimate_partners(const JoinGraph *graph, InputSet known, int input, const List *edges);

/* Whether the statistics show that few rows of `input` share each value of these columns. */
bool estimate_groups_are_small(const Rel *input, const List *keys);

/* Sets `rows`, `scanned` and `tables`. */
void estimates_derive(Arena *arena, const Rel *rel, Properties *properties);

#endif
