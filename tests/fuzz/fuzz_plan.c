/* The reader of plans, and the optimizer on whatever that accepts. */
#include "dvm/ir/printer.h"
#include "dvm/ir/reader.h"
#include "dvm/optimize/optimize.h"
#include "tests/fuzz/fuzz.h"
#include "tests/plans/shop.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    Arena *arena = arena_new();
    Glossary glossary = shop_glossary(arena);
    const char *problem = NULL;
    const Result *plan = reader_read_plan(arena, &glossary, text, &problem);
    assert(!plan != !problem);
    if (plan) {
        Optimized optimized = optimize_query(arena, &glossary, (Estimator){0}, plan, NULL);
        assert(*printer_print(arena, &optimized.result));
    }
    arena_free(arena);
    free(text);
    return 0;
}
