/* The console's page. It is the same for everyone and holds nothing of any model, so it needs no key: its
 * script asks the ordinary routes. The policy lets only that script and that style apply, by their hashes. */
#include "engine/json/text.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/console/console.h"

#include <gnutls/crypto.h>

#define FOLDER "server/protocols/console/"
#define THEN(file) EMBED_NEXT FOLDER file

EMBED(console_markup, FOLDER "page.html");
EMBED(console_style, FOLDER "page.css" THEN("results.css"));
/* One module, so one hash. The views' order is that of their tabs. */
/* clang-format off */
EMBED(console_script, FOLDER "script/elements.js"
      THEN("script/calls.js")
      THEN("script/curl.js")
      THEN("script/csv.js")
      THEN("script/upright.js")
      THEN("script/workbench.js")
      THEN("views/similarity.js")
      THEN("views/ranking.js")
      THEN("views/labels.js")
      THEN("views/entities.js")
      THEN("views/photo.js")
      THEN("views/generation.js")
      THEN("views/speech.js")
      THEN("views/table.js")
      THEN("views/tensors.js")
      THEN("script/metrics.js")
      THEN("script/plots.js")
      THEN("script/rollout.js")
      THEN("script/models.js")
      THEN("script/session.js"));
/* clang-format on */

/* Browsers put HTML first. Java's default Accept does too, but lacks the XHTML that browsers name. */
static bool is_wanted(const Job *job) {
    const char *accept = job_header(job, "Accept") ?: "";
    return !job->service->settings->no_console &&
           (strcasecmp(accept, "text/html") == 0 || strcasestr(accept, "text/html,application/xhtml+xml"));
}

static void allow_by_hash(Buffer *policy, const char *directive, const char *text) {
    char digest[32] = {0};
    Buffer quoted = {0};
    gnutls_hash_fast(GNUTLS_DIG_SHA256, text, strlen(text), digest);
    json_write_base64(&quoted, (String){digest, sizeof digest});
    if (!quoted.error)
        buffer_format(policy, "; %s 'sha256-%.*s'", directive, (int)quoted.size - 2, quoted.data + 1);
    buffer_free(&quoted);
}

static void add_policy(Job *job) {
    Buffer policy = {0};
    buffer_text(&policy, "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; "
                         "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'");
    allow_by_hash(&policy, "style-src", console_style);
    allow_by_hash(&policy, "script-src", console_script);
    buffer_char(&policy, 0);
    reply_header(job, "Content-Security-Policy", policy.error ? "default-src 'none'" : policy.data);
    buffer_free(&policy);
}

static void write_page(Job *job) {
    const char *head_end = strstr(console_markup, "</head>");
    buffer_append(&job->reply, console_markup, head_end - console_markup);
    buffer_format(&job->reply, "<style>%s</style>\n<script type=\"module\">%s</script>\n%s", console_style,
                  console_script, head_end);
    job->sink.type = "text/html; charset=utf-8";
    add_policy(job);
    reply_header(job, "X-Content-Type-Options", "nosniff");
    reply_header(job, "Cache-Control", "no-cache");
}

static void answer_root(Job *job) {
    reply_header(job, "Vary", "Accept");
    if (is_wanted(job))
        write_page(job);
    else
        buffer_text(&job->reply,
                    "{\"status\":\"alive\",\"name\":\"onnxd\",\"version\":\"" ONNXD_VERSION "\"}\n");
}

static const Route routes[] = {
    {"GET", "openapi.json", NULL, ACCESS_CLIENT, .answer = answer_openapi},
    {"GET", "", NULL, ACCESS_OPEN, .answer = answer_root},
    {0},
};

const RouteGroup console_routes = {routes};
