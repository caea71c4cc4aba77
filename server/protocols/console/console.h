/* What the daemon shows of itself: the page for browsers, and the OpenAPI document. */
#ifndef SERVER_PROTOCOLS_CONSOLE_CONSOLE_H
#define SERVER_PROTOCOLS_CONSOLE_CONSOLE_H

#include "server/protocols/common/answers.h"

void answer_openapi(Job *job);

#endif
