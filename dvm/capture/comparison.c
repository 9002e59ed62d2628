/*
 * Capture by comparison. The copy is a stage of the stream table, so there is nothing to install.
 */
#include "dvm/capture/driver.h"

static bool
inspect(Db *db, const char *owner_schema, Capture *capture)
{
    (void)db;
    (void)owner_schema;
    capture->name = NULL;
    return true;
}

const CaptureDriver comparison_driver = {"comparison", .inspect = inspect};
