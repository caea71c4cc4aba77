/* What HTTP adds to an inference: the header that frames the body, and compression of the reply. */
#include "server/base/words.h"
#include "server/http/oip.h"
#include "server/oip/rest.h"

#include <stdio.h>

/* A smaller reply fits one packet anyway. */
enum { SMALLEST_COMPRESSED = 1024 };

static const char json_size_header[] = "Inference-Header-Content-Length";
/* SageMaker drops headers that it does not know, so Triton's clients put the size in the type. */
#define SAGEMAKER_TYPE "application/vnd.sagemaker-triton.binary+json"
#define SAGEMAKER_SIZE "json-header-size="

static Exchange *exchange_of(Call *call) {
    return CONTAINER_OF(call, Exchange, request.call);
}

/* The text of the size, or NULL. */
static const char *size_in_type(const Headers *headers) {
    const char *parameter = strcasestr(headers->content_type ?: "", SAGEMAKER_SIZE);
    return parameter ? parameter + strlen(SAGEMAKER_SIZE) : NULL;
}

static Status infer_decode(Call *call) {
    const Headers *headers = &exchange_of(call)->headers;
    const char *text = headers->json_size ?: size_in_type(headers);
    if (!text)
        return oip_rest_decode(call, OIP_ONLY_JSON);
    int64_t size = digits_read((String){text, strcspn(text, "; \t")});
    if (size < 0)
        return invalid_input("%s must be a number of bytes, not '%.40s'", json_size_header, text);
    return oip_rest_decode(call, size);
}

/* The weight that Accept-Encoding gives a coding by name, or else `unnamed`. */
static double weight_of(const char *header, const char *coding, double unnamed) {
    for (Preference item; preference_take(&header, &item);)
        if (preference_is(item, coding))
            return item.weight;
    return unnamed;
}

/* NULL for none. */
static const char *choose_encoding(const char *header) {
    double others = weight_of(header, "*", 0), identity = weight_of(header, "identity", others);
    double gzip = weight_of(header, "gzip", others), zlib = weight_of(header, "deflate", others);
    if (gzip > 0 && gzip >= zlib && gzip >= identity)
        return "gzip";
    return zlib > 0 && zlib >= identity ? "deflate" : NULL;
}

static void note_framing(Exchange *exchange, int64_t json_size) {
    Call *call = &exchange->request.call;
    exchange->reply_json_size = json_size;
    call->reply_type = "application/octet-stream";
    if (size_in_type(&exchange->headers)) {
        snprintf(exchange->reply_type, sizeof exchange->reply_type,
                 SAGEMAKER_TYPE ";" SAGEMAKER_SIZE "%" PRId64, json_size);
        call->reply_type = exchange->reply_type;
    }
}

static Status infer_encode(Call *call) {
    Exchange *exchange = exchange_of(call);
    int64_t json_size;
    TRY(oip_rest_encode(call, exchange->spec.name, exchange->request.target.version->number, &json_size));
    if (json_size != OIP_ONLY_JSON)
        note_framing(exchange, json_size);
    if (call->reply.error || call->reply.size < SMALLEST_COMPRESSED)
        return NULL;
    exchange->reply_encoding = choose_encoding(exchange->headers.accept_encoding);
    return exchange->reply_encoding ? body_deflate(&call->reply, *exchange->reply_encoding == 'g') : NULL;
}

const Codec infer_codec = {infer_decode, infer_encode};

bool infer_is_framed(Call *call) {
    const Headers *headers = &exchange_of(call)->headers;
    return headers->json_size || size_in_type(headers);
}

void infer_add_headers(const Exchange *exchange, struct MHD_Response *response) {
    if (exchange->reply_encoding)
        MHD_add_response_header(response, "Content-Encoding", exchange->reply_encoding);
    if (exchange->reply_json_size)
        MHD_add_response_header(response, json_size_header, digits_of(exchange->reply_json_size).text);
}
