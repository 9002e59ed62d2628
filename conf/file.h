/* Reads settings from an INI file. */
#ifndef CONF_FILE_H
#define CONF_FILE_H

#include "conf/settings.h"

/* An error names the file, and the line if there is one. Not thread-safe. */
bool file_load(Settings *settings, const char *path, Error *error);

#endif
