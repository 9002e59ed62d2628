/* Makes relations. Every one is completed here, so its properties are always those of its parts. */
#ifndef DVM_IR_REL_H
#define DVM_IR_REL_H

#include "dvm/ir/node.h"

/* A whole query. */
typedef struct Result {
    const Rel *rel;
    List columns; /* its select list; a column may stand there twice */
} Result;

/* Gives a draft its columns and properties. A scan comes with its columns. */
const Rel *rel_make(Arena *arena, Rel draft);

/* These keep its columns. */
const Rel *rel_with_inputs(Arena *arena, const Rel *rel, List inputs);
const Rel *rel_with_input(Arena *arena, const Rel *rel, int index, const Rel *input);

const Rel *rel_with_conditions(Arena *arena, const Rel *rel, List conditions);

/* The same rows with only those of its columns that are among `columns`. */
const Rel *rel_narrow(Arena *arena, const Rel *rel, const List *columns);

/* Each returns the input if the list is empty, and extends one of its own kind where it can. */
const Rel *rel_filter(Arena *arena, Origin origin, const Rel *input, List conditions);
const Rel *rel_project(Arena *arena, Origin origin, const Rel *input, List assignments);

/* An inner join of one input is a filter. */
const Rel *rel_join(Arena *arena, Origin origin, JoinKind kind, List inputs, List conditions);

const Rel *rel_aggregate(Arena *arena, Origin origin, const char *label, const Rel *input,
                         List keys, List calls);

/* A scan of some of a table's columns, a list of Attribute, which are named after `alias`. */
const Rel *rel_scan(Arena *arena, const Glossary *glossary, const Relation *relation, bool only,
                    const char *alias, const List *attributes);

/* One use of a relation that has several: with the same columns, or with new ones. */
const Rel *rel_share(Arena *arena, const Rel *rel);
const Rel *rel_alias(Arena *arena, const Rel *rel);

/* Assignments that put each of the columns `to` in place of the one of `from` at the same index. */
List rel_renaming(Arena *arena, const List *from, const List *to);

/* `arms` has a List of Expr for each input, all as long. An Expr may be NULL in all but one. */
const Rel *rel_union(Arena *arena, Origin origin, const char *label, List inputs, const List *arms);

#endif
