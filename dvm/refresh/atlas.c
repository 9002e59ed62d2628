/* Builds the atlas: starts from the stream tables and their sources, and finds each way there. */
#include "dvm/refresh/atlas.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "base/text.h"
#include "dvm/embedded.h"
#include "dvm/refresh/agenda.h"

enum {
    FACT_KIND,
    FACT_NAME,
    FACT_USES,
    FACT_OTHER,
    FACT_OTHER_USES
};

static const char OUTLINE_MARK = '\1';

/* Doing `from` may do `to`. */
typedef struct Edge {
    Effect *from;
    const Effect *to;
    bool muted;  /* what a write is spared, in Effect, stops here */
    bool routed; /* the write is still one to the table that the statement names */
} Edge;

typedef struct Builder {
    Atlas *atlas;
    const Agenda *agenda;
    Arena *scratch;
    void *tree; /* of Word */
    List words;
    List edges;
    Effect *caller; /* the function whose body is being read */
    bool may_write;
    bool is_dynamic;
} Builder;

static int
compare_words(const void *one, const void *other)
{
    return strcmp(((const Word *)one)->name, ((const Word *)other)->name);
}

static int
compare_entries(const void *one, const void *other)
{
    return compare_words(*(void *const *)one, *(void *const *)other);
}

const Word *
atlas_find(const Atlas *atlas, const char *name)
{
    const Word *wanted = &(Word){.name = name};
    Word **found = atlas->words.count
                       ? bsearch(&wanted, atlas->words.items, (size_t)atlas->words.count,
                                 sizeof(void *), compare_entries)
                       : NULL;
    return found ? *found : NULL;
}

/* A name's outline has one byte for each run beyond ASCII, so it is the same in every encoding. */
static void
spell_outline(Token token, char outline[static NAME_SIZE])
{
    char text[NAME_SIZE + 2];
    size_t length = 0;
    for (size_t i = 0; i < token.length && length < sizeof text; i++)
        if (!(token.start[i] & 0x80))
            text[length++] = token.start[i];
        else if (!length || text[length - 1] != OUTLINE_MARK)
            text[length++] = OUTLINE_MARK;
    token_spell((Token){token.kind, text, length}, outline);
}

const Word *
atlas_find_token(const Atlas *atlas, Token token, bool exact)
{
    char name[NAME_SIZE];
    if (exact)
        token_spell(token, name);
    else
        spell_outline(token, name);
    return atlas_find(atlas, name);
}

const Landmark *
atlas_find_landmark(const Atlas *atlas, const char *oid)
{
    for (int i = 0; i < atlas->landmarks.count; i++)
        if (strcmp(((Landmark *)atlas->landmarks.items[i])->oid, oid) == 0)
            return atlas->landmarks.items[i];
    return NULL;
}

List
atlas_oids(Arena *arena, const Atlas *atlas, const Tables *tables)
{
    List oids = {0};
    for (int i = 0; atlas && i < atlas->landmarks.count; i++) {
        const Landmark *landmark = atlas->landmarks.items[i];
        if (tables_has(tables, landmark->slot))
            list_add(arena, &oids, landmark->oid);
    }
    return oids;
}

static Word *
word_for(Builder *builder, const char *name)
{
    Word **known = tfind(&(Word){.name = name}, &builder->tree, compare_words);
    if (known)
        return *known;
    Word *word = arena_make(builder->scratch, Word);
    word->name = arena_strdup(builder->scratch, name);
    memory_checked(tsearch(word, &builder->tree, compare_words));
    list_add(builder->scratch, &builder->words, word);
    return word;
}

static bool
join(Builder *builder, Tables **tables, const Tables *more)
{
    if (!*tables && tables_any(more))
        *tables = arena_make(builder->atlas->arena, Tables);
    return *tables && tables_join(*tables, more);
}

static Use
use_of(char letter)
{
    return (Use)(strchr(USE_LETTERS, letter) - USE_LETTERS);
}

