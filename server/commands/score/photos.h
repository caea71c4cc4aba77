/* For a model that takes photos, a row names a file. Only the command reads those, never the daemon. */
#ifndef SERVER_COMMANDS_SCORE_PHOTOS_H
#define SERVER_COMMANDS_SCORE_PHOTOS_H

#include "server/serving/job.h"

/* Writes CSV with the column `file`: the photos in and below the folder, sorted, but for hidden ones. */
Status photos_list(const char *folder, Buffer *table);
/* Puts each file's contents in place of its name, in the inputs of the job's task. */
Status photos_read(Job *job);

#endif
