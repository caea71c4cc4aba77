#include "server/protocols/frames/writer.h"
#include "engine/json/number.h"
#include "engine/json/text.h"
#include "server/base/json/value_writer.h"
#include "server/base/values.h"
#include "server/protocols/common/pipeline_json.h"

#include <math.h>

/* Whether a spreadsheet would run the text. A number is no formula. */
static bool text_is_formula(String text) {
    size_t first = 0;
    while (first < text.size && (unsigned char)text.data[first] <= ' ')
        first++;
    return first + 1 < text.size && strchr("=+-@", text.data[first]) && !text_is_number(text);
}

/* A spreadsheet may split at another separator than ours, and must find no formula after it. */
static bool needs_quotes(CsvStyle style, String text) {
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (c == style.separator || c == '"' || c == '\n' || c == '\r')
            return true;
        if ((c == ',' || c == ';' || c == '\t') &&
            text_is_formula((String){text.data + i + 1, smaller(text.size - i - 1, 64)}))
            return true;
    }
    return false;
}

bool csv_text_is_plain(CsvStyle style, String text) {
    return !needs_quotes(style, text) && !text_is_formula(text);
}

void csv_write_text(Buffer *out, CsvStyle style, String text) {
    bool quoted = needs_quotes(style, text);
    buffer_append(out, "\"", quoted);
    buffer_append(out, "'", text_is_formula(text));
    for (const char *quote; quoted && (quote = memchr(text.data, '"', text.size));) {
        size_t size = quote + 1 - text.data;
        write_as_utf8(out, (String){text.data, size});
        buffer_char(out, '"');
        text = (String){quote + 1, text.size - size};
    }
    write_as_utf8(out, text);
    buffer_append(out, "\"", quoted);
}

void csv_write_names(Buffer *out, CsvStyle style, const String *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        buffer_append(out, &style.separator, i > 0);
        csv_write_text(out, style, names[i]);
    }
}

/* Writes nothing for NaN, which is a missing value. */
static char *write_number(char *text, onnxd_dtype dtype, const void *element) {
    double real;
    int64_t whole;
    if (dtype == ONNXD_FLOAT)
        return isnan(*(const float *)element) ? text : float_write(text, *(const float *)element);
    if (dtype == ONNXD_BOOL)
        return stpcpy(text, *(const uint8_t *)element ? "true" : "false");
    if (dtype == ONNXD_UINT64)
        return unsigned_write(text, *(const uint64_t *)element);
    if (onnxd_dtype_describe(dtype)->is_integer) {
        onnxd_convert(dtype, element, ONNXD_INT64, &whole, 1);
        return signed_write(text, whole);
    }
    onnxd_convert(dtype, element, ONNXD_DOUBLE, &real, 1);
    return isnan(real)             ? text
           : dtype == ONNXD_DOUBLE ? double_write(text, real)
                                   : float_write(text, (float)real);
}

static void csv_write_number(Buffer *out, CsvStyle style, onnxd_dtype dtype, const void *element,
                             bool is_alone) {
    char text[NUMBER_ROOM];
    size_t size = write_number(text, dtype, element) - text;
    char *point = style.has_decimal_comma ? memchr(text, '.', size) : NULL;
    bool quoted = (point && style.separator == ',') || (is_alone && !size); /* an empty line is no row */
    if (point)
        *point = ',';
    buffer_append(out, "\"", quoted);
    buffer_append(out, text, size);
    buffer_append(out, "\"", quoted);
}

static void write_findings(Buffer *out, const Results *results, size_t row) {
    pipeline_write_findings(out, results->job, &pipeline_work(results->job)->answers[row]);
}

static void csv_write_findings(Buffer *out, CsvStyle style, const Results *results, size_t row) {
    Buffer json = {out->budget};
    write_findings(&json, results, row);
    csv_write_text(out, style, (String){json.data, json.size});
    out->error = error_join(out->error, buffer_check(&json));
    buffer_free(&json);
}

void csv_write_results(Buffer *out, CsvStyle style, const Results *results, size_t row) {
    size_t written = 0;
    for (const ResultPart *part = results->parts; part < results->parts + results->count; part++) {
        if (!part->value) {
            buffer_append(out, &style.separator, written++ > 0);
            csv_write_findings(out, style, results, row);
            continue;
        }
        onnxd_dtype dtype;
        const char *elements = result_row(part, row, &dtype);
        for (size_t i = 0, size = dtype_size(dtype); i < part->width; i++) {
            buffer_append(out, &style.separator, written++ > 0);
            if (dtype != ONNXD_STRING)
                csv_write_number(out, style, dtype, elements + i * size, results->width == 1);
            else if (((const String *)elements)[i].size || results->width > 1)
                csv_write_text(out, style, ((const String *)elements)[i]);
            else
                buffer_text(out, "\"\"");
        }
    }
}

static void json_write_element(Buffer *out, onnxd_dtype dtype, const void *element) {
    char text[NUMBER_ROOM];
    if (dtype != ONNXD_STRING) {
        size_t size = write_number(text, dtype, element) - text;
        buffer_append(out, size ? text : "null", size ?: strlen("null"));
    } else {
        json_write_string(out, *(const String *)element);
    }
}

void json_write_result_columns(Buffer *out, const Results *results, const String *names, size_t row) {
    size_t written = 0;
    for (const ResultPart *part = results->parts; part < results->parts + results->count; part++) {
        onnxd_dtype dtype;
        const char *elements = part->value ? result_row(part, row, &dtype) : NULL;
        for (size_t i = 0; i < part->width; i++) {
            buffer_append(out, ",", written > 0);
            json_write_string(out, names[written++]);
            buffer_char(out, ':');
            if (part->value)
                json_write_element(out, dtype, elements + i * dtype_size(dtype));
            else
                write_findings(out, results, row);
        }
    }
}

void json_write_prediction(Buffer *out, const Results *results, size_t row) {
    bool is_named = results->count != 1;
    buffer_append(out, "{", is_named);
    for (const ResultPart *part = results->parts; part < results->parts + results->count; part++) {
        buffer_append(out, ",", part > results->parts);
        if (is_named) {
            json_write_string(out, string_of(part->name));
            buffer_char(out, ':');
        }
        json_write_row(out, part->value, row, 0);
    }
    buffer_append(out, "}", is_named);
}
