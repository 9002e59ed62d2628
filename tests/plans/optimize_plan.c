/*
 * optimize_plan PLAN [PASS]...
 *
 * Prints what those passes ask the server, the plan after them, and the constraints that they
 * relied on. "all" is the whole optimizer. The plan's tables are those of shop.c.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dvm/ir/printer.h"
#include "dvm/ir/reader.h"
#include "dvm/optimize/optimize.h"
#include "tests/plans/shop.h"

/* The server expects a thousand rows of every query. */
static void
estimate(void *context, const List *queries, double *rows)
{
    (void)context;
    for (int i = 0; i < queries->count; i++) {
        printf("Asks %s\n", (const char *)queries->items[i]);
        rows[i] = 1000;
    }
}

/* Returns what went wrong, or NULL. */
static const char *
run(Arena *arena, const char *text, char **passes)
{
    Glossary glossary = shop_glossary(arena);
    const char *problem = NULL;
    const Result *plan = reader_read_plan(arena, &glossary, text, &problem);
    if (!plan)
        return problem;
    Optimized state = {.estimator.ask = estimate, .result = *plan};
    for (; *passes; passes++) {
        if (strcmp(*passes, "all") == 0)
            state = optimize_query(arena, &glossary, state.estimator, &state.result, NULL);
        else if (!optimize_with_pass(arena, &glossary, *passes, &state))
            return arena_printf(arena, "no such pass: %s", *passes);
    }
    puts(printer_print(arena, &state.result));
    for (int i = 0; i < state.proofs.count; i++)
        printf("Relies on %s\n", ((Constraint *)state.proofs.items[i])->id);
    return state.faults.count ? list_join(arena, &state.faults, "\n") : NULL;
}

int
main(int count, char **arguments)
{
    Arena *arena = arena_new();
    const char *problem =
        count < 2 ? "usage: optimize_plan PLAN [PASS]..." : run(arena, arguments[1], arguments + 2);
    if (problem)
        fprintf(stderr, "%s\n", problem);
    int status = problem ? EXIT_FAILURE : EXIT_SUCCESS;
    arena_free(arena);
    return status;
}
