/* Reads settings from an INI file. */
#include "conf/file.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "conf/definitions.h"

#define NO_BREAK_SPACE "\xc2\xa0" /* comes with text that is copied from a web page */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    LARGEST_FILE = 1024 * 1024,
};

typedef struct IniFile {
    const char *path;
    char *text; /* what is left to parse */
    size_t length;
    int line;
    const char *section;
    bool refused; /* a setting was, and `error` says why */
    List seen;    /* the names of the settings so far */
    Settings *settings;
    Error *error;
} IniFile;

static bool
read_whole(IniFile *file)
{
    file->text = arena_alloc(file->error->arena, LARGEST_FILE + 2);
    FILE *stream = fopen(file->path, "rb");
    int failure = errno;
    if (stream) {
        file->length = fread(file->text, 1, LARGEST_FILE + 1, stream);
        failure = ferror(stream) ? errno : 0;
        (void)fclose(stream);
    }
    if (!stream || failure)
        return error_set(file->error, SQLSTATE_CONFIGURATION, "could not read %s: %s", file->path,
                         strerror(failure));
    return file->length <= LARGEST_FILE ||
           error_set(file->error, SQLSTATE_CONFIGURATION, "%s is larger than 1 MB", file->path);
}

/* Windows PowerShell writes UTF-16 by default. */
static bool
decode(IniFile *file)
{
    bool decoded = true;
    if (strncmp(file->text, "\xff\xfe", 2) == 0 || strncmp(file->text, "\xfe\xff", 2) == 0) {
        size_t room = 2 * file->length;
        char *from = file->text;
        char *to = file->text = arena_alloc(file->error->arena, room + 1);
        iconv_t converter = iconv_open("UTF-8", "UTF-16");
        decoded = converter != (iconv_t)-1;
        if (decoded) {
            decoded = iconv(converter, &from, &file->length, &to, &room) != (size_t)-1;
            iconv_close(converter);
        }
        file->length = (size_t)(to - file->text);
    }
    return (decoded && strlen(file->text) == file->length) ||
           error_set(file->error, SQLSTATE_CONFIGURATION,
                     "%s is not text in UTF-8, or in UTF-16 with a byte order mark", file->path);
}

static void
replace_all(char *text, const char *wanted, char replacement)
{
    size_t length = strlen(wanted);
    char *to = text;
    while (*text) {
        bool found = strncmp(text, wanted, length) == 0;
        *to++ = (char)(found ? replacement : *text);
        text += found ? length : 1;
    }
    *to = '\0';
}

static const char *
origin(const IniFile *file, int line)
{
    return arena_printf(file->error->arena, "%s:%d", file->path, line);
}

/*
 * inih tells its handler no line number, and cuts a section's name at 49 bytes, which the name of a
 * role can exceed. So both are noted as it reads.
 */
static char *
next_line(char *buffer, int room, void *argument)
{
    IniFile *file = argument;
    Arena *arena = file->error->arena;
    const char *line = strsep(&file->text, "\n");
    if (!line)
        return NULL;
    file->line++;
    (void)snprintf(buffer, (size_t)room, "%s", line);
    line += strspn(line, BYTE_ORDER_MARK " \t\f\v");
    if (*line++ == '[')
        file->section = text_trimmed(arena, arena_strndup(arena, line, strcspn(line, "]")));
    return buffer;
}

/* A comment may follow a value, after a space. Inside quotes it is part of the value. */
static const char *
cut_comment(Arena *arena, const char *value)
{
    size_t end = 0;
    char quote = '\0';
    for (size_t i = 0; value[i]; i++) {
        if (!quote && strchr(";#", value[i]) && (i == 0 || i > end))
            break;
        bool escaped = value[i] == '\\' && value[i + 1];
        if (escaped)
            i++;
        else if (value[i] == quote)
            quote = '\0';
        else if (!quote && strchr("\"'", value[i]) && (i == 0 || strchr("= ", value[i - 1])))
            quote = value[i];
        if (escaped || quote || !isblank((unsigned char)value[i]))
            end = i + 1;
    }
    return arena_strndup(arena, value, end);
}

static const char *
unquote(Arena *arena, const char *value)
{
    size_t length = strlen(value);
    bool quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    return quoted ? arena_strndup(arena, value + 1, length - 2) : value;
}

