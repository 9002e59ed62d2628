/* Prometheus's text format. */
#ifndef PROXY_METRICS_EXPOSITION_H
#define PROXY_METRICS_EXPOSITION_H

#include "base/list.h"

enum {
    MOST_LABELS = 4
};

typedef struct Family {
    const char *name; /* without "freshet_". A counter's ends with "_total". */
    const char *help;
    const char *labels[MOST_LABELS];
} Family;

/* The lines that come before a family's samples. */
const char *exposition_heading(Arena *arena, const Family *family);

/* One line. `labels` has a value in UTF-8 for each of the family's labels. */
const char *exposition_sample(Arena *arena, const Family *family, const char *const *labels,
                              const char *value);

#endif
