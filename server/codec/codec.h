/* A protocol is a codec: it turns a body into a model's inputs, and the outputs into a reply. It knows
 * nothing of sockets, threads or queues, and may be called on any thread. */
#ifndef SERVER_CODEC_CODEC_H
#define SERVER_CODEC_CODEC_H

#include "server/base/values.h"

typedef struct {
    size_t max_body;
    int max_nesting, max_rank;
} Limits;

/* The data of one prediction. */
typedef struct {
    const onnxd_signature *signature;
    const Limits *limits;
    onnxd_budget *budget;

    Buffer body;                       /* terminated; decoding may overwrite it */
    const char *content_type, *accept; /* as the client sent them, or NULL */

    Values inputs;
    bool *wanted; /* per output, or NULL for all */
    int dialect;  /* the codec's own note of how to answer; 0 until it knows */
    void *notes;  /* more of the codec's own, from onnxd_alloc, or NULL */
    bool raw;     /* every input came as raw bytes, so the outputs go that way */

    Values outputs;
    Buffer reply;
    const char *reply_type; /* static */
} Call;

typedef struct {
    Status (*decode)(Call *call);
    Status (*encode)(Call *call);
} Codec;

/* Runs the codec's decoder, checks what it produced, fits its shapes to the model's, and frees the body. */
Status call_decode(Call *call, const Codec *codec);
/* Runs the codec's encoder, and frees the values. */
Status call_encode(Call *call, const Codec *codec);
void call_free(Call *call);

/* For codecs. */

/* Its error lists the inputs that exist. */
Status call_find_input(const Call *call, String name, size_t *index);
Status call_want_output(Call *call, String name);
Status call_check_rank(const Call *call, size_t rank);
/* Names the first required input that has no value. */
Status call_check_complete(const Call *call);
/* An error that ends with the names, types and shapes of the model's inputs. */
__attribute__((format(printf, 2, 3))) Status call_input_error(const Call *call, const char *format, ...);
/* For protocols that carry only tensors: a map becomes its values, a sequence of maps [N, keys], and an
 * absent optional is dropped. */
Status call_outputs_as_tensors(Call *call);

/* Replaces a gzip, zlib or bare deflate body by what it holds, if that is within `max_size`. */
Status body_inflate(Buffer *body, size_t max_size);
/* Replaces a body by its compressed form. */
Status body_deflate(Buffer *body, bool gzip);

#endif
