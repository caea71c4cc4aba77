/* The request's headers, in one walk. libmicrohttpd is lenient about where a body ends, which would let a
 * request be smuggled past a proxy, so anything doubtful is refused here. */
#include "server/base/words.h"
#include "server/transport/http/exchange.h"

typedef struct {
    Headers *headers;
    Buffer *all;
    const char *length, *transfer_encoding, *problem;
} HeaderWalk;

#define IS(text) (size == sizeof(text) - 1 && strcasecmp(name, text) == 0)

static void note_framing(HeaderWalk *walk, const char **field, const char *value) {
    if (walk->length || walk->transfer_encoding)
        walk->problem = "send one Content-Length or one Transfer-Encoding, not several or both";
    *field = value;
}

static bool is_printable_word(const char *text) {
    while (*text > ' ' && *text <= '~')
        text++;
    return !*text;
}

/* libmicrohttpd 0.9 appends a continuation line to a copy of the name, which then lies after its value. */
static bool is_folded(const char *name, const char *value) {
    return MHD_VERSION < 0x01000000 && (uintptr_t)value < (uintptr_t)name;
}

static enum MHD_Result note_header(void *user, enum MHD_ValueKind kind, const char *name, size_t size,
                                   const char *value, size_t value_size) {
    (void)kind;
    HeaderWalk *walk = user;
    Headers *headers = walk->headers;
    if (!value || !is_printable_word(name))
        walk->problem = "a header's name has white space or a control character in it";
    else if (is_folded(name, value) || memchr(value, '\r', value_size))
        walk->problem = "a header has a line break in it; write each on one line";
    else if (IS("Content-Length"))
        note_framing(walk, &walk->length, value);
    else if (IS("Transfer-Encoding"))
        note_framing(walk, &walk->transfer_encoding, value);
    else if (IS("Content-Encoding"))
        headers->encoding = value;
    else if (IS("Expect"))
        headers->expects_continue = strcasecmp(value, "100-continue") == 0;
    else if (IS("Host"))
        headers->host = value;
    else if (IS("Origin"))
        headers->origin = value;
    else if (IS("X-Request-Id"))
        headers->request_id = value;
    else if (IS("x-ms-client-request-id"))
        headers->client_request_id = value;
    if (value)
        header_list_add(walk->all, name, value);
    return MHD_YES;
}

static bool can_be_echoed(const char *id) {
    size_t size = 0;
    while (id && id[size] >= ' ' && id[size] <= '~')
        size++;
    return size && size <= LONGEST_ID && !id[size];
}

static void choose_id(Exchange *exchange) {
    if (!can_be_echoed(exchange->headers.client_request_id))
        exchange->headers.client_request_id = NULL;
    if (can_be_echoed(exchange->headers.request_id)) {
        memcpy(exchange->job->id, exchange->headers.request_id, strlen(exchange->headers.request_id) + 1);
        return;
    }
    uint64_t count = atomic_fetch_add_explicit(&exchange->http->id_count, 1, memory_order_relaxed);
    char *at = mempcpy(exchange->job->id, exchange->http->id_prefix, sizeof exchange->http->id_prefix - 1);
    for (int shift = 44; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[count >> shift & 15];
    *at = 0;
}

bool headers_read(Exchange *exchange) {
    Headers *headers = &exchange->headers;
    HeaderWalk walk = {headers, &exchange->job->headers};
    MHD_get_connection_values_n(exchange->owner->handle, MHD_HEADER_KIND, note_header, &walk);
    header_list_add(walk.all, ":method", exchange->method);
    header_list_add(walk.all, ":path", exchange->url);
    choose_id(exchange);
    if (walk.transfer_encoding && strcasecmp(walk.transfer_encoding, "chunked") != 0)
        walk.problem = "the only Transfer-Encoding is chunked; for gzip, use Content-Encoding";
    /* libmicrohttpd has refused a length that is not a number, and one too large saturates here. */
    headers->length = walk.transfer_encoding ? UNKNOWN_SIZE
                      : walk.length          ? strtoll(walk.length, NULL, 10)
                                             : 0;
    if (!walk.transfer_encoding && headers->length < 0)
        walk.problem = "Content-Length is negative";
    return !walk.problem || fail(&exchange->job->failure, STATUS_BAD_REQUEST, "%s", walk.problem);
}

/* Some clients put the character set here. */
static bool changes_nothing(Preference coding) {
    return !coding.name.size || preference_is(coding, "identity") || preference_is(coding, "utf-8") ||
           preference_is(coding, "utf8");
}

bool headers_check_encoding(Exchange *exchange) {
    const char *rest = exchange->headers.encoding;
    for (Preference coding; preference_take(&rest, &coding);) {
        if (changes_nothing(coding))
            continue;
        bool is_known = preference_is(coding, "gzip") || preference_is(coding, "x-gzip") ||
                        preference_is(coding, "deflate");
        if (!is_known || exchange->job->compressed)
            return fail(&exchange->job->failure, STATUS_UNKNOWN_ENCODING,
                        "Content-Encoding '%.100s' is not supported: use gzip, deflate or none",
                        exchange->headers.encoding);
        exchange->job->compressed = true;
    }
    return true;
}
