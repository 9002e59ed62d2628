/* The reader of canonical query text. After a zero byte, the input defines the view "v". */
#include "dvm/sql/reader.h"
#include "tests/fuzz/fuzz.h"

static Relation *
add_relation(Arena *arena, Glossary *glossary, const char *name, const char *columns)
{
    Relation *relation = arena_make(arena, Relation);
    *relation = (Relation){.oid = name, .schema = "public", .name = name};
    for (; *columns; columns++) {
        Attribute *attribute = arena_make(arena, Attribute);
        *attribute = (Attribute){.name = arena_strndup(arena, columns, 1), .type = "23"};
        list_add(arena, &relation->columns, attribute);
    }
    list_add(arena, &glossary->relations, relation);
    return relation;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    size_t used = strlen(text) < size ? strlen(text) + 1 : size;
    char *definition = fuzz_text(data + used, size - used);

    Arena *arena = arena_new();
    Glossary glossary = {0};
    add_relation(arena, &glossary, "t", "abc");
    add_relation(arena, &glossary, "u", "ad");
    Relation *view = add_relation(arena, &glossary, "v", "ab");
    view->is_view = true;
    view->definition = definition;
    list_add(arena, &glossary.aggregates, "pg_catalog.count");
    list_add(arena, &glossary.aggregates, "pg_catalog.sum");
    list_add(arena, &glossary.aggregates, "pg_catalog.percentile_disc");
    list_add(arena, &glossary.set_functions, "pg_catalog.generate_series");

    const char *problem = NULL;
    const Query *query = reader_read(arena, &glossary, text, &problem);
    assert(!query != !problem);
    arena_free(arena);
    free(definition);
    free(text);
    return 0;
}