static void
add_edge(Builder *builder, Edge edge)
{
    Edge *stored = arena_make(builder->scratch, Edge);
    *stored = edge;
    list_add(builder->scratch, &builder->edges, stored);
}

/* A string such as 'sales_' is taken to be completed at run time. */
static void
read_by_prefix(Builder *builder, const char *prefix)
{
    size_t length = strlen(prefix);
    const List *tables = &builder->agenda->tables;
    for (int i = 0; length && prefix[length - 1] == '_' && i < tables->count; i++) {
        const char *name = ((Entry *)tables->items[i])->definition.title;
        if (strncmp(name, prefix, length) == 0)
            add_edge(builder, (Edge){builder->caller, &word_for(builder, name)->effects[USE_READ],
                                     .muted = true});
    }
}

static void
visit_body(void *context, Token token, Use use)
{
    Builder *builder = context;
    char name[NAME_SIZE];
    token_spell(token, name);
    if (use == USE_EXECUTE || use == USE_ANYTHING) {
        builder->is_dynamic = builder->caller->dynamic = true;
        if (builder->may_write) {
            join(builder, &builder->caller->writes, builder->atlas->anything.writes);
            join(builder, &builder->caller->doubts, builder->atlas->anything.doubts);
        }
        return;
    }
    if (use == USE_SETTING)
        return;
    if (use == USE_READ || use == USE_QUOTED)
        read_by_prefix(builder, name);
    /* A function that writes may have other uses for a name than to read the table. */
    Word *word = word_for(builder, name);
    if (use != USE_NAME || word->is_bare)
        add_edge(builder,
                 (Edge){builder->caller, &word->effects[use == USE_QUOTED ? USE_READ : use],
                        .muted = use == USE_QUOTED && builder->may_write});
}

/* Every other fact must have been read. */
static void
read_body(Builder *builder, const char *const *fact)
{
    Lexer body = lexer_start(fact[FACT_OTHER], strlen(fact[FACT_OTHER]));
    Effect *caller = builder->caller = &word_for(builder, fact[FACT_NAME])->effects[USE_CALL];
    builder->may_write = *fact[FACT_USES];
    builder->is_dynamic = false;
    mentions_find(body, visit_body, builder);
    if (builder->is_dynamic)
        mentions_find_quoted(body, visit_body, builder);
    if (builder->atlas->has_bare_words)
        mentions_find_all(body, visit_body, builder);
    Ddl ddl = builder->may_write ? mentions_find_ddl(body) : DDL_NONE;
    caller->ddl = ddl > caller->ddl ? ddl : caller->ddl;
}

/*
 * A source of the stream table `entry`. Even an immediate table may be left behind, by a migration
 * of which the scheduler has yet to learn.
 */
static void
seed(Builder *builder, Word *word, const Entry *entry, const char *kind)
{
    Tables itself = {0};
    tables_add(&itself, entry->slot);
    Tables behind = entry->followers;
    if (entry->immediate && entry->frozen)
        tables_remove(&behind, entry->slot);
    for (Use use = USE_INSERT; use <= USE_ANYTHING; use++) {
        Effect *effect = use == USE_ANYTHING ? &builder->atlas->anything : &word->effects[use];
        join(builder, &effect->writes, &behind);
        if (strcmp(kind, "logged") != 0)
            join(builder,
                 strcmp(kind, "keyed") == 0 && use != USE_ANYTHING ? &effect->keyed
                                                                   : &effect->doubts,
                 &itself);
    }
    if (strcmp(kind, "logged") != 0)
        tables_join(&builder->atlas->by_proxy, &entry->followers);
}

