/* multipart/form-data. An input is a Content-Type, a line feed and the body. */
#include "server/protocols/common/form.h"
#include "tests/fuzz/fuzz.h"

static void check_fields(const Json *form, const char *body, const char *original, size_t size) {
    const char *last_end = body;
    REQUIRE(form->count <= FORM_MOST_FIELDS);
    for (const Json *field = form->items; field && field < form->items + form->count; field++) {
        const String value = field->string;
        REQUIRE(value.data > last_end && value.data + value.size < body + size);
        REQUIRE(!value.data[value.size] && !field->key.data[field->key.size]);
        REQUIRE(memcmp(value.data, original + (value.data - body), value.size) == 0);
        last_end = value.data + value.size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = (const char *)data, *end = size ? memchr(text, '\n', size) : NULL;
    if (!end)
        return 0;
    const size_t body_size = text + size - (end + 1);
    char *type = strndup(text, end - text), *body = malloc(body_size ?: 1);
    REQUIRE(type && body);
    memcpy(body, end + 1, body_size);
    Arena arena = {0};
    Json *form;
    Status error = form_read(type, body, body_size, &arena, &form);
    if (error)
        REQUIRE(onnxd_error_code(error) == ONNXD_INVALID_INPUT);
    else
        check_fields(form, body, end + 1, body_size);
    onnxd_error_free(error);
    arena_free(&arena);
    free(type);
    free(body);
    return 0;
}
