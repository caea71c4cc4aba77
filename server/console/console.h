/* What the daemon shows of itself: the page for browsers, and the OpenAPI document. */
#ifndef SERVER_CONSOLE_CONSOLE_H
#define SERVER_CONSOLE_CONSOLE_H

#include "server/http/exchange.h"

/* Whether the console is on and the client asks for HTML. */
bool console_is_wanted(const Exchange *exchange);
StatusCode answer_console(Exchange *exchange);
/* For every reply: it adds nothing but at `/`. */
void console_add_headers(const Exchange *exchange, struct MHD_Response *response);

StatusCode answer_openapi(Exchange *exchange);

#endif
