/* Replies of routes that run no model, which several protocols share. */
#ifndef SERVER_PROTOCOLS_COMMON_ANSWERS_H
#define SERVER_PROTOCOLS_COMMON_ANSWERS_H

#include "server/serving/job.h"

#include <cJSON.h>

/* Makes `json`, which it consumes, the reply. */
void reply_json(Job *job, cJSON *json);
/* Returns `item`, which it consumes, or NULL without memory. */
cJSON *reply_append(cJSON *array, cJSON *item);

void answer_model_list(Job *job);
void answer_model_list_with_openai_keys(Job *job);
void add_openai_model_keys(cJSON *object, const char *name);
/* 200 or 503, with the reason. */
void answer_readiness(Job *job, bool ready);

#endif
