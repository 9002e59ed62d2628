/* Describes a compiled program as its row in freshet.programs. */
#ifndef DVM_COMPILE_RECORD_H
#define DVM_COMPILE_RECORD_H

#include "dvm/compile/compiler.h"

/*
 * A query that stores the row, and gives the generation of the stages to use. `inside` says that it
 * runs in a client's transaction.
 */
const char *record_statement(const Compiler *compiler, bool inside);

#endif
