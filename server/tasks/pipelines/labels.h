/* The names of a model's classes, and their scores. */
#ifndef SERVER_TASKS_PIPELINES_LABELS_H
#define SERVER_TASKS_PIPELINES_LABELS_H

#include "server/tasks/pipelines/pipeline.h"

/* From labels.txt, config.json or Ultralytics' metadata, in that order. There may be none. */
Status labels_read(Pipeline *pipeline, ModelFolder *folder);
/* Fails if there are labels, but not for that many classes, unless that is 0 for unknown. */
Status labels_check(const Pipeline *pipeline, size_t classes);
/* A class without a name is LABEL_<number>, as in transformers. */
Status label_of(Job *job, size_t number, String *label);

void scores_of(ScoreFunction function, const float *logits, size_t count, float *scores);
/* The first of the highest. */
size_t best_of(const float *scores, size_t count);

#endif
