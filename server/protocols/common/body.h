/* Request bodies that are one JSON object, read as a tree. The tree lasts until the task has prepared. */
#ifndef SERVER_PROTOCOLS_COMMON_BODY_H
#define SERVER_PROTOCOLS_COMMON_BODY_H

#include "engine/json/tree.h"
#include "server/serving/job.h"

/* For Protocol.parse, or for `decode` where the model is known first. */
Status body_parse(Job *job);

static inline const Json *body_of(const Job *job) {
    return job->message;
}

/* "\"key\" must be <wanted>, but it is a string", or "but it is missing" for NULL. */
Status field_mismatch(const char *key, const char *wanted, const Json *value);

/* These leave *value as it is when the member is missing or null, or `object` is NULL. */
Status field_bool(const Json *object, const char *key, bool *value);
/* 3.0 is as good as 3. */
Status field_integer(const Json *object, const char *key, int64_t least, int64_t most, int64_t *value);
Status field_number(const Json *object, const char *key, double least, double most, double *value);
Status field_text(const Json *object, const char *key, String *value);
/* The index among `names`, which end with NULL, whatever the case of its letters. */
Status field_choice(const Json *object, const char *key, const char *const *names, int *value);
/* For a member that is an object or an array. */
Status field_of_kind(const Json *object, const char *key, JsonKind kind, const Json **value);

#endif
