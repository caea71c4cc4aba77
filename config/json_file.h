#ifndef CONFIG_JSON_FILE_H
#define CONFIG_JSON_FILE_H

#include "config/settings.h"

#include <cJSON.h>

/* The JSON object that a small file holds, in which no key appears twice; or NULL and a complaint. */
cJSON *json_file_read(const char *path, Complaint *complaint);

#endif