/* Each use of the word leads to each use of the other, or if none is listed, to the same use. */
static void
add_edges(Builder *builder, Word *word, const char *const *fact)
{
    bool routed = strcmp(fact[FACT_KIND], "routes") == 0;
    const Word *other = word_for(builder, fact[FACT_OTHER]);
    for (const char *from = fact[FACT_USES]; *from; from++) {
        const char same[] = {*from, '\0'};
        Use use = use_of(*from);
        word->is_bare |= use == USE_NAME;
        builder->atlas->has_bare_words |= word->is_bare;
        for (const char *to = *fact[FACT_OTHER_USES] ? fact[FACT_OTHER_USES] : same; *to; to++)
            add_edge(builder, (Edge){&word->effects[use], &other->effects[use_of(*to)],
                                     .muted = use >= USE_INSERT, .routed = routed});
    }
}

static void
read_fact(Builder *builder, const char *const *fact)
{
    Arena *arena = builder->atlas->arena;
    const char *kind = fact[FACT_KIND];
    const char *other = fact[FACT_OTHER];
    Word *word = word_for(builder, fact[FACT_NAME]);
    if (strcmp(kind, "leads") == 0 || strcmp(kind, "routes") == 0) {
        add_edges(builder, word, fact);
    } else if (strcmp(kind, "source") == 0) {
        const Entry *entry = agenda_find(builder->agenda, other);
        if (entry)
            seed(builder, word, entry, fact[FACT_USES]);
    } else if (strcmp(kind, "moving key") == 0) {
        word->key_moves = true;
    } else if (strcmp(kind, "body") != 0) {
        builder->atlas->rewrites |= strcmp(kind, "key") == 0;
        list_add(arena,
                 strcmp(kind, "key") == 0     ? &word->key
                 : strcmp(kind, "blind") == 0 ? &word->blind
                                              : &word->referenced,
                 arena_strdup(arena, other));
    }
}

static void
mix(Atlas *atlas, const char *text)
{
    for (; text && *text; text++)
        atlas->hash = (atlas->hash ^ (unsigned char)*text) * 1099511628211UL;
    atlas->hash *= 31;
}

static void
add_table(Builder *builder, const Entry *entry)
{
    Atlas *atlas = builder->atlas;
    const Definition *definition = &entry->definition;
    mix(atlas,
        arena_printf(builder->scratch, "%s %s %d %d%d%d%d%d%d", definition->oid, definition->name,
                     entry->slot, entry->awaited, entry->immediate, entry->compiled, entry->broken,
                     entry->frozen, !entry->ancestors.count));
    Word *word = word_for(builder, definition->title);
    word->is_stream_table = true;
    tables_add(&atlas->all, entry->slot);
    if (!entry->compiled)
        tables_join(&atlas->unready, &entry->followers);
    if (!entry->awaited && !entry->broken)
        return;
    Landmark *landmark = arena_make(atlas->arena, Landmark);
    *landmark = (Landmark){arena_strdup(atlas->arena, definition->oid),
                           arena_strdup(atlas->arena, definition->title), entry->slot};
    list_add(atlas->arena, &atlas->landmarks, landmark);
    Tables itself = {0};
    tables_add(&itself, entry->slot);
    join(builder, &word->effects[USE_READ].broken, entry->broken ? &itself : NULL);
    if (!entry->awaited)
        return;
    join(builder, &word->effects[USE_READ].reads, &itself);
    join(builder, &atlas->anything.reads, &itself);
    if (entry->frozen)
        return;
    tables_add(&atlas->tended, entry->slot);
    tables_join(&atlas->immediate, entry->immediate ? &itself : NULL);
    tables_join(&atlas->unaided, entry->immediate && !entry->ancestors.count ? &itself : NULL);
}

/* Lets each name beyond ASCII be reached by its outline. */
static void
add_outlines(Builder *builder)
{
    for (int i = 0, count = builder->words.count; i < count; i++) {
        Word *word = builder->words.items[i];
        if (text_is_ascii(word->name, strlen(word->name)))
            continue;
        const char *quoted = sql_format(builder->scratch, "%I", word->name);
        char name[NAME_SIZE];
        spell_outline((Token){TOKEN_QUOTED, quoted, strlen(quoted)}, name);
        Word *outline = word_for(builder, name);
        outline->is_stream_table |= word->is_stream_table;
        for (Use use = 0; use < USE_COUNT; use++)
            add_edge(builder, (Edge){.from = &outline->effects[use], .to = &word->effects[use]});
    }
}

