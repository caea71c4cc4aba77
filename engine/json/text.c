#include "engine/json/text.h"
#include "engine/runtime/utf8.h"

bool is_utf8(String text) {
    return utf8_valid_prefix(text) == text.size;
}

void write_as_utf8(Buffer *out, String text) {
    while (text.size) {
        size_t valid = utf8_valid_prefix(text);
        buffer_append(out, text.data, valid);
        if (valid == text.size)
            return;
        buffer_text(out, "\xEF\xBF\xBD");
        text = (String){text.data + valid + 1, text.size - valid - 1};
    }
}

void json_write_string(Buffer *out, String text) {
    size_t written = 0;
    buffer_char(out, '"');
    for (size_t at = 0; at < text.size; at++) {
        unsigned char c = text.data[at];
        if (c >= ' ' && c != '"' && c != '\\' && c != 0x7F)
            continue;
        write_as_utf8(out, (String){text.data + written, at - written});
        written = at + 1;
        if (c == '"' || c == '\\' || c == '\n')
            buffer_append(out, (char[]){'\\', c == '\n' ? 'n' : c}, 2);
        else
            buffer_append(out, (char[]){'\\', 'u', '0', '0', '0' + c / 16, "0123456789abcdef"[c % 16]}, 6);
    }
    if (written < text.size)
        write_as_utf8(out, (String){text.data + written, text.size - written});
    buffer_char(out, '"');
}

static void write_base64_digits(Buffer *out, const unsigned char *data, size_t count) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = (count + 2) / 3 * 4;
    char *text = buffer_reserve(out, size);
    if (!text)
        return;
    for (size_t at = 0; at < count; at += 3) {
        size_t left = count - at;
        uint32_t group = data[at] << 16 | (left > 1 ? data[at + 1] << 8 : 0) | (left > 2 ? data[at + 2] : 0);
        *text++ = alphabet[group >> 18];
        *text++ = alphabet[group >> 12 & 63];
        *text++ = left > 1 ? alphabet[group >> 6 & 63] : '=';
        *text++ = left > 2 ? alphabet[group & 63] : '=';
    }
    out->size += size;
}

void json_write_base64(Buffer *out, String bytes) {
    const size_t step = 3 << 12; /* so that a buffer can spill */
    buffer_char(out, '"');
    for (size_t at = 0; at < bytes.size && !out->error; at += step)
        write_base64_digits(out, (const unsigned char *)bytes.data + at, MIN(bytes.size - at, step));
    buffer_char(out, '"');
}

/* One more than the value of each base64 digit; 0 for other bytes. */
#define RUN2(c, v) [c] = (v), [(c) + 1] = (v) + 1
#define RUN8(c, v) RUN2(c, v), RUN2((c) + 2, (v) + 2), RUN2((c) + 4, (v) + 4), RUN2((c) + 6, (v) + 6)
#define RUN10(c, v) RUN8(c, v), RUN2((c) + 8, (v) + 8)
#define RUN26(c, v) RUN10(c, v), RUN8((c) + 10, (v) + 10), RUN8((c) + 18, (v) + 18)
static const uint8_t digit_values[256] = {
    RUN26('A', 1), RUN26('a', 27), RUN10('0', 53), ['+'] = 63, ['-'] = 63, ['/'] = 64, ['_'] = 64};

static uint32_t digit_value(char c) {
    return digit_values[(unsigned char)c] - 1U;
}

bool base64_decode(char *text, size_t *size) {
    const char *at = text, *end = text + *size;
    char *out = text;
    for (; end - at >= 4; at += 4) {
        uint32_t group = digit_value(at[0]) << 18 | digit_value(at[1]) << 12 | digit_value(at[2]) << 6 |
                         digit_value(at[3]);
        if (group >> 24)
            break;
        *out++ = (char)(group >> 16);
        *out++ = (char)(group >> 8);
        *out++ = (char)group;
    }
    uint32_t bits = 0, bit_count = 0;
    for (bool padded = false; at < end; at++) {
        padded |= *at == '=';
        if (*at == '=' || *at == '\n' || *at == '\r')
            continue;
        if (padded || digit_value(*at) > 63)
            return false;
        bits = bits << 6 | digit_value(*at);
        bit_count += 6;
        if (bit_count >= 8)
            *out++ = (char)(bits >> (bit_count -= 8));
    }
    *size = out - text;
    return bit_count < 6;
}
