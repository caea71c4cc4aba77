#ifndef SERVER_REPOSITORY_LOCATE_H
#define SERVER_REPOSITORY_LOCATE_H

#include "config/model_settings.h"
#include "server/repository/source.h"

/* The file that a command's MODEL stands for: the path itself, or in a model's folder the highest version
 * that its settings allow. Free both results afterwards, also when it fails. */
Status model_locate(const char *path, const char *model_file, ModelSource *source, ModelSettings *settings);

#endif
