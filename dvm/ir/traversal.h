/* Goes through a plan. A node that aliases share is visited once. */
#ifndef DVM_IR_TRAVERSAL_H
#define DVM_IR_TRAVERSAL_H

#include "dvm/ir/rel.h"

/* Every node, after its inputs. */
List rel_nodes(Arena *arena, const Rel *rel);

/*
 * Gives what takes the place of a node. `rel` is the node `was`, with its inputs already rewritten.
 */
typedef const Rel *RewriteStep(void *context, const Rel *rel, const Rel *was);

const Rel *rel_rewrite(Arena *arena, const Rel *rel, RewriteStep *step, void *context);

#endif
