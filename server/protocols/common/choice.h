/* For Route.choose, on routes whose path names no model. */
#ifndef SERVER_PROTOCOLS_COMMON_CHOICE_H
#define SERVER_PROTOCOLS_COMMON_CHOICE_H

#include "server/serving/job.h"

/* The daemon's only model, or else its only one that has the task; NULL means any task but plain tensors. */
bool choose_only_model_for(Job *job, const Task *task);
/* The model that "model" names in the parsed body. An unknown name is a 404 that lists the known ones.
 * Without a name, as above. */
bool choose_model_of_body(Job *job, const Task *task);

#endif
