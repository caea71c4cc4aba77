/* The console's page. It is the same for everyone and holds nothing of any model, so it needs no key: its
 * script asks the ordinary routes. The policy lets only that script and that style apply, by their hashes. */
#include "engine/json/text.h"
#include "server/console/console.h"
#include "server/console/embed.h"

#include <gnutls/crypto.h>

EMBED(console_markup, "server/console/page.html");
EMBED(console_style, "server/console/page.css");
EMBED(console_script, "server/console/page.js");

static const char page_type[] = "text/html; charset=utf-8";

/* Browsers put HTML first. Java's default Accept does too, but lacks the XHTML that browsers name. */
bool console_is_wanted(const Exchange *exchange) {
    const char *accept = exchange->headers.accept ?: "";
    return !exchange->service->settings->no_console &&
           (strcasecmp(accept, "text/html") == 0 || strcasestr(accept, "text/html,application/xhtml+xml"));
}

StatusCode answer_console(Exchange *exchange) {
    Call *call = &exchange->request.call;
    const char *head_end = strstr(console_markup, "</head>");
    buffer_append(&call->reply, console_markup, head_end - console_markup);
    buffer_format(&call->reply, "<style>%s</style>\n<script type=\"module\">%s</script>\n%s", console_style,
                  console_script, head_end);
    call->reply_type = page_type;
    return STATUS_OK;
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

static void add_policy(struct MHD_Response *response) {
    Buffer policy = {0};
    buffer_text(&policy, "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; "
                         "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'");
    allow_by_hash(&policy, "style-src", console_style);
    allow_by_hash(&policy, "script-src", console_script);
    buffer_char(&policy, 0);
    MHD_add_response_header(response, "Content-Security-Policy",
                            policy.error ? "default-src 'none'" : policy.data);
    buffer_free(&policy);
}

void console_add_headers(const Exchange *exchange, struct MHD_Response *response) {
    if (!exchange->route || *exchange->route->path)
        return;
    MHD_add_response_header(response, "Vary", "Accept");
    if (exchange->request.call.reply_type != page_type)
        return;
    add_policy(response);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Cache-Control", "no-cache");
}
