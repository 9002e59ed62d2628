/* Gives each source of a stream table its capture. */
#ifndef DVM_COMPILE_SOURCES_H
#define DVM_COMPILE_SOURCES_H

#include "dvm/compile/compiler.h"

/* Of Relation: those that are read through a copy, since no log has all their writes. */
List sources_compared(const Compiler *compiler);

/* Sets compiler->captures, and adds to `missing` those that have something left to install. */
bool sources_inspect(Compiler *compiler, List *missing) DB_CHECKED;

/* Tells the program and its source stages which logs to read. */
void sources_connect(Compiler *compiler);

#endif
