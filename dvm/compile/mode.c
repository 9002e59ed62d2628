/* What stands in the way of each refresh mode, and how a user is told. */
#include "dvm/compile/mode.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/compile/build.h"
#include "dvm/compile/sources.h"

static const char *
unsupported_reason(const Compiler *compiler)
{
    const Inventory *inventory = &compiler->inventory;
    List compared = sources_compared(compiler);
    if (inventory->obstacle || !compiler->immediate)
        return inventory->obstacle;
    if (strcmp(compiler->definition->capture, "proxy") == 0)
        return "That takes triggers, and its capture is 'proxy'.";
    if (inventory->uses_clock)
        return "It uses the clock, which moves when nobody writes.";
    return compared.count
               ? arena_printf(compiler->arena, "It reads %s, which cannot have triggers.",
                              ((Relation *)compared.items[0])->name)
               : NULL;
}

static bool
refuse(const Compiler *compiler, bool denied)
{
    Error *error = compiler->db->error;
    error_set(error, denied ? SQLSTATE_INSUFFICIENT_PRIVILEGE : SQLSTATE_FEATURE_NOT_SUPPORTED,
              "stream table \"%s\" cannot be maintained %s", compiler->definition->title,
              compiler->immediate ? "immediately" : "incrementally");
    error_detail(error, "%s", compiler->reason);
    return error_hint(error, "%sse refresh_mode = 'auto' to %s it on a schedule.",
                      denied ? "Grant that, or u" : "U",
                      compiler->immediate ? "refresh" : "recompute");
}

bool
mode_choose(Compiler *compiler)
{
    Arena *arena = compiler->arena;
    Inventory *inventory = &compiler->inventory;
    const Definition *definition = compiler->definition;
    compiler->reason = unsupported_reason(compiler);
    bool denied = !compiler->reason && inventory->privilege;
    if (denied)
        compiler->reason = arena_printf(
            arena, "Capturing changes needs privilege %s%s.", inventory->privilege,
            *inventory->privilege == 'T' && !compiler->immediate ? ", or capture = 'proxy'" : "");
    compiler->tracked = !compiler->reason;
    if (strcmp(definition->refresh_mode, "full") == 0) {
        compiler->tracked &= strcmp(definition->schedule, "continuous") == 0;
        compiler->reason = "Its refresh_mode is 'full'.";
    }
    const char *problem = compiler->reason ? NULL : inventory->own_parsing;
    if (!compiler->reason && !problem &&
        (!inventory_read_texts(compiler->db, inventory, program_relation(&compiler->program, "0"),
                               &problem) ||
         (!problem && !build_stages(compiler->db, inventory, &compiler->program, &problem))))
        return false;
    if (problem)
        compiler->reason =
            arena_printf(arena, "It cannot be taken apart into stages: %s.", problem);
    compiler->tracked &= compiler->program.plan || !sources_compared(compiler).count;
    return !compiler->reason || name_among(definition->refresh_mode, "auto full") ||
           refuse(compiler, denied);
}
