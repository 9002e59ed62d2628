/* Chooses the index by which a refresh finds a stream table's rows. */
#ifndef DVM_COMPILE_ROW_KEY_H
#define DVM_COMPILE_ROW_KEY_H

#include "dvm/compile/compiler.h"

void row_key_choose(Compiler *compiler);

#endif
