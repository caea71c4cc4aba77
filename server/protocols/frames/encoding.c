#include "server/protocols/frames/encoding.h"

#include <errno.h>

Status transcoder_open(Transcoder *transcoder, const char *name) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    *transcoder = (Transcoder){.name = name};
    if (!name || strcasecmp(name, "utf-8") == 0 || strcasecmp(name, "utf8") == 0)
        return OK;
    /* A suffix such as //IGNORE would drop characters without a word. */
    bool is_plain = *name && !name[strspn(name, letters)];
    iconv_t converter = is_plain ? iconv_open("UTF-8", name) : NULL;
    if (!is_plain || (intptr_t)converter == -1)
        return invalid_input(
            "unknown encoding '%.100s'; some that are known: utf-8, utf-16, windows-1252, latin1", name);
    transcoder->converter = converter;
    return OK;
}

Status transcoder_convert(Transcoder *transcoder, String *text, bool is_last, Buffer *out) {
    for (int cause = E2BIG; text->size && cause == E2BIG;) {
        size_t before = text->size, room = before + BUFFER_PADDING;
        char *in = (char *)text->data, *end = buffer_reserve(out, room);
        if (!end)
            return buffer_check(out);
        cause = iconv(transcoder->converter, &in, &text->size, &end, &room) == (size_t)-1 ? errno : 0;
        text->data = in;
        out->size = end - out->data;
        transcoder->offset += before - text->size;
        if (cause == EILSEQ || (cause == EINVAL && is_last))
            return invalid_input("the text is not %s at byte %zu", transcoder->name, transcoder->offset);
    }
    return OK;
}

void transcoder_close(Transcoder *transcoder) {
    if (transcoder->converter)
        iconv_close(transcoder->converter);
}
