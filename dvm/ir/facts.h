/* Derives what is known of each column. */
#ifndef DVM_IR_FACTS_H
#define DVM_IR_FACTS_H

#include "dvm/ir/node.h"

/* A list of ColumnFacts, from a node, its estimates and the properties of its inputs. */
List facts_derive(Arena *arena, const Rel *rel);

/* Those of an expression over the columns of `input`. */
ColumnFacts facts_of_value(Arena *arena, const Rel *input, const Expr *value);

#endif
