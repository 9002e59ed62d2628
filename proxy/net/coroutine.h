/* A function with a stack of its own, which can be suspended and then resumed on any thread. */
#ifndef PROXY_NET_COROUTINE_H
#define PROXY_NET_COROUTINE_H

#include <stdbool.h>

typedef struct Coroutine Coroutine;

/* It does not run yet. NULL if there is no memory for a stack. */
Coroutine *coroutine_new(void (*run)(void *argument), void *argument);

/* Runs it until it yields or returns. In the second case it is freed, and the result is true. */
bool coroutine_resume(Coroutine *coroutine);

/* Called from inside it. Returns when it is next resumed. */
void coroutine_yield(Coroutine *coroutine);

#endif
