/* JSON Schemas. An input is a schema. A walk through its grammar must meet no dead end, and must end in JSON.
 */
#include "engine/generate/grammar/grammar.h"
#include "tests/fuzz/fuzz.h"

enum { BYTES = 256, LONGEST_WALK = 100 };

static const TokenTrie *trie;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    static Arena arena;
    char bytes[BYTES];
    String tokens[BYTES];
    (void)argc, (void)argv;
    for (int i = 0; i < BYTES; i++) {
        bytes[i] = (char)i;
        tokens[i] = (String){&bytes[i], 1};
    }
    REQUIRE(!token_trie_new(tokens, BYTES, &arena, &trie));
    return 0;
}

/* Half of the time it closes something if it can. -1 if nothing is allowed. */
static int choose_byte(const uint64_t *mask, uint64_t random) {
    int allowed[BYTES], count = 0;
    for (int byte = 0; byte < BYTES; byte++) {
        if (!(mask[byte / 64] >> byte % 64 & 1))
            continue;
        if (random % 2 && (byte == '"' || byte == ']' || byte == '}'))
            return byte;
        allowed[count++] = byte;
    }
    return count ? allowed[random / 2 % count] : -1;
}

static Status walk(GrammarMatcher *matcher, uint64_t random, Arena *arena) {
    char text[LONGEST_WALK];
    size_t size = 0;
    for (; size < LONGEST_WALK; size++) {
        uint64_t mask[BYTES / 64];
        TRY(grammar_mask(matcher, trie, mask));
        random = random * 6364136223846793005u + 1;
        const int byte = choose_byte(mask, random >> 33);
        REQUIRE(byte >= 0 || grammar_may_end(matcher));
        if (byte < 0)
            break;
        bool accepted;
        text[size] = (char)byte;
        TRY(grammar_advance(matcher, (String){&text[size], 1}, &accepted));
        REQUIRE(accepted);
    }
    const Json *value;
    REQUIRE(!grammar_may_end(matcher) || !json_parse((String){text, size}, arena, &value));
    return OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    GrammarMatcher matcher = {0};
    const Json *schema;
    const Grammar *grammar;
    onnxd_error_free(json_parse((String){(const char *)data, size}, &arena, &schema)
                         ?: grammar_from_schema(schema, &arena, &grammar)
                         ?: grammar_start(grammar, NULL, &matcher) ?: walk(&matcher, size, &arena));
    grammar_matcher_free(&matcher);
    arena_free(&arena);
    return 0;
}
