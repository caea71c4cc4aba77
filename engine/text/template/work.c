/* The limits of a rendering, and text that remembers which bytes are foreign. */
#include "engine/text/template/value.h"

#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

enum { DEEPEST_WORK = 256, BYTES_PER_STEP = 32 };

bool work_check(TemplateWork *work, Status status) {
    if (!work->error)
        work->error = status;
    else if (status)
        onnxd_error_free(status);
    return !work->error;
}

PyValue work_fail(TemplateWork *work, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!work->error)
        work->error = invalid_input("chat template, line %d: %s", work->line, message);
    return PY_NOTHING;
}

bool work_spend(TemplateWork *work, size_t steps) {
    work->steps += steps;
    if (work->steps > work->input.max_steps && !work->error)
        work->error = too_large("the chat template takes more than %zu steps", work->input.max_steps);
    return !work->error;
}

bool work_scan(TemplateWork *work, size_t bytes) {
    return work_spend(work, 1 + bytes / BYTES_PER_STEP);
}

bool work_descend(TemplateWork *work) {
    if (work->depth == DEEPEST_WORK && !work->error)
        work->error = too_large("the chat template nests more than %d deep", DEEPEST_WORK);
    if (!work_spend(work, 1))
        return false;
    work->depth++;
    return true;
}

void *work_alloc(TemplateWork *work, size_t bytes) {
    void *memory = NULL;
    if (work->arena.bytes + bytes > work->input.max_memory && !work->error)
        work->error = too_large("the chat template needs more than %zu bytes", work->input.max_memory);
    return !work->error && work_check(work, arena_alloc(&work->arena, 1, bytes, (void *)&memory)) ? memory
                                                                                                  : NULL;
}

static void block_append(MarkedBlock *block, MarkedText text) {
    char *end = block->bytes + block->size;
    memcpy(end, text.data, text.size);
    if (text.block)
        memcpy(end + block->capacity, text.data + text.block->capacity, text.size);
    else
        memset(end + block->capacity, text.foreign, text.size);
    block->size += text.size;
}

/* A text that ends where its block does grows in place, which keeps `a = a + b` in a loop linear. */
void marked_append(TemplateWork *work, MarkedText *text, MarkedText more) {
    if (!more.size || !work_scan(work, text->size ? more.size : 0))
        return;
    const size_t size = text->size + more.size;
    if (size > work->input.max_output) {
        work->error = too_large("the chat template writes more than %zu bytes", work->input.max_output);
        return;
    }
    if (!text->size) {
        *text = more;
        return;
    }
    MarkedBlock *block = text->block;
    if (!block || text->data + text->size != block->bytes + block->size ||
        more.size > block->capacity - block->size) {
        const size_t capacity = size + text->size / 2 + 32;
        if (!(block = work_alloc(work, sizeof *block + 2 * capacity)))
            return;
        block->capacity = capacity;
        block_append(block, *text);
        *text = (MarkedText){block->bytes, text->size, block};
    }
    block_append(block, more);
    text->size = size;
}

void marked_append_own(TemplateWork *work, MarkedText *text, const char *more) {
    for (; *more; more++)
        marked_append_code(work, text, *more, false);
}

void marked_append_code(TemplateWork *work, MarkedText *text, int32_t code, bool foreign) {
    /* An empty text borrows what is appended, so that must outlive this call. */
    char local[4], *bytes = text->size ? local : work_alloc(work, sizeof local);
    if (bytes)
        marked_append(work, text,
                      (MarkedText){bytes, utf8proc_encode_char(code, (uint8_t *)bytes), NULL, foreign});
}

size_t marked_find(TemplateWork *work, MarkedText text, size_t from, MarkedText wanted) {
    if (!wanted.size)
        return from;
    const char *found = memmem(text.data + from, text.size - from, wanted.data, wanted.size);
    const size_t end = found ? (size_t)(found - text.data) : text.size;
    return work_scan(work, end - from + wanted.size) && found ? end : SIZE_MAX;
}

bool py_is_space(int32_t code) {
    if (code < 0x80)
        return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
    return code == 0x85 || code == 0x2028 || code == 0x2029 ||
           utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}
