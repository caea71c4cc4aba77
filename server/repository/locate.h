#ifndef SERVER_REPOSITORY_LOCATE_H
#define SERVER_REPOSITORY_LOCATE_H

#include "server/base/files.h"

/* The file that a command's MODEL stands for: the path itself, or in a model's folder the highest version
 * that its settings allow. */
Status model_locate(const char *path, Path *file);

#endif
