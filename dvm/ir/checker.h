/* Checks what every relation promises: see node.h. */
#ifndef DVM_IR_CHECKER_H
#define DVM_IR_CHECKER_H

#include "dvm/ir/rel.h"

/* The first node that is malformed, or NULL. `problem` is then set. */
const Rel *checker_find_fault(Arena *arena, const Result *result, const char **problem);

#endif
