/* The log of a source's touched keys, which the proxy's rewritten statements fill. */
#ifndef DVM_CAPTURE_KEYS_H
#define DVM_CAPTURE_KEYS_H

#include "dvm/capture/capture.h"

/* Makes the log unless it is there, and sets capture->name. It takes no lock on the source. */
bool keys_install(Db *db, const char *owner_schema, Capture *capture) DB_CHECKED;

/* Returns statements. */
const char *keys_drop(Arena *arena, const char *owner_schema, const char *name);

#endif
