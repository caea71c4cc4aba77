#include "server/base/log.h"
#include "engine/json/text.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static const char *const level_names[] = {"debug", "info", "warning", "error"};
static LogLevel least_level = LOG_INFO;
static bool as_json, silent;
static _Atomic uint64_t dropped_lines;

void log_configure(const char *format, const char *level) {
    as_json = strcmp(format, "json") == 0;
    for (LogLevel candidate = LOG_DEBUG; candidate <= LOG_ERROR; candidate++)
        if (strcmp(level, level_names[candidate]) == 0)
            least_level = candidate;
}

void log_silence(void) {
    silent = true;
}

bool log_enabled(LogLevel level) {
    return !silent && level >= least_level;
}

static void write_time(Buffer *line) {
    struct timespec now;
    struct tm parts;
    char text[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(text, sizeof text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    buffer_format(line, "%s.%03dZ", text, (int)(now.tv_nsec / NS_PER_MS));
}

static void write_plain(Buffer *line, const char *message) {
    size_t start = line->size;
    write_as_utf8(line, string_of(message));
    for (size_t i = start; i < line->size; i++)
        if ((unsigned char)line->data[i] < ' ' || line->data[i] == 0x7F)
            line->data[i] = ' ';
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static size_t write_if_room(String text, int wait_ms) {
    size_t done = 0;
    for (ssize_t size; done < text.size; done += size)
        if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, wait_ms) <= 0 ||
            (size = write(STDERR_FILENO, text.data + done, smaller(text.size - done, PIPE_BUF))) <= 0)
            break;
    return done;
}

/* A reader that is behind gets a moment, at most once a second. */
static void print_or_drop(String line) {
    enum { MOMENT_MS = 20 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t next_moment;
    static bool is_mid_line;
    pthread_mutex_lock(&lock);
    is_mid_line = is_mid_line && !write_if_room(string_of("\n"), 0);
    size_t done = is_mid_line ? 0 : write_if_room(line, 0);
    int64_t now = onnxd_now();
    if (!is_mid_line && done < line.size && now >= next_moment) {
        next_moment = now + NS_PER_SECOND;
        done += write_if_room((String){line.data + done, line.size - done}, MOMENT_MS);
    }
    is_mid_line |= done && done < line.size;
    dropped_lines += done < line.size;
    pthread_mutex_unlock(&lock);
}

uint64_t log_dropped_lines(void) {
    return dropped_lines;
}

/* C1 controls steer terminals, and some readers end a line at U+0085, U+2028 and U+2029. The escapes are
 * JSON's, so they suit both formats. `line` is terminated UTF-8. */
static void print_escaped(const Buffer *line) {
    Buffer out = {0};
    for (const unsigned char *at = (const unsigned char *)line->data; *at; at++) {
        if (at[0] == 0xC2 && at[1] < 0xA0) {
            buffer_format(&out, "\\u%04x", *++at);
        } else if (at[0] == 0xE2 && at[1] == 0x80 && (at[2] == 0xA8 || at[2] == 0xA9)) {
            buffer_text(&out, at[2] == 0xA8 ? "\\u2028" : "\\u2029");
            at += 2;
        } else {
            buffer_char(&out, (char)*at);
        }
    }
    if (!out.error)
        print_or_drop((String){out.data, out.size});
    buffer_free(&out);
}

void log_event(LogLevel level, const char *message, const LogField *fields, size_t count) {
    if (!log_enabled(level))
        return;
    Buffer line = {0};
    buffer_text(&line, as_json ? "{\"time\":\"" : "");
    write_time(&line);
    buffer_format(&line, as_json ? "\",\"level\":\"%s\",\"message\":" : " %s ", level_names[level]);
    if (as_json)
        json_write_string(&line, string_of(message));
    else
        write_plain(&line, message);
    for (size_t i = 0; i < count; i++) {
        if (!fields[i].text)
            continue;
        buffer_format(&line, as_json ? ",\"%s\":" : " %s=", fields[i].key);
        if (fields[i].is_number)
            buffer_text(&line, fields[i].text);
        else
            json_write_string(&line, string_of(fields[i].text));
    }
    buffer_text(&line, as_json ? "}\n" : "\n");
    buffer_char(&line, 0);
    if (!line.error)
        print_escaped(&line);
    buffer_free(&line);
}

void log_message(LogLevel level, const char *format, ...) {
    char message[4000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_event(level, message, NULL, 0);
}
