/* Flags, variables and the INI file. */
#include <stdlib.h>
#include <unistd.h>

#include "conf/settings.h"
#include "tests/unit/unit.h"

static Settings settings;

/* The items of a text with | between them, ended by NULL. */
static List
split(const char *text)
{
    List items = {0};
    char *rest = arena_strdup(arena, text);
    for (const char *item; (item = strsep(&rest, "|"));)
        list_add(arena, &items, item);
    list_add(arena, &items, NULL);
    return items;
}

static bool
load(const char *file, size_t length, const char *variables, const char *flags)
{
    char path[] = "/tmp/freshet-settings-XXXXXX";
    int fd = mkstemp(path);
    assert_int_equal(write(fd, file, length), length);
    List arguments = split(arena_printf(arena, "freshet|--config|%s%s", path, flags));
    bool loaded = settings_load(&settings, arguments.count - 1, (char **)arguments.items,
                                (char **)split(variables).items, error);
    close(fd);
    unlink(path);
    return loaded;
}

static bool
load_file(const char *file)
{
    return load(file, strlen(file), "", "");
}

TEST(defaults_are_safe)
{
    assert_true(load_file("upstream = host=db"));
    assert_string_equal(settings.listen.text, "127.0.0.1:7432");
    assert_false(settings.allow_trust.number);
    assert_int_equal(settings.idle_disconnect.number, 0);
    assert_int_equal(settings.client_tls.number, CLIENT_TLS_AUTO);
}

TEST(flag_overrides_variable_which_overrides_file)
{
    assert_true(load(BYTES("upstream=\nthreads=1\nworkers=1\nlogin_timeout=1\nallow_trust=on"),
                     "FRESHET_THREADS=2|FRESHET_WORKERS=2|FRESHET_LOGIN_TIMEOUT=|FRESHET_PORT=1",
                     "|--threads|3|--allow-trust=no|--takeover"));
    assert_int_equal(settings.threads.number, 3);
    assert_int_equal(settings.workers.number, 2);
    assert_int_equal(settings.login_timeout.number, 1);
    assert_false(settings.allow_trust.number);
    assert_true(settings.takeover.number);
    assert_string_equal(list_join(arena, &settings.unknown_variables, " "), "FRESHET_PORT");
}

TEST(file_is_read_as_people_type_it)
{
    static const char *const files[] = {
        "[freshet]\nupstream = host=db\nwork_mem = 1GB\n",
        "\xef\xbb\xbf[freshet]\r\nupstream = host=db\r\nwork_mem = 1GB",
        "upstream\u00a0=\u00a0host=db\u00a0\nwork_mem = 1\u00a0GB",
        "upstream=host=db\rwork-mem=1GB\r",
        "# note\n\n [FRESHET] \n\tUpstream\t=\t\"host=db\"  \n    WORK_MEM: '1 gb'\n",
        "[freshet] ; ours\nupstream = host=db ; the server\nwork_mem = \"1GB\"\t# it's plenty\n",
    };
    for (size_t i = 0; i < COUNT(files); i++) {
        assert_true(load_file(files[i]));
        assert_string_equal(settings.upstream.text, "host=db");
        assert_string_equal(settings.work_mem.text, "1GB");
    }
}

TEST(utf16_is_read_in_either_byte_order)
{
    assert_true(load(BYTES("\xff\xfeu\0p\0s\0t\0r\0e\0a\0m\0=\0\xe9\0"), "", ""));
    assert_string_equal(settings.upstream.text, "\u00e9");
    assert_true(load(BYTES("\xfe\xff\0u\0p\0s\0t\0r\0e\0a\0m\0=\0\xe9"), "", ""));
    assert_string_equal(settings.upstream.text, "\u00e9");
    assert_false(load(BYTES("\xff\xfeu\0p"), "", ""));
    assert_contains(error->message, "is not text in");
}

