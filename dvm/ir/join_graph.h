/* Which inputs of a join each of its conditions relates. */
#ifndef DVM_IR_JOIN_GRAPH_H
#define DVM_IR_JOIN_GRAPH_H

#include <stdint.h>

#include "dvm/ir/node.h"

enum {
    MOST_JOIN_INPUTS = 32
};

/* A bit for each input's number. */
typedef uint64_t InputSet;
#define INPUT(number) ((InputSet)1 << (number))

typedef struct Edge {
    const Expr *condition;
    InputSet inputs;
    bool is_equality;
    InputSet sides[2];        /* of an equality: the inputs that each side names */
    const Column *columns[2]; /* and predicate_key_column of each */
} Edge;

typedef struct JoinGraph {
    Arena *arena;
    const Rel *join;
    int count;
    Edge *edges;
} JoinGraph;

JoinGraph join_graph(Arena *arena, const Rel *join);
InputSet join_inputs_named(Arena *arena, const Rel *join, const Expr *expr);

/* The side of an edge by which rows of `input` can be looked up from those of `known`; or -1. */
int edge_lookup_side(const Edge *edge, InputSet known, int input);

/*
 * A key of `input` that is equated with values of `known`, so that their rows have at most one
 * partner; or NULL. A proven one is preferred.
 */
const Key *join_matched_key(const JoinGraph *graph, InputSet known, int input);

/* The input that the others describe: the largest that is not joined by a key of its own. */
int join_fact_input(const JoinGraph *graph);

/* A join that takes its inputs one at a time. The zero value has taken none. */
typedef struct JoinWalk {
    InputSet joined;
    List equal; /* of Edge: the equalities of columns that have been applied */
} JoinWalk;

/* Takes an input, and returns each Edge that then applies and that earlier ones do not imply. */
List join_walk(const JoinGraph *graph, JoinWalk *walk, int input);

#endif
