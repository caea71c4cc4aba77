/* What HTTP adds to an inference: the header that frames the body, and compression of the reply. */
#include "server/base/words.h"
#include "server/protocols/oip/rest.h"

static const char json_size_header[] = "Inference-Header-Content-Length";
/* SageMaker drops headers that it does not know, so Triton's clients put the size in the type. */
#define SAGEMAKER_TYPE "application/vnd.sagemaker-triton.binary+json"
#define SAGEMAKER_SIZE "json-header-size="

/* The text of the size, or NULL. */
static const char *size_in_type(const Job *job) {
    const char *parameter = strcasestr(job_header(job, "Content-Type") ?: "", SAGEMAKER_SIZE);
    return parameter ? parameter + strlen(SAGEMAKER_SIZE) : NULL;
}

static const char *stated_size(const Job *job) {
    return job_header(job, json_size_header) ?: size_in_type(job);
}

bool infer_is_framed(const Job *job) {
    return stated_size(job);
}

static Status decode(Job *job) {
    const char *text = stated_size(job);
    int64_t size = text ? digits_read((String){text, strcspn(text, "; \t")}) : OIP_ONLY_JSON;
    if (text && size < 0)
        return invalid_input("%s must be a number of bytes, not '%.40s'", json_size_header, text);
    return oip_rest_decode(job, size);
}

static Status encode(Job *job) {
    int64_t json_size;
    reply_may_compress(job);
    TRY(oip_rest_encode(job, job->spec.name, job->target.version->number, &json_size));
    if (json_size == OIP_ONLY_JSON)
        return OK;
    reply_header(job, json_size_header, digits_of(json_size).text);
    job->sink.type = "application/octet-stream";
    return size_in_type(job) ? arena_format(&job->arena, &job->sink.type,
                                            SAGEMAKER_TYPE ";" SAGEMAKER_SIZE "%" PRId64, json_size)
                             : OK;
}

const Protocol infer_protocol = {.decode = decode, .event = encode};
