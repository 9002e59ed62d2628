/* Chooses the index by which a refresh finds a stream table's rows. */
#ifndef DVM_COMPILE_ROW_KEY_H
#define DVM_COMPILE_ROW_KEY_H

#include "dvm/compile/compiler.h"

/* If that is a unique one, the program comes to rely on the constraints that prove its key. */
bool row_key_choose(Compiler *compiler) DB_CHECKED;

#endif
