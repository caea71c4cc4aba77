/* Tokenizer files and texts. An input is a tokenizer.json, a zero byte and a text. */
#include "engine/json/text.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "tests/fuzz/fuzz.h"

enum { BUDGET_BYTES = 16 << 20, SHORT_LIMIT = 3 };

/* A refusal is always allowed. */
static bool succeeds(Status error) {
    REQUIRE(!error || onnxd_error_code(error) != ONNXD_INTERNAL);
    onnxd_error_free(error);
    return !error;
}

static bool start_alike(const Encoding *a, const Encoding *b) {
    return memcmp(a->ids, b->ids, MIN(a->count, b->count) * sizeof *a->ids) == 0;
}

static void check_decoding(const Tokenizer *tokenizer, const Encoding *encoding, onnxd_budget *budget) {
    Buffer text = {budget};
    if (succeeds(tokenizer_decode(tokenizer, encoding->ids, encoding->count, &(DecodeOptions){0}, &text)))
        REQUIRE(is_utf8((String){text.data, text.size}));
    buffer_free(&text);
    Arena arena = {budget};
    const String *bytes;
    succeeds(tokenizer_token_bytes(tokenizer, &arena, &bytes));
    arena_free(&arena);
}

static void check_text(const Tokenizer *tokenizer, String text, onnxd_budget *budget) {
    Encoding whole, other;
    EncodeOptions options = {budget, .no_framing = true};
    if (!succeeds(tokenizer_encode(tokenizer, text, &options, &whole)))
        return;
    check_decoding(tokenizer, &whole, budget);
    options.with_places = true;
    if (succeeds(tokenizer_encode(tokenizer, text, &options, &other)))
        REQUIRE(other.count == whole.count && start_alike(&whole, &other));
    for (size_t i = 0; i < other.count; i++)
        REQUIRE(other.places[i].start <= other.places[i].end && other.places[i].end <= text.size);
    encoding_free(&other);

    options.max_tokens = SHORT_LIMIT;
    if (succeeds(tokenizer_encode(tokenizer, text, &options, &other)))
        REQUIRE(other.count == MIN(whole.count, SHORT_LIMIT) && start_alike(&whole, &other));
    encoding_free(&other);

    options = (EncodeOptions){budget, .user_ranges = &(TextRange){1, text.size}, .user_range_count = 1};
    succeeds(tokenizer_encode_pair(tokenizer, text, text, &options, &other));
    encoding_free(&other);
    encoding_free(&whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const String file = {(const char *)data, strnlen((const char *)data, size)};
    const size_t start = MIN(file.size + 1, size);
    onnxd_budget *budget;
    Tokenizer *tokenizer;
    REQUIRE(!onnxd_budget_new(BUDGET_BYTES, NULL, &budget));
    if (succeeds(tokenizer_parse(file, budget, &tokenizer)))
        check_text(tokenizer, (String){file.data + start, size - start}, budget);
    tokenizer_free(tokenizer);
    REQUIRE(onnxd_budget_used(budget) == 0);
    onnxd_budget_release(budget);
    return 0;
}
