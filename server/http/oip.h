/* The routes of the Open Inference Protocol, and those of SageMaker and Vertex AI, which carry its bodies
 * too. */
#ifndef SERVER_HTTP_OIP_H
#define SERVER_HTTP_OIP_H

#include "server/http/exchange.h"

/* These codecs work only on the call of an exchange. */
extern const Codec infer_codec;
/* Takes the bodies of both infer_codec and predict_codec. */
extern const Codec invocations_codec;

/* Whether a header says where the JSON of the body ends. */
bool infer_is_framed(Call *call);
/* For a reply that succeeded: those that say how its body is framed and compressed. */
void infer_add_headers(const Exchange *exchange, struct MHD_Response *response);
/* For a route that names no model: picks the only one that there is. */
bool invocations_choose_model(Exchange *exchange);

StatusCode answer_oip_server(Exchange *exchange);
StatusCode answer_oip_ready(Exchange *exchange);
StatusCode answer_oip_metadata(Exchange *exchange);
StatusCode answer_oip_config(Exchange *exchange);
StatusCode answer_oip_statistics(Exchange *exchange);
StatusCode answer_oip_index(Exchange *exchange);

bool prepare_oip_load(Exchange *exchange);
bool prepare_oip_unload(Exchange *exchange);
StatusCode answer_oip_load(Exchange *exchange);
StatusCode answer_oip_unload(Exchange *exchange);

#endif
