/* The prediction route of SageMaker and Vertex AI, which names neither a model nor a protocol. */
#include "server/codec/predict.h"
#include "server/http/oip.h"
#include "server/oip/rest.h"

#include <stdio.h>

static Status invocations_decode(Call *call) {
    bool is_oip = infer_is_framed(call) || oip_rest_recognizes(call);
    return is_oip ? infer_codec.decode(call) : predict_codec.decode(call);
}

static Status invocations_encode(Call *call) {
    return oip_notes(call) ? infer_codec.encode(call) : predict_codec.encode(call);
}

const Codec invocations_codec = {invocations_decode, invocations_encode};

static void note_name(const Model *model, void *user) {
    Exchange *exchange = user;
    if (!exchange->spec.name)
        snprintf(exchange->path, sizeof exchange->path, "%s", model->name);
    exchange->spec = (ModelSpec){exchange->path, ANY_VERSION};
}

bool invocations_choose_model(Exchange *exchange) {
    size_t count = repository_visit(exchange->service->repository, NULL, note_name, exchange);
    if (count == 1)
        return true;
    exchange->spec.name = NULL;
    return fail(&exchange->request.failure, STATUS_NOT_FOUND,
                "this route needs the daemon to serve one model, but it has %zu%s", count,
                count ? "; choose one with --model-name" : "");
}
