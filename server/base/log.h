/* The log on stderr: one line for each event, whatever bytes its text holds. It never waits long: a line that
 * finds no room is dropped. */
#ifndef SERVER_BASE_LOG_H
#define SERVER_BASE_LOG_H

#include "server/base/common.h"

typedef enum { LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR } LogLevel;

typedef struct {
    const char *key;
    const char *text; /* NULL leaves the field out */
    bool is_number;
} LogField;

/* Before any thread starts. */
void log_configure(const char *format, const char *level);
/* For commands, which report a failure themselves. */
void log_silence(void);
uint64_t log_dropped_lines(void);
bool log_enabled(LogLevel level);
__attribute__((format(printf, 2, 3))) void log_message(LogLevel level, const char *format, ...);
void log_event(LogLevel level, const char *message, const LogField *fields, size_t count);

#endif
