/* The SQL of a round that refreshes stream tables. */
#ifndef DVM_REFRESH_ROUND_REFRESH_H
#define DVM_REFRESH_ROUND_REFRESH_H

#include "dvm/freshness/freshness.h"
#include "dvm/refresh/comparison.h"
#include "dvm/refresh/policy.h"

typedef struct RoundRun {
    Round round;
    Freshness *freshness;
    Comparison *comparison; /* one that the subject's refresh begins, or NULL */
    bool list_is_outdated;  /* set if the catalog turns out to have changed */
} RoundRun;

bool round_refresh(Db *db, RoundRun *run) DB_CHECKED;

#endif
