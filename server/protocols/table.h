/* The one route table, of HTTP and of gRPC. */
#ifndef SERVER_PROTOCOLS_TABLE_H
#define SERVER_PROTOCOLS_TABLE_H

#include "server/serving/route.h"

extern const RouteGroup *const route_table[];

#endif