/* The name in a section called "role NAME", or NULL. */
static const char *
section_role(Arena *arena, const char *section)
{
    size_t start = strlen("role");
    size_t gap = strncasecmp(section, "role", start) == 0 ? strspn(section + start, " \t.:") : 0;
    return gap ? unquote(arena, cut_comment(arena, section + start + gap)) : NULL;
}

static RoleSettings *
find_role(IniFile *file, const char *role)
{
    List *roles = &file->settings->roles;
    for (int i = 0; i < roles->count; i++)
        if (strcmp(((RoleSettings *)roles->items[i])->role, role) == 0)
            return roles->items[i];
    RoleSettings *own = arena_make(file->error->arena, RoleSettings);
    own->role = role;
    list_add(file->error->arena, roles, own);
    return own;
}

static bool
apply_to_role(IniFile *file, const char *role, const Definition *definition, const char *value)
{
    Error *error = file->error;
    const char *where = origin(file, file->line);
    RoleSettings *own = find_role(file, role);
    Setting *setting = strcmp(definition->name, "consistency") == 0 ? &own->consistency
                       : strcmp(definition->name, "max_wait") == 0  ? &own->max_wait
                                                                    : NULL;
    if (!setting)
        return error_set(error, SQLSTATE_CONFIGURATION,
                         "%s: only consistency and max_wait can be set for a role", where);
    if (setting->text)
        return error_set(error, SQLSTATE_CONFIGURATION, "%s: %s was already set at %s", where,
                         definition->name, setting->origin);
    Settings scratch;
    if (!definition_apply(definition, &scratch, value, where, error))
        return false;
    *setting = *definition_setting(definition, &scratch);
    return true;
}

static bool
apply(IniFile *file, const char *name, const char *value)
{
    Error *error = file->error;
    const char *section = file->section;
    const char *where = origin(file, file->line);
    const char *role = section_role(error->arena, section);
    if (*section && !role && strcasecmp(section, "freshet") != 0)
        return error_set(error, SQLSTATE_CONFIGURATION,
                         "%s: unknown section [%s]; settings belong in [freshet] or [role NAME]",
                         where, section);
    const Definition *definition = definition_find(name, strlen(name));
    if (!definition || definition->flag_only || strcmp(definition->name, "config") == 0)
        return error_set(error, SQLSTATE_CONFIGURATION, "%s: unknown setting \"%s\"", where, name);
    value = cut_comment(error->arena, value);
    /* With no value a key is unset, as a variable is. An empty upstream means libpq's defaults. */
    if (!*value && strcmp(definition->name, "upstream") != 0)
        return true;
    value = unquote(error->arena, value);
    if (role)
        return apply_to_role(file, role, definition, value);
    if (list_find(&file->seen, definition->name) >= 0)
        return error_set(error, SQLSTATE_CONFIGURATION, "%s: %s was already set at %s", where,
                         definition->name, definition_setting(definition, file->settings)->origin);
    list_add(error->arena, &file->seen, definition->name);
    return definition_apply(definition, file->settings, value, where, error);
}

static int
on_setting(void *argument, const char *section, const char *name, const char *value)
{
    IniFile *file = argument;
    (void)section;
    file->refused = !apply(file, name, value);
    return !file->refused;
}

bool
file_load(Settings *settings, const char *path, Error *error)
{
    IniFile file = {.path = path, .section = "", .settings = settings, .error = error};
    if (!read_whole(&file) || !decode(&file))
        return false;
    replace_all(file.text, "\r\n", '\n');
    replace_all(file.text, "\r", '\n');
    replace_all(file.text, NO_BREAK_SPACE, ' ');

#ifdef INIH_LINE_BYTES /* otherwise inih was built with these options: see meson.build */
    ini_allow_multiline = false;
    ini_allow_inline_comments = false;
    ini_stop_on_first_error = true;
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = INIH_LINE_BYTES;
#endif
    int line = ini_parse_stream(next_line, &file, on_setting, &file);
    if (line && !file.refused)
        error_set(error, SQLSTATE_CONFIGURATION, "%s: expected \"name = value\"",
                  origin(&file, line));
    return !line;
}
