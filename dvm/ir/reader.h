/*
 * Reads the text that printer.h describes, so that a pass can be tested without a server. What that
 * text leaves out, such as labels and the dependencies of an apply, is left empty.
 */
#ifndef DVM_IR_READER_H
#define DVM_IR_READER_H

#include "dvm/ir/rel.h"

/* Returns a plan that the checker accepts; or NULL, and sets `problem`. */
const Result *reader_read_plan(Arena *arena, const Glossary *glossary, const char *text,
                               const char **problem);

#endif
