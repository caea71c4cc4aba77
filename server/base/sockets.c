#include "server/base/sockets.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

/* Prefers IPv4 where a name has both kinds of address, since that is what "localhost" means to most clients.
 */
static Status resolve(const char *host, int port, struct sockaddr_storage *address, socklen_t *size) {
    char name[NI_MAXHOST], service[16];
    bool bracketed = *host == '[';
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host + bracketed, "]"), host + bracketed);
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *list, hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int problem = getaddrinfo(name, service, &hints, &list);
    if (problem)
        return onnxd_error_new(ONNXD_IO, "--host %s: %s", host, gai_strerror(problem));
    const struct addrinfo *chosen = list;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    memcpy(address, chosen->ai_addr, chosen->ai_addrlen);
    *size = chosen->ai_addrlen;
    freeaddrinfo(list);
    return NULL;
}

static bool means_every_address(const struct sockaddr_storage *address) {
    return address->ss_family == AF_INET6 &&
           IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static Status give_up(int *descriptor, const char *action, const char *host, int port, const char *flag) {
    bool taken = errno == EADDRINUSE;
    Status error = onnxd_error_new(ONNXD_IO, "cannot %s %s port %d: %m%s%s", action, host, port,
                                   taken ? "; choose another with " : "", taken ? flag : "");
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    return error;
}

Status socket_listen(const char *host, int *port, const char *flag, int *listener) {
    struct sockaddr_storage address;
    socklen_t size;
    TRY(resolve(host, *port, &address, &size));
    *listener = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*listener < 0 && errno == EAFNOSUPPORT && means_every_address(&address)) {
        TRY(resolve("0.0.0.0", *port, &address, &size));
        *listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    }
    if (*listener < 0 || setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        (address.ss_family == AF_INET6 &&
         setsockopt(*listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) != 0) ||
        bind(*listener, (struct sockaddr *)&address, size) != 0 || listen(*listener, SOMAXCONN) != 0 ||
        getsockname(*listener, (struct sockaddr *)&address, &size) != 0)
        return give_up(listener, "listen on", host, *port, flag);
    *port = ntohs(address.ss_family == AF_INET6 ? ((struct sockaddr_in6 *)&address)->sin6_port
                                                : ((struct sockaddr_in *)&address)->sin_port);
    return NULL;
}

bool socket_is_on_loopback(int listener) {
    struct sockaddr_storage address = {0};
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    if (address.ss_family != AF_INET6)
        return ntohl(((struct sockaddr_in *)&address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    const struct in6_addr *v6 = &((struct sockaddr_in6 *)&address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

static struct tcp_info tcp_state(int socket) {
    struct tcp_info state = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state});
    return state;
}

int64_t socket_silence(int socket) {
    return tcp_state(socket).tcpi_last_data_recv * NS_PER_MS;
}

size_t socket_bytes_taken(int socket) {
    return tcp_state(socket).tcpi_bytes_acked;
}

/* Linux takes the wildcard addresses to mean loopback here. */
Status socket_connect(const char *host, int port, int timeout_seconds, int *connection) {
    struct sockaddr_storage address;
    struct timeval timeout = {timeout_seconds};
    socklen_t size;
    TRY(resolve(host, port, &address, &size));
    if (means_every_address(&address)) /* many containers have no ::1 */
        TRY(resolve("127.0.0.1", port, &address, &size));
    *connection = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*connection < 0 || setsockopt(*connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
        setsockopt(*connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0 ||
        connect(*connection, (struct sockaddr *)&address, size) != 0)
        return give_up(connection, "connect to", host, port, "--port");
    return NULL;
}
