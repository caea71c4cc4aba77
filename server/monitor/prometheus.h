#ifndef SERVER_MONITOR_PROMETHEUS_H
#define SERVER_MONITOR_PROMETHEUS_H

#include "server/service.h"

/* Every metric, in Prometheus's text format. */
void prometheus_write(Service *service, Buffer *out);

#endif
