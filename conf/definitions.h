/* Which settings there are, and what values each takes. */
#ifndef CONF_DEFINITIONS_H
#define CONF_DEFINITIONS_H

#include "conf/settings.h"

typedef enum {
    VALUE_TEXT,
    VALUE_SWITCH,
    VALUE_NUMBER,
    VALUE_CHOICE,
    VALUE_MEMORY,
} ValueKind;

typedef struct Definition {
    const char *name; /* as in the INI file */
    size_t offset;    /* in Settings */
    const char *form; /* what help calls the value; of a choice, the choices with | between */
    const char *initial;
    const char *help;
    ValueKind kind;
    int least, most;
    bool flag_only;
    Subcommand subcommand; /* the only one that takes it, if there is such */
} Definition;

typedef struct SubcommandDefinition {
    const char *name;
    const char *form; /* what may follow it */
    const char *help;
} SubcommandDefinition;

extern const SubcommandDefinition subcommand_definitions[SUBCOMMAND_COUNT];

/* Ends with a NULL name. */
extern const Definition definitions[];

/* Takes any letter case, and - for _. NULL if there is none. */
const Definition *definition_find(const char *name, size_t length);

Setting *definition_setting(const Definition *definition, Settings *settings);

/* Checks a value and stores it. An error names `origin`. */
bool definition_apply(const Definition *definition, Settings *settings, const char *text,
                      const char *origin, Error *error);

#endif