TEST(password_may_hold_what_starts_a_comment)
{
    static const char *const values[] = {"password=a;b#c", "password='a ;b \\' #c' user=me",
                                         "password=it's", "password=a\\ #b"};
    for (size_t i = 0; i < COUNT(values); i++) {
        assert_true(load_file(arena_printf(arena, "upstream = %s ; it's ours", values[i])));
        assert_string_equal(settings.upstream.text, values[i]);
    }
}

TEST(role_is_named_as_people_type_it)
{
    static const char *const cases[][2] = {
        {"[role app]", "app"},
        {"\xef\xbb\xbf  [ Role:  \"The App\" ] ; ours", "The App"},
        {"[role reporting-service-account@my-company-production.iam]",
         "reporting-service-account@my-company-production.iam"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(load_file(
            arena_printf(arena, "%s\nconsistency = strong\n[ freshet ]\nupstream =", cases[i][0])));
        assert_int_equal(settings_for_role(&settings, cases[i][1]).consistency.number,
                         CONSISTENCY_STRONG);
        assert_int_equal(settings_for_role(&settings, "other").consistency.number,
                         CONSISTENCY_APPLICATION);
    }
}

TEST(key_with_no_value_keeps_its_default)
{
    assert_true(load_file("upstream = host=db\nservice_upstream =\nmetrics = ; off\nworkers ="));
    assert_string_equal(settings_service(&settings)->text, "host=db");
    assert_null(settings.metrics.text);
    assert_int_equal(settings.workers.number, 4);
}

TEST(lists_are_trimmed)
{
    assert_true(load_file("upstream =\ndatabases = a , b c,,d, # e"));
    List names = settings_list(arena, &settings.databases);
    assert_string_equal(list_join(arena, &names, "|"), "a|b c|d");
}

TEST(fault_in_a_file_has_its_line)
{
    static const char *const cases[][2] = {
        {"\r\n\r\nthreads = 257", ":3: threads must be a whole number from 0 to 256"},
        {"idle_disconnect = -1", ":1: idle_disconnect must be a whole number from 0 to 86400"},
        {"auth = md5", ":1: auth must be one of bridge|passthrough"},
        {"takeover = maybe", ":1: takeover must be on or off"},
        {"work_mem = 64", ":1: work_mem must be a size"},
        {"threads = 1\nthreads = 2", ":2: threads was already set at"},
        {"[databases]\nshop = host=db", ":2: unknown section [databases]"},
        {"[role ]\nconsistency = strong", ":2: unknown section [role]"},
        {"config = other.ini", ":1: unknown setting"},
        {"\nthreads 4\nauth = md5", ":2: expected \"name = value\""},
        {"\r\rthreads = 257\rthreads 4", ":3: threads must be"},
        {"upstream =\nclient_tls = require", ":2: requiring TLS needs tls_cert"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_false(load_file(cases[i][0]));
        assert_contains(error->message, cases[i][1]);
    }
    assert_false(load(BYTES("\nthreads = 1\0"), "", ""));
    assert_contains(error->message, "is not text in UTF-8, or in UTF-16 with");
}

TEST(limits_of_a_file)
{
    assert_true(load_file(arena_printf(arena, "upstream=%0*d", 1024 * 1024 - 9, 0)));
    assert_int_equal(strlen(settings.upstream.text), 1024 * 1024 - 9);
    assert_false(load_file(arena_printf(arena, "%*s", 1024 * 1024 + 1, "")));
    assert_contains(error->message, "larger than 1 MB");
}

TEST(fault_elsewhere_names_its_flag_or_variable)
{
    assert_false(load(BYTES(""), "FRESHET_WORKERS=0", ""));
    assert_contains(error->message, "FRESHET_WORKERS: workers must be");
    assert_false(load(BYTES(""), "", "|--workers=1x"));
    assert_contains(error->message, "--workers: workers must be");
    assert_false(load(BYTES(""), "", "|--workers"));
    assert_contains(error->message, "--workers needs a value");
    assert_false(load(BYTES(""), "", "|--config|/"));
    assert_contains(error->message, "could not read /: Is a directory");
}

TEST(flags_stand_before_or_after_a_subcommand)
{
    assert_true(load(BYTES("upstream="), "", "|--watch|--databases|sql|status|--workers=2"));
    assert_int_equal(settings.subcommand, SUBCOMMAND_STATUS);
    assert_true(settings.watch.number);
    assert_string_equal(settings.databases.text, "sql");
    assert_true(load(BYTES(""), "", "|sql|--upstream=host=a user=b|-- note\nSELECT 1 = 1"));
    assert_string_equal(settings.upstream.text, "host=a user=b");
    assert_string_equal(settings.statement, "-- note\nSELECT 1 = 1");
}

TEST(flags_are_read_as_by_other_programs)
{
    assert_true(load(BYTES(""), "", "|--upstream||--work_mem|1GB|--max-conn=7|--databases|--x|-h"));
    assert_string_equal(settings.upstream.text, "");
    assert_string_equal(settings.work_mem.text, "1GB");
    assert_int_equal(settings.max_connections.number, 7);
    assert_string_equal(settings.databases.text, "--x");
    assert_true(settings.help.number);
    assert_true(load(BYTES("upstream="), "", "|--takeover|sql|--|SELECT 1"));
    assert_true(settings.takeover.number);
    assert_string_equal(settings.statement, "SELECT 1");
    assert_true(load(BYTES("upstream="), "", "|sql|--workers\nSELECT 1|--workers=2"));
    assert_string_equal(settings.statement, "--workers\nSELECT 1");
    assert_int_equal(settings.workers.number, 2);
    static const char *const refused[] = {"--work", "--history", "-x", "-workers", "-x y"};
    for (size_t i = 0; i < COUNT(refused); i++) {
        assert_false(load(BYTES("upstream="), "", arena_printf(arena, "|sql|%s=1", refused[i])));
        assert_string_equal(error->message, arena_printf(arena, "unknown flag %s", refused[i]));
    }
}

TEST(subcommand_takes_only_what_is_its_own)
{
    static const char *const cases[][2] = {
        {"|--watch", "--watch is only for freshet status"},
        {"|uninstall|--print", "--print is only for freshet install"},
        {"|sql", "no statement is given"},
        {"|sql|SHOW|STREAM", "argument 5 is not a flag or a command"},
        {"|status|uninstall", "argument 4 is not a flag or a command"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_false(load(BYTES("upstream="), "", cases[i][0]));
        assert_contains(error->message, cases[i][1]);
    }
}

TEST(subcommand_needs_to_be_told_its_server)
{
    assert_true(load(BYTES(""), "PGDATABASE=shop", "|uninstall"));
    assert_string_equal(settings.upstream.text, "");
    assert_true(load(BYTES(""), "", "|install|--print"));
    assert_false(load(BYTES(""), "PGHOST=", "|uninstall"));
    assert_contains(error->message, "no upstream server is given");
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(defaults_are_safe),
        RUN(flag_overrides_variable_which_overrides_file),
        RUN(file_is_read_as_people_type_it),
        RUN(utf16_is_read_in_either_byte_order),
        RUN(password_may_hold_what_starts_a_comment),
        RUN(role_is_named_as_people_type_it),
        RUN(key_with_no_value_keeps_its_default),
        RUN(lists_are_trimmed),
        RUN(fault_in_a_file_has_its_line),
        RUN(limits_of_a_file),
        RUN(fault_elsewhere_names_its_flag_or_variable),
        RUN(flags_stand_before_or_after_a_subcommand),
        RUN(flags_are_read_as_by_other_programs),
        RUN(subcommand_takes_only_what_is_its_own),
        RUN(subcommand_needs_to_be_told_its_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
