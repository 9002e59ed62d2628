/* Decides whether a stream table takes changes or is recomputed. */
#ifndef DVM_COMPILE_MODE_H
#define DVM_COMPILE_MODE_H

#include "dvm/compile/compiler.h"

/*
 * Builds the stages if it can have any, and sets `reason` and `tracked`. Fails if its refresh_mode
 * asks for more than is possible.
 */
bool mode_choose(Compiler *compiler) DB_CHECKED;

#endif
