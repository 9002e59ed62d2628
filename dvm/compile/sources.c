/* The one place where a relation's capture method is turned into its implementation. */
#include "dvm/compile/sources.h"

#include <string.h>

#include "dvm/capture/capture.h"

static const CaptureDriver *
driver_of(const Relation *relation)
{
    static const CaptureDriver *const drivers[] = {[CAPTURE_TRIGGERS] = &triggers_driver,
                                                   [CAPTURE_PROXY] = &proxy_driver,
                                                   [CAPTURE_COMPARISON] = &comparison_driver};
    return drivers[relation->capture];
}

List
sources_compared(const Compiler *compiler)
{
    const List *relations = &compiler->inventory.glossary.relations;
    List compared = {0};
    for (int i = 0; i < relations->count; i++)
        if (!driver_of(relations->items[i])->logs_every_write)
            list_add(compiler->arena, &compared, relations->items[i]);
    return compared;
}

static Capture *
add_capture(Compiler *compiler, const Relation *relation, bool only)
{
    Capture *capture = arena_make(compiler->arena, Capture);
    *capture = (Capture){driver_of(relation), relation->oid, relation->name, .only = only,
                         .immediate = compiler->immediate && !compiler->definition->suspended};
    list_add(compiler->arena, &compiler->captures, capture);
    return capture;
}

static bool
is_captured(const Compiler *compiler, const Relation *relation)
{
    for (int i = 0; i < compiler->captures.count; i++)
        if (strcmp(((Capture *)compiler->captures.items[i])->source, relation->oid) == 0)
            return true;
    return false;
}

static Wanted *
wanted_of(Arena *arena, const Attribute *attribute)
{
    Wanted *wanted = arena_make(arena, Wanted);
    *wanted = (Wanted){attribute->name,
                       attribute->before
                           ? arena_printf(arena, "%s$1%s", attribute->before, attribute->after)
                           : NULL,
                       attribute->argument_type, attribute->result_type};
    return wanted;
}

/*
 * A source with no stage logs no column. Its writes still matter: any of them makes a recomputed
 * table due, and a replica's may break the constraint by which the optimizer removed it.
 */
static void
list_captures(Compiler *compiler)
{
    const Plan *plan = compiler->program.plan;
    for (int i = 0; plan && i < plan->stages.count; i++) {
        const Stage *stage = plan->stages.items[i];
        if (!stage_is_source(stage))
            continue;
        Capture *capture = add_capture(compiler, stage->source.relation, stage->source.only);
        for (int j = 0; j < stage->fields.count; j++)
            list_add(compiler->arena, &capture->columns,
                     wanted_of(compiler->arena, ((Field *)stage->fields.items[j])->attribute));
    }
    const List *relations = &compiler->inventory.glossary.relations;
    for (int i = 0; compiler->tracked && i < relations->count; i++) {
        const Relation *relation = relations->items[i];
        if (!relation->is_view && !is_captured(compiler, relation))
            add_capture(compiler, relation, false)->every_update = !plan;
    }
}

bool
sources_inspect(Compiler *compiler, List *missing)
{
    list_captures(compiler);
    if (!capture_inspect(compiler->db, compiler->definition->owner_schema, &compiler->captures))
        return false;
    for (int i = 0; i < compiler->captures.count; i++) {
        Capture *capture = compiler->captures.items[i];
        if (capture->script)
            list_add(compiler->arena, missing, capture);
    }
    return true;
}

void
sources_connect(Compiler *compiler)
{
    Program *program = &compiler->program;
    for (int i = 0; i < compiler->captures.count; i++) {
        const Capture *capture = compiler->captures.items[i];
        if (capture->name)
            list_add(compiler->arena, &program->logs, capture->name);
        list_extend(compiler->arena, &program->log_tables, &capture->tables);
    }
    Plan *plan = program->plan;
    int next = 0;
    for (int i = 0; plan && i < plan->stages.count; i++) {
        Stage *stage = plan->stages.items[i];
        if (!stage_is_source(stage))
            continue;
        const Capture *capture = compiler->captures.items[next++];
        stage->source.log = capture->name;
        for (int j = 0; j < capture->logged.count; j++)
            ((Field *)stage->fields.items[j])->logged = capture->logged.items[j];
    }
}
