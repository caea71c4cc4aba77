/* Passing a reply to the sink in pieces as it is written. Between pieces the writer gives way to other models
 * and stops at the deadline. Unless the job streams, the sink begins only with the last piece: a reply that
 * fails half way then gets its true status, and not a 200 that breaks off. */
#include "engine/json/text.h"
#include "server/base/words.h"
#include "server/serving/stages.h"

/* A smaller reply fits one packet anyway. */
enum { SMALLEST_COMPRESSED = 1024 };

static Status pass_compressed(Job *job, bool is_last) {
    const Buffer *reply = &job->reply;
    size_t done = 0;
    do {
        String slice = {reply->data + done, smaller(reply->size - done, BUFFER_PIECE)};
        Buffer packed = {job->budget};
        done += slice.size;
        Status error = deflater_write(job->deflater, slice, is_last && done == reply->size, &packed)
                           ?: sink_write(&job->sink, &packed);
        buffer_free(&packed);
        TRY(error);
        if (done < reply->size)
            TRY(checkpoint_pass(job_checkpoint(job)));
    } while (done < reply->size);
    job->reply.size = 0;
    return OK;
}

static Status pass_on(Job *job, bool is_last) {
    TRY(buffer_check(&job->reply));
    if (!job->deflater || (is_last && reply_size(job) < SMALLEST_COMPRESSED))
        return sink_write(&job->sink, &job->reply);
    if (is_last)
        reply_header(job, "Content-Encoding", deflater_coding(job->deflater));
    return pass_compressed(job, is_last);
}

/* A route that runs no model may write under the repository's lock. If it gave its worker away, the work that
 * took it could wait for that lock for ever. */
static Status spill(Buffer *reply) {
    Job *job = CONTAINER_OF(reply, Job, reply);
    TRY(pass_on(job, false));
    return route_runs_model(job->route) ? checkpoint_pass(job_checkpoint(job)) : OK;
}

void reply_open(Job *job) {
    job->reply.spill = spill;
}

size_t reply_size(const Job *job) {
    return job->reply.size + (job->deflater ? deflater_consumed(job->deflater) : job->sink.size);
}

void reply_expect(Job *job, size_t size) {
    if (size > BUFFER_PIECE && !job->reply.error &&
        !(job->reply.error = onnxd_budget_charge(job->budget, size)))
        onnxd_budget_refund(job->budget, size);
    buffer_resize(&job->reply, smaller(size, BUFFER_PIECE));
}

/* The weight that Accept-Encoding gives a coding by name, or else `unnamed`. */
static double weight_of(const char *header, const char *coding, double unnamed) {
    for (Preference item; preference_take(&header, &item);)
        if (preference_is(item, coding))
            return item.weight;
    return unnamed;
}

void reply_may_compress(Job *job) {
    const char *header = job_header(job, "Accept-Encoding");
    double others = weight_of(header, "*", 0), identity = weight_of(header, "identity", others);
    double gzip = weight_of(header, "gzip", others), zlib = weight_of(header, "deflate", others);
    double best = MAX(gzip, zlib);
    if (best > 0 && best >= identity && !job->streams && !job->reply.error)
        job->reply.error = deflater_new(gzip >= zlib, &job->deflater);
}

static void name_version(Job *job) {
    if (job->target.version && !job->sink.is_streamed)
        job->answering_version = digits_of(job->target.version->number);
}

Status reply_flush(Job *job) {
    name_version(job);
    TRY(pass_on(job, false));
    if (job->sink.is_streamed || !job->sink.size) /* until it has begun, a failure still gets its status */
        return OK;
    TRY(buffer_check(&job->sink.headers));
    sink_begin(&job->sink);
    return OK;
}

void reply_begin_error(Job *job) {
    buffer_text(&job->reply, "{\"error\":");
    json_write_string(&job->reply, string_of(onnxd_error_message(job->failure.error)));
}

/* The request's own budget may be what ran out. But a failure may repeat an id of any size, and lie unread.
 */
static bool write_failure(Job *job) {
    const Protocol *protocol = job->protocol;
    buffer_free(&job->reply);
    job->reply = (Buffer){job->payer};
    if (!job->sink.is_streamed) {
        sink_clear(&job->sink);
        job->sink.status = job->failure.status;
    }
    if (protocol && protocol->fail) {
        (protocol->fail)(job);
    } else if (job->over_grpc || job->sink.is_streamed) {
        return false;
    } else {
        reply_begin_error(job);
        buffer_text(&job->reply, "}\n");
    }
    Status error = buffer_check(&job->reply) ?: sink_write(&job->sink, &job->reply);
    onnxd_error_free(error);
    return !error;
}

bool reply_close(Job *job) {
    name_version(job);
    if (!job->failure.error) {
        Status error = pass_on(job, true) ?: job->sink.is_streamed ? OK : buffer_check(&job->sink.headers);
        job_succeeds(job, onnxd_error_wrap(error, "the reply"));
    }
    if (job->over_grpc && job->sink.size > INT32_MAX)
        fail(&job->failure, STATUS_TOO_LARGE, "the reply is larger than the 2 GiB that protobuf allows");
    return !job->failure.error || write_failure(job);
}
