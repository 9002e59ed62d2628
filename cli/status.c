/* freshet status: the stream tables as a tree, with their lag and their problems. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/embedded.h"
#include "cli/print.h"
#include "cli/subcommands.h"
#include "dvm/catalog/catalog.h"

#define CLEAR_SCREEN "\033[H\033[J"
#define NO_WRAPPING "\033[?7l"
#define WRAPPING "\033[?7h"

static const double WATCH_SECONDS = 1;

static const char *const columns[] = {"stream table", "status",   "mode", "schedule",
                                      "lag",          "progress", NULL};
static const bool numeric[] = {false, false, false, false, true, false};

enum {
    SHOWN_WIDTH = 6,
    TABLE_PARENTS = SHOWN_WIDTH,
};

typedef struct Node {
    int row;
    List dependents; /* of Node */
    bool has_parent;
    bool shown;
} Node;

typedef struct Report {
    const char *title;
    DbRows tables;
    DbRows problems;
} Report;

/* A table with several parents is under each, but has its figures and dependents only once. */
static void
add_branch(Arena *arena, const DbRows *tables, Node *node, const char *lead, const char *indent,
           List *cells)
{
    bool again = node->shown;
    node->shown = true;
    list_add(arena, cells,
             arena_printf(arena, "%s%s%s", lead, db_cell(tables, node->row, 0),
                          again ? " (see above)" : ""));
    for (int column = 1; column < SHOWN_WIDTH; column++)
        list_add(arena, cells, again ? NULL : db_cell(tables, node->row, column));
    for (int i = 0; !again && i < node->dependents.count; i++) {
        bool last = i + 1 == node->dependents.count;
        add_branch(arena, tables, node->dependents.items[i],
                   arena_printf(arena, "%s%s", indent, last ? "└─ " : "├─ "),
                   arena_printf(arena, "%s%s", indent, last ? "   " : "│  "), cells);
    }
}

static DbRows
as_tree(Arena *arena, const DbRows *tables)
{
    Node *nodes = arena_alloc(arena, sizeof(Node) * tables->count);
    for (int row = 0; row < tables->count; row++) {
        nodes[row].row = row;
        for (char *parents = (char *)db_cell(tables, row, TABLE_PARENTS); *parents;) {
            list_add(arena, &nodes[strtol(parents, &parents, 10)].dependents, &nodes[row]);
            nodes[row].has_parent = true;
        }
    }
    /* The second pass finds tables only if replacing a view has made a cycle. */
    List cells = {0};
    for (int pass = 0; pass < 2; pass++)
        for (int row = 0; row < tables->count; row++)
            if (!nodes[row].shown && (pass || !nodes[row].has_parent))
                add_branch(arena, tables, &nodes[row], "", "", &cells);
    return (DbRows){cells.count / SHOWN_WIDTH, SHOWN_WIDTH, (const char **)cells.items};
}

/* The views run their owner's code, which gains nothing if that role has the reader's rights. */
static bool
read_report(Db *db, const Service *service, Report *report)
{
    DbRows about = {0};
    if (!db_query(db,
                  "SELECT format('Database %I at %s', current_database(), now()::timestamptz(0)),"
                  " (SELECT pg_has_role(nspowner, current_user, 'MEMBER') FROM pg_namespace"
                  "  WHERE nspname = 'freshet')",
                  &about))
        return false;
    report->title = db_cell(&about, 0, 0);
    bool present = db_cell_true(&about, 0, 1);
    if ((present && !catalog_is_usable(db, &present)) ||
        (!present && !catalog_check(db, service, &present)))
        return false;
    return !present || (db_query(db, status_tables_sql, &report->tables) &&
                        db_query(db, status_problems_sql, &report->problems));
}

static void
print_report(FILE *output, Arena *arena, const Report *report)
{
    (void)fprintf(output, "%s\n\n", report->title);
    for (int row = 0; row < report->problems.count; row++) {
        (void)fprintf(output, "%s\n", db_cell(&report->problems, row, 0));
        if (db_cell(&report->problems, row, 1))
            (void)fprintf(output, "HINT:  %s\n", db_cell(&report->problems, row, 1));
        (void)fputc('\n', output);
    }
    DbRows tree = as_tree(arena, &report->tables);
    if (tree.count)
        print_table(output, arena, columns, numeric, &tree);
    else
        (void)fputs("There are no stream tables.\n", output);
}

static bool
take_report(Invocation *invocation, Report *report)
{
    Db *db = invocation->db;
    return db_end(db,
                  subcommand_begin(db) && read_report(db, &invocation->commands->service, report));
}

static bool
show(Invocation *invocation, FILE *output)
{
    Db *db = invocation->db;
    Report report = {0};
    if (!take_report(invocation, &report) &&
        !(libpq_stop_converting(db) && take_report(invocation, &report)))
        return false;
    print_report(output, db->arena, &report);
    return true;
}

/* What does not fit is cut, since scrolling would take the top of the report out of sight. */
static void
redraw(const char *frame)
{
    struct winsize size = {0};
    (void)ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    (void)fputs(CLEAR_SCREEN NO_WRAPPING, stdout);
    int hidden = 0;
    for (int line = 0; *frame; line++) {
        int length = (int)strcspn(frame, "\n");
        if (size.ws_row && line + 2 >= size.ws_row)
            hidden++;
        else
            (void)printf("%.*s\n", length, frame);
        frame += length + (frame[length] == '\n');
    }
    if (hidden)
        (void)printf("(lines that do not fit: %d)\n", hidden);
    (void)fputs(WRAPPING, stdout);
}

/* A failure is shown in place of the report, as a watcher must outlast a restart of the server. */
static void
show_frame(Invocation *invocation)
{
    char *frame = NULL;
    size_t length = 0;
    FILE *output = memory_checked(open_memstream(&frame, &length));
    if (!libpq_is_connected(invocation->db) || !show(invocation, output))
        (void)fprintf(output, "ERROR:  %s\n", invocation->error->message);
    (void)fclose(output);
    if (!subcommand_is_interrupted() && isatty(STDOUT_FILENO))
        redraw(frame);
    else if (!subcommand_is_interrupted())
        (void)printf("%s\n", frame);
    free(frame);
}

static void
reconnect(Invocation *invocation)
{
    Invocation lost = *invocation;
    if (subcommand_connect(invocation))
        libpq_close(lost.db);
    else
        invocation->db = lost.db;
}

bool
status_run(Invocation *invocation)
{
    if (!invocation->settings->watch.number)
        return show(invocation, stdout);
    Error *error = invocation->error;
    for (bool watching = true; watching;) {
        error->arena = invocation->db->arena = arena_new();
        if (!libpq_is_connected(invocation->db))
            reconnect(invocation);
        show_frame(invocation);
        watching = fflush(stdout) == 0 && subcommand_sleep(WATCH_SECONDS, error);
        arena_free(error->arena);
        *error = (Error){.arena = invocation->arena};
    }
    return true;
}
