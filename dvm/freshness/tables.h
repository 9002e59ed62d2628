/* A set of a database's stream tables. Each keeps its slot, and past 1024 tables some share. */
#ifndef DVM_FRESHNESS_TABLES_H
#define DVM_FRESHNESS_TABLES_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TABLE_SLOTS = 1024,
    TABLE_WORDS = TABLE_SLOTS / 64
};

/* The zero value is empty. Where a set is only read, NULL is too. */
typedef struct Tables {
    uint64_t words[TABLE_WORDS];
} Tables;

static inline void
tables_add(Tables *tables, int slot)
{
    tables->words[slot / 64] |= 1ULL << slot % 64;
}

static inline void
tables_remove(Tables *tables, int slot)
{
    tables->words[slot / 64] &= ~(1ULL << slot % 64);
}

static inline bool
tables_has(const Tables *tables, int slot)
{
    return tables->words[slot / 64] >> slot % 64 & 1;
}

/* Returns whether that added any. */
static inline bool
tables_join(Tables *tables, const Tables *more)
{
    uint64_t added = 0;
    for (int i = 0; more && i < TABLE_WORDS; i++) {
        added |= more->words[i] & ~tables->words[i];
        tables->words[i] |= more->words[i];
    }
    return added;
}

static inline void
tables_keep(Tables *tables, const Tables *kept)
{
    for (int i = 0; i < TABLE_WORDS; i++)
        tables->words[i] &= kept->words[i];
}

static inline void
tables_subtract(Tables *tables, const Tables *others)
{
    for (int i = 0; i < TABLE_WORDS; i++)
        tables->words[i] &= ~others->words[i];
}

static inline bool
tables_meet(const Tables *one, const Tables *other)
{
    uint64_t shared = 0;
    for (int i = 0; i < TABLE_WORDS; i++)
        shared |= one->words[i] & other->words[i];
    return shared;
}

static inline bool
tables_any(const Tables *tables)
{
    return tables && tables_meet(tables, tables);
}

/* The first slot at or after `slot`, or -1. */
static inline int
tables_next(const Tables *tables, int slot)
{
    for (; slot < TABLE_SLOTS; slot = (slot / 64 + 1) * 64) {
        uint64_t rest = tables->words[slot / 64] >> slot % 64;
        if (rest)
            return slot + __builtin_ctzll(rest);
    }
    return -1;
}

#define EACH_SLOT(slot, tables)                                                                    \
    for (int(slot) = tables_next((tables), 0); (slot) >= 0;                                        \
         (slot) = tables_next((tables), (slot) + 1))

#endif