static bool
follow_edges(Builder *builder)
{
    bool grew = false;
    for (int i = 0; i < builder->edges.count; i++) {
        const Edge *edge = builder->edges.items[i];
        Effect *from = edge->from;
        const Effect *to = edge->to;
        grew |= join(builder, &from->reads, to->reads);
        grew |= join(builder, &from->writes, to->writes);
        grew |= join(builder, &from->doubts, to->doubts);
        grew |= join(builder, edge->routed ? &from->keyed : &from->doubts, to->keyed);
        if (edge->muted)
            continue;
        grew |= join(builder, &from->broken, to->broken);
        grew |= to->dynamic > from->dynamic || to->ddl > from->ddl;
        from->dynamic |= to->dynamic;
        from->ddl = to->ddl > from->ddl ? to->ddl : from->ddl;
    }
    return grew;
}

static bool
has_effect(const Effect *effect)
{
    return effect->reads || effect->writes || effect->doubts || effect->broken || effect->dynamic ||
           effect->ddl;
}

static void
keep_words(Builder *builder)
{
    Atlas *atlas = builder->atlas;
    atlas->has_bare_words = false;
    for (int i = 0; i < builder->words.count; i++) {
        const Word *word = builder->words.items[i];
        bool matters = word->is_stream_table;
        for (Use use = 0; use < USE_COUNT; use++)
            matters |= has_effect(&word->effects[use]);
        if (!matters)
            continue;
        atlas->has_bare_words |= has_effect(&word->effects[USE_NAME]);
        Word *kept = arena_make(atlas->arena, Word);
        *kept = *word;
        kept->name = arena_strdup(atlas->arena, word->name);
        list_add(atlas->arena, &atlas->words, kept);
    }
    if (atlas->words.count)
        qsort(atlas->words.items, (size_t)atlas->words.count, sizeof(void *), compare_entries);
}

static void
keep_node(void *word)
{
    (void)word;
}

Atlas *
atlas_load(Db *db, const Agenda *agenda)
{
    DbRows facts = {0};
    if (!db_query(db, atlas_facts_sql, &facts))
        return NULL;
    Arena *arena = arena_new();
    Atlas *atlas = arena_make(arena, Atlas);
    atlas->arena = arena;
    Builder builder = {atlas, agenda, .scratch = db->arena};
    for (int i = 0; i < agenda->tables.count; i++)
        add_table(&builder, agenda->tables.items[i]);
    for (int i = 0; i < facts.count; i++)
        read_fact(&builder, facts.cells + (ptrdiff_t)i * facts.width);
    for (int i = 0; i < facts.count; i++)
        if (strcmp(db_cell(&facts, i, FACT_KIND), "body") == 0)
            read_body(&builder, facts.cells + (ptrdiff_t)i * facts.width);
    add_outlines(&builder);
    atlas->anything.dynamic = true;
    while (follow_edges(&builder))
        continue;
    keep_words(&builder);
    for (int i = 0; i < facts.count; i++)
        for (int j = 0; j < facts.width && atlas_find(atlas, db_cell(&facts, i, FACT_NAME)); j++)
            mix(atlas, db_cell(&facts, i, j));
    tdestroy(builder.tree, keep_node);
    return atlas_hold(atlas);
}

Atlas *
atlas_hold(Atlas *atlas)
{
    if (atlas)
        atomic_fetch_add(&atlas->holders, 1);
    return atlas;
}

void
atlas_release(Atlas *atlas)
{
    if (atlas && atomic_fetch_sub(&atlas->holders, 1) == 1)
        arena_free(atlas->arena);
}
