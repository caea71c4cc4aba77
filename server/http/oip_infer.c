/* What HTTP adds to an inference: the header that frames the body, and compression of the reply. */
#include "server/codec/predict.h"
#include "server/http/oip.h"
#include "server/oip/rest.h"

#include <stdio.h>
#include <zlib.h>

/* A smaller reply fits one packet anyway. */
enum { SMALLEST_COMPRESSED = 1024, GZIP_WRAPPER = 16, MEMORY_LEVEL = 8, MOST_PER_CALL = 1 << 30 };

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

static onnxd_error *infer_decode(Call *call) {
    const Headers *headers = &exchange_of(call)->headers;
    const char *text = headers->json_size ?: size_in_type(headers);
    if (!text)
        return oip_rest_decode(call, OIP_ONLY_JSON);
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 18 || !strchr("; \t", text[digits]))
        return invalid("%s must be a number of bytes, not '%.40s'", json_size_header, text);
    return oip_rest_decode(call, strtoll(text, NULL, 10));
}

/* The weight that Accept-Encoding gives a coding by name, or else `unnamed`. */
static double weight_of(const char *header, const char *coding, double unnamed) {
    for (const char *item = header; *(item += strspn(item, ", \t")); item += strcspn(item, ",")) {
        if (strcspn(item, ",; \t") == strlen(coding) && strncasecmp(item, coding, strlen(coding)) == 0) {
            const char *weight = memmem(item, strcspn(item, ","), "q=", 2);
            return weight ? strtod(weight + 2, NULL) : 1;
        }
    }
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

static onnxd_error *deflate_all(z_stream *stream, const Buffer *plain, Buffer *packed) {
    if (!buffer_resize(packed, deflateBound(stream, plain->size)))
        return buffer_check(packed);
    stream->next_in = (Bytef *)plain->data;
    stream->next_out = (Bytef *)packed->data;
    int result = Z_OK;
    while (result == Z_OK) {
        size_t left = plain->size - stream->total_in;
        stream->avail_in = smaller(left, MOST_PER_CALL);
        stream->avail_out = smaller(packed->capacity - stream->total_out, MOST_PER_CALL);
        result = deflate(stream, left <= MOST_PER_CALL ? Z_FINISH : Z_NO_FLUSH);
    }
    packed->size = stream->total_out;
    return result == Z_STREAM_END ? NULL : onnxd_error_new(ONNXD_INTERNAL, "zlib failed with %d", result);
}

static onnxd_error *compress_reply(Buffer *reply, bool gzip) {
    z_stream stream = {0};
    Buffer packed = {reply->budget};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + gzip * GZIP_WRAPPER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return out_of_memory();
    onnxd_error *error = deflate_all(&stream, reply, &packed);
    deflateEnd(&stream);
    buffer_free(reply);
    *reply = packed;
    return error;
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

static onnxd_error *infer_encode(Call *call) {
    Exchange *exchange = exchange_of(call);
    int64_t json_size;
    TRY(oip_rest_encode(call, exchange->spec.name, exchange->request.target.version->number, &json_size));
    if (json_size != OIP_ONLY_JSON)
        note_framing(exchange, json_size);
    if (call->reply.error || call->reply.size < SMALLEST_COMPRESSED)
        return NULL;
    exchange->reply_encoding = choose_encoding(exchange->headers.accept_encoding ?: "");
    return exchange->reply_encoding ? compress_reply(&call->reply, *exchange->reply_encoding == 'g') : NULL;
}

const Codec infer_codec = {infer_decode, infer_encode};

void infer_add_headers(const Exchange *exchange, struct MHD_Response *response) {
    if (exchange->reply_encoding)
        MHD_add_response_header(response, "Content-Encoding", exchange->reply_encoding);
    if (exchange->reply_json_size) {
        char size[24];
        snprintf(size, sizeof size, "%" PRId64, exchange->reply_json_size);
        MHD_add_response_header(response, json_size_header, size);
    }
}

static onnxd_error *invocations_decode(Call *call) {
    const Headers *headers = &exchange_of(call)->headers;
    bool is_oip = headers->json_size || size_in_type(headers) || oip_rest_recognizes(call);
    return is_oip ? infer_decode(call) : predict_codec.decode(call);
}

static onnxd_error *invocations_encode(Call *call) {
    return oip_notes(call) ? infer_encode(call) : predict_codec.encode(call);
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
