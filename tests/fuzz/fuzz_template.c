/* Chat templates. An input is a template, then optionally a zero byte and the request's variables as JSON. */
#include "engine/json/text.h"
#include "engine/text/template/template.h"
#include "tests/fuzz/fuzz.h"

static Status render(String source, String variables, Arena *arena) {
    const ChatTemplate *chat;
    TemplateInput input = {.max_steps = 20000, .max_memory = 1 << 20, .max_output = 1 << 16};
    TemplateOutput output;
    TRY(template_parse(source, arena, &chat));
    if (variables.size)
        TRY(json_parse(variables, arena, &input.request));
    TRY(template_render(chat, &input, arena, &output));
    REQUIRE(is_utf8(output.text) && output.text.size <= input.max_output);
    for (size_t i = 0; i < output.foreign_count; i++) {
        const TextRange range = output.foreign[i];
        REQUIRE(input.request && range.start < range.end && range.end <= output.text.size);
        REQUIRE(!i || output.foreign[i - 1].end < range.start);
        REQUIRE(is_utf8((String){output.text.data + range.start, range.end - range.start}));
    }
    return OK;
}

/* One input in four gets so little memory that it may run out anywhere. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const String source = {(const char *)data, strnlen((const char *)data, size)};
    const size_t rest = MIN(source.size + 1, size);
    Arena arena = {0};
    REQUIRE(!onnxd_budget_new(size % 4 ? 64 << 20 : 64 * size + 1, NULL, &arena.budget));
    onnxd_error_free(render(source, (String){source.data + rest, size - rest}, &arena));
    arena_free(&arena);
    REQUIRE(onnxd_budget_used(arena.budget) == 0);
    onnxd_budget_release(arena.budget);
    return 0;
}
