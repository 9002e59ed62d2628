/* Recognises the statements that control transactions. */
#ifndef PROXY_STATEMENTS_CONTROL_H
#define PROXY_STATEMENTS_CONTROL_H

#include <stddef.h>

typedef enum {
    CONTROL_NONE,
    CONTROL_BEGIN,
    CONTROL_COMMIT,
    CONTROL_ROLLBACK,
    CONTROL_NEEDS_BLOCK, /* savepoints and chains, which only an explicit block allows */
} Control;

/* Takes one statement. */
Control control_classify(const char *text, size_t length);

#endif
