/* One compilation, as the files of this folder share it. compile.c calls the others. */
#ifndef DVM_COMPILE_COMPILER_H
#define DVM_COMPILE_COMPILER_H

#include "dvm/catalog/catalog.h"
#include "dvm/codegen/program.h"
#include "dvm/compile/digest.h"
#include "dvm/sql/inventory.h"

typedef struct Compiler {
    Db *db; /* the owner's */
    Arena *arena;
    const Definition *definition;
    bool immediate; /* that is its refresh_mode, even while it is suspended */
    Inventory inventory;
    Program program;
    List types;    /* of the stream table's columns */
    List captures; /* of Capture: first those of the plan's source stages, in their order */
    Digest digest;
    const char *reason; /* why it can only be recomputed, or NULL */
    bool tracked;       /* every input is captured */
} Compiler;

#endif
