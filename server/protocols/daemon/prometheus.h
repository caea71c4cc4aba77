#ifndef SERVER_PROTOCOLS_DAEMON_PROMETHEUS_H
#define SERVER_PROTOCOLS_DAEMON_PROMETHEUS_H

#include "server/serving/service.h"

/* Every metric, in Prometheus's text format. */
void prometheus_write(Service *service, Buffer *out);

#endif
