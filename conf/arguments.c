/* Reads the command line. */
#include "conf/arguments.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>

/* What getopt_long() returns. */
enum {
    FOUND_HELP = 'h',
    FOUND_NO_VALUE = ':',
    FOUND_DEFINITION = UCHAR_MAX + 1, /* plus its index */
};

/*
 * A stray argument is not quoted, as it may be the password of an unquoted connection string. A
 * plain word that comes first cannot be that.
 */
static bool
refuse_argument(const char *argument, int index, Error *error)
{
    if (*argument == '-')
        error_set(error, SQLSTATE_CONFIGURATION, "unknown flag %.*s", (int)strcspn(argument, "="),
                  argument);
    else if (index == 1 && !argument[strspn(argument, "abcdefghijklmnopqrstuvwxyz")])
        error_set(error, SQLSTATE_CONFIGURATION, "unknown command \"%s\"", argument);
    else if (index == 1 && (strchr(argument, '=') || strstr(argument, "://")))
        error_set(error, SQLSTATE_CONFIGURATION, "a connection string must follow --upstream");
    else
        error_set(error, SQLSTATE_CONFIGURATION,
                  "argument %d is not a flag or a command; a value with spaces needs quotes",
                  index);
    return error_hint(error, "See freshet --help.");
}

/* Takes a subcommand's name, or its statement. That may start with a comment, as no flag does. */
static bool
take_word(Settings *settings, const char *word)
{
    if (settings->subcommand == SUBCOMMAND_SQL && !settings->statement &&
        (*word != '-' || (word[1] == '-' && strcspn(word, " \n") < strcspn(word, "=")))) {
        settings->statement = word;
        return true;
    }
    for (Subcommand known = 1; !settings->subcommand && known < SUBCOMMAND_COUNT; known++) {
        if (strcmp(word, subcommand_definitions[known].name) == 0) {
            settings->subcommand = known;
            return true;
        }
    }
    return false;
}

/* Each flag is there with hyphens, and with the underscores of the INI file. */
static const struct option *
list_options(Arena *arena)
{
    size_t count = 0;
    while (definitions[count].name)
        count++;
    struct option *options = arena_alloc(arena, (2 * count + 1) * sizeof *options);
    for (size_t i = 0; i < count; i++) {
        char *name = arena_strdup(arena, definitions[i].name);
        for (char *underscore = name; (underscore = strchr(underscore, '_'));)
            *underscore = '-';
        options[i] = options[count + i] = (struct option){
            .name = name,
            .has_arg = definitions[i].kind == VALUE_SWITCH ? optional_argument : required_argument,
            .val = FOUND_DEFINITION + (int)i};
        options[count + i].name = definitions[i].name;
    }
    return options;
}

static void
add_flag(Arena *arena, List *flags, const Definition *definition, const char *value,
         const char *argument)
{
    Flag *flag = arena_make(arena, Flag);
    *flag = (Flag){definition, value ? value : "on",
                   arena_strndup(arena, argument, strcspn(argument, "="))};
    list_add(arena, flags, flag);
}

bool
arguments_read(Settings *settings, int argc, char *const *argv, List *flags, Error *error)
{
    Arena *arena = error->arena;
    const struct option *options = list_options(arena);
    optind = 0; /* starts afresh */
    /* The hyphen keeps the arguments in their order, and the colon keeps getopt_long() silent. */
    for (int index = 1, found; (found = getopt_long(argc, argv, "-:h", options, NULL)) != -1;
         index = optind) {
        if (found >= FOUND_DEFINITION)
            add_flag(arena, flags, &definitions[found - FOUND_DEFINITION], optarg, argv[index]);
        else if (found == FOUND_HELP)
            add_flag(arena, flags, definition_find("help", strlen("help")), NULL, argv[index]);
        else if (found == FOUND_NO_VALUE)
            return error_set(error, SQLSTATE_CONFIGURATION, "%s needs a value", argv[index]);
        else if (!take_word(settings, argv[index]))
            return refuse_argument(argv[index], index, error);
    }
    /* What follows "--". */
    for (int index = optind; index < argc; index++)
        if (!take_word(settings, argv[index]))
            return refuse_argument(argv[index], index, error);
    return true;
}
