/* Triton's repository extension: the index, and loading and unloading by name.
 *
 * To load or unload, a route's `choose` calls oip_control_check_parameter for each parameter and then
 * oip_control_begin, and its `answer` calls oip_control_end. */
#ifndef SERVER_PROTOCOLS_OIP_CONTROL_H
#define SERVER_PROTOCOLS_OIP_CONTROL_H

#include "server/serving/service.h"

typedef struct {
    const char *name;
    int64_t version;
    const char *state;  /* "READY", "LOADING" or "UNAVAILABLE" */
    const char *reason; /* or "" */
} OipIndexEntry;

typedef void OipIndexVisit(const OipIndexEntry *entry, void *user);

/* Shows every version, under the repository's lock. */
void oip_index(Service *service, bool only_ready, OipIndexVisit *visit, void *user);

typedef enum { OIP_LOAD, OIP_UNLOAD } OipAction;

/* Refuses a config or a file: a request can only name what the repository already holds. */
Status oip_control_check_parameter(String key);
/* Fails without --model-control. */
bool oip_control_begin(Service *service, OipAction action, const char *name, Failure *failure);
/* Whether the model is now as asked. */
bool oip_control_end(Service *service, OipAction action, const char *name, Failure *failure);

#endif
