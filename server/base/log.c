#include "server/base/log.h"
#include "engine/json/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static const char *const level_names[] = {"debug", "info", "warning", "error"};
static LogLevel least_level = LOG_INFO;
static bool as_json, silent;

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
        fwrite(out.data, 1, out.size, stderr);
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
