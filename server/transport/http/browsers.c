/* Keeps web pages out. A page can make a browser POST anywhere, which Origin gives away; and it can have its
 * own name resolve to loopback and then read the replies too, which Host gives away. */
#include "server/transport/http/exchange.h"

#include <arpa/inet.h>
#include <stdio.h>

static bool same_text(String a, String b) {
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

static String without_suffix(String text, const char *suffix) {
    size_t size = strlen(suffix);
    if (text.size > size && strncasecmp(text.data + text.size - size, suffix, size) == 0)
        text.size -= size;
    return text;
}

/* "name:80" and "[::1]:80" without the port, the brackets or a final dot. */
static String name_of(const char *host) {
    if (*host == '[')
        return (String){host + 1, strcspn(host + 1, "]")};
    return without_suffix((String){host, strcspn(host, ": \t")}, ".");
}

/* Linux takes the wildcard addresses to mean loopback too. */
static bool is_local(String name) {
    if (same_text(name, string_of("localhost")) || without_suffix(name, ".localhost").size < name.size)
        return true;
    char text[INET6_ADDRSTRLEN + 1];
    snprintf(text, sizeof text, "%.*s", (int)name.size, name.data);
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, text, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
    return inet_pton(AF_INET6, text, &v6) == 1 && (IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6));
}

static bool is_allowed_host(const Settings *settings, const char *host) {
    String name = name_of(host);
    for (size_t i = 0; i < settings->allowed_hosts.count; i++) {
        const char *allowed = settings->allowed_hosts.items[i];
        if (strcmp(allowed, "*") == 0 || same_text(name, name_of(allowed)))
            return true;
    }
    return is_local(name) || same_text(name, name_of(settings->host));
}

/* The scheme may differ from ours, since a proxy may have taken TLS off. */
static bool is_own_origin(const char *origin, const char *host) {
    const char *authority = strstr(origin, "://");
    const char *usual_port = strncasecmp(origin, "https:", strlen("https:")) == 0 ? ":443" : ":80";
    return host && authority &&
           same_text(without_suffix(string_of(authority + strlen("://")), usual_port),
                     without_suffix(string_of(host), usual_port));
}

const char *cors_allowed_origin(const Exchange *exchange) {
    const TextList *origins = &exchange->service->settings->cors_origins;
    const char *origin = exchange->headers.origin;
    for (size_t i = 0; origin && i < origins->count; i++) {
        const char *allowed = origins->items[i];
        if (strcmp(allowed, "*") == 0)
            return allowed;
        if (same_text(string_of(origin), without_suffix(string_of(allowed), "/")))
            return origin;
    }
    return NULL;
}

bool browser_check(Exchange *exchange) {
    const Service *service = exchange->service;
    const char *host = exchange->headers.host, *origin = exchange->headers.origin;
    if (host && exchange->http->is_on_loopback && !service->keys.client.is_required &&
        !is_allowed_host(service->settings, host))
        return fail(&exchange->job->failure, STATUS_FORBIDDEN,
                    "the Host '%.100s' is not local; if it is a proxy's, name it in --allowed-hosts", host);
    bool only_reads = strcmp(exchange->method, "GET") == 0 || strcmp(exchange->method, "HEAD") == 0;
    return !origin || only_reads || is_own_origin(origin, host) || cors_allowed_origin(exchange) ||
           fail(&exchange->job->failure, STATUS_FORBIDDEN,
                "pages of the Origin '%.100s' may not call this daemon; name it in --cors-origins", origin);
}
