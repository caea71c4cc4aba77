/* The bodies of POST /v2/models/<name>/infer: JSON, which the raw bytes of some tensors may follow. */
#ifndef SERVER_PROTOCOLS_OIP_REST_H
#define SERVER_PROTOCOLS_OIP_REST_H

#include "server/protocols/oip/infer.h"

enum { OIP_ONLY_JSON = -1 };

extern const Protocol infer_protocol;
/* Whether a header says where the JSON of the body ends. */
bool infer_is_framed(const Job *job);

/* `json_size` is where the raw bytes begin, or OIP_ONLY_JSON. With 0 the body is a lone tensor. */
Status oip_rest_decode(Job *job, int64_t json_size);
/* Gives `*json_size` in the same way. */
Status oip_rest_encode(Job *job, const char *model_name, int64_t version, int64_t *json_size);
/* Whether a JSON body is this protocol's, where it could be one for :predict too. */
bool oip_rest_recognizes(Job *job);

/* The bodies of the repository's routes, which may be empty. */
Status oip_rest_read_index(Buffer *body, int max_nesting, bool *only_ready);
Status oip_rest_check_control(Buffer *body, int max_nesting);

#endif
