/* Leaves out of a log the updates that change none of its columns. */
#ifndef DVM_CAPTURE_UPDATES_H
#define DVM_CAPTURE_UPDATES_H

#include "dvm/capture/log.h"

/* A row trigger's test that its update must be logged. */
const char *updates_row_matters(const Log *log);

/*
 * A statement trigger's code that runs `insert`, followed by `limit`, unless no row of its update
 * matters. It sets `written`.
 */
const char *updates_log_statement(const Log *log, const char *insert, const char *limit);

#endif
