/* Derives keys, and answers questions about them. */
#ifndef DVM_IR_KEYS_H
#define DVM_IR_KEYS_H

#include "dvm/ir/node.h"

/* From a node and the properties of its inputs. */
List keys_derive(Arena *arena, const Rel *rel);

/* The shortest key among these columns, proven if any is; or NULL. */
const Key *keys_find(const Rel *rel, const List *columns);

/* Whether none of a key's columns can be NULL. If so, `proofs` gains what that rests on. */
bool key_is_not_null(Arena *arena, const Rel *rel, const Key *key, List *proofs);

/* Whether DISTINCT on these columns would remove no row. `proofs` is as above. */
bool keys_prove_distinct(Arena *arena, const Rel *rel, const List *columns, List *proofs);

#endif
