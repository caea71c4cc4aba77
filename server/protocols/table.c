#include "server/protocols/table.h"

extern const RouteGroup hosting_routes, tensorflow_routes, tensorflow_grpc_routes, oip_routes,
    oip_grpc_routes, openai_embeddings_routes, cohere_routes, tei_routes, huggingface_routes, daemon_routes,
    reflection_routes, console_routes, generation_routes, audio_routes;

const RouteGroup *const route_table[] = {
    &hosting_routes, /* first, since a hosting platform may choose any paths */
    &tensorflow_routes,
    &tensorflow_grpc_routes,
    &oip_routes,
    &oip_grpc_routes,
    &openai_embeddings_routes,
    &generation_routes,
    &audio_routes,
    &cohere_routes,
    &tei_routes,
    &huggingface_routes,
    &daemon_routes,
    &reflection_routes,
    &console_routes,
    NULL,
};
