/* Coroutines, on the C library's user contexts. */

/* macOS declares those only for X/Open programs, and marks them as deprecated. */
#define _XOPEN_SOURCE 700 /* NOLINT(bugprone-reserved-identifier) */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#include "proxy/net/coroutine.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/arena.h"
#include "proxy/net/platform.h"

/* AddressSanitizer must be told which stack is in use. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#define LEAVE_STACK(saved, stack) __sanitizer_start_switch_fiber(saved, (stack).base, (stack).size)
#define ENTER_STACK(saved, left) __sanitizer_finish_switch_fiber(saved, &(left).base, &(left).size)
#else
#define LEAVE_STACK(saved, stack) ((void)(saved))
#define ENTER_STACK(saved, left) ((void)(saved))
#endif

enum {
    STACK_SIZE = 8 * 1024 * 1024, /* the compiler and libpg_query recurse */
    GUARD_SIZE = 256 * 1024,      /* larger than any frame */
    MOST_SPARE = 32,
};

typedef struct Stack {
    const void *base;
    size_t size;
} Stack;

struct Coroutine {
    ucontext_t context, caller_context;
    Stack stack, caller_stack;
    void (*run)(void *argument);
    void *argument;
    bool finished;
};

/* Those that have finished, kept because a new stack costs several system calls. */
static pthread_mutex_t spare_mutex = PTHREAD_MUTEX_INITIALIZER;
static Coroutine *spare[MOST_SPARE];
static int spare_count;

/* makecontext() cannot pass a pointer. */
static _Thread_local Coroutine *resumed;

static Coroutine *
allocate(void)
{
    pthread_mutex_lock(&spare_mutex);
    Coroutine *coroutine = spare_count ? spare[--spare_count] : NULL;
    pthread_mutex_unlock(&spare_mutex);
    if (coroutine)
        return coroutine;

    void *stack = platform_map_stack(STACK_SIZE);
    if (!stack)
        return NULL;
    if (mprotect(stack, GUARD_SIZE, PROT_NONE) != 0) {
        munmap(stack, STACK_SIZE);
        return NULL;
    }
    coroutine = memory_checked(calloc(1, sizeof *coroutine));
    coroutine->stack = (Stack){stack, STACK_SIZE};
    return coroutine;
}

static void
release(Coroutine *coroutine)
{
    pthread_mutex_lock(&spare_mutex);
    bool kept = spare_count < MOST_SPARE;
    if (kept)
        spare[spare_count++] = coroutine;
    pthread_mutex_unlock(&spare_mutex);
    if (kept)
        return;
    munmap((void *)coroutine->stack.base, STACK_SIZE);
    free(coroutine);
}

/* Its frame is abandoned, so the sanitizer must leave no trace of it on the stack. */
__attribute__((no_sanitize_address)) static void
enter(void)
{
    Coroutine *coroutine = resumed;
    ENTER_STACK(NULL, coroutine->caller_stack);
    coroutine->run(coroutine->argument);
    coroutine->finished = true;
    LEAVE_STACK(NULL, coroutine->caller_stack);
    setcontext(&coroutine->caller_context);
}

static void
prepare_context(Coroutine *coroutine)
{
    ucontext_t *context = &coroutine->context;
    getcontext(context);
    context->uc_stack.ss_sp = (void *)coroutine->stack.base;
    context->uc_stack.ss_size = coroutine->stack.size;
    context->uc_link = NULL;
    makecontext(context, enter, 0);
}

Coroutine *
coroutine_new(void (*run)(void *argument), void *argument)
{
    Coroutine *coroutine = allocate();
    if (!coroutine)
        return NULL;
    coroutine->run = run;
    coroutine->argument = argument;
    coroutine->finished = false;
    prepare_context(coroutine);
    return coroutine;
}

bool
coroutine_resume(Coroutine *coroutine)
{
    void *saved = NULL;
    resumed = coroutine;
    LEAVE_STACK(&saved, coroutine->stack);
    swapcontext(&coroutine->caller_context, &coroutine->context);
    ENTER_STACK(saved, coroutine->stack);
    if (!coroutine->finished)
        return false;
    release(coroutine);
    return true;
}

void
coroutine_yield(Coroutine *coroutine)
{
    void *saved = NULL;
    LEAVE_STACK(&saved, coroutine->caller_stack);
    swapcontext(&coroutine->context, &coroutine->caller_context);
    ENTER_STACK(saved, coroutine->caller_stack);
}
