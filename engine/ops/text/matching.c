/* The operators on regular expressions: RegexFullMatch and com.microsoft's Tokenizer. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/text/pieces.h"
#include "engine/ops/text/regex.h"
#include "engine/ops/text/utf8.h"

static Status full_match_prepare(Node *node, Compiler *compiler) {
    Regex *regex;
    TRY(OP_PARAMS(node, compiler, regex));
    return regex_compile(compiler, ((const RegexFullMatchAttrs *)node->attrs)->pattern, REGEX_WHOLE, regex);
}

/* Bytes that are not UTF-8 match nothing. */
static Status match_all(OpCall *call, Matcher *matcher) {
    const Value *x = call->in[0];
    for (size_t i = 0; i < x->count; i++) {
        size_t end = NO_MATCH;
        if (utf8_valid_prefix(x->strings[i]) == x->strings[i].size)
            TRY(regex_match(matcher, call->params, x->strings[i], 0, &end));
        call->out[0]->u8[i] = end == x->strings[i].size;
    }
    return OK;
}

static Status full_match_run(OpCall *call) {
    return regex_with_matcher(call, match_all);
}

typedef struct {
    Regex *patterns; /* none where every character is a token */
    size_t pattern_count;
    bool patterns_separate; /* else the one pattern is what a token looks like */
    size_t min_characters;
} TokenSplitter;

static Status tokenizer_prepare(Node *node, Compiler *compiler) {
    const MsTokenizerAttrs *attrs = node->attrs;
    TokenSplitter *tokenizer;
    TRY(OP_PARAMS(node, compiler, tokenizer));
    if (attrs->separators.count == 0 && attrs->tokenexp.size == 0)
        return invalid_model("either separators or tokenexp must be given");
    tokenizer->patterns_separate = attrs->separators.count > 0;
    const Strings patterns =
        tokenizer->patterns_separate ? attrs->separators : (Strings){&attrs->tokenexp, 1};
    const bool by_character =
        patterns.count == 1 && string_is(patterns.items[0], tokenizer->patterns_separate ? "" : ".");
    if (attrs->mincharnum < 1 || (by_character && attrs->mincharnum > 1))
        return invalid_model("mincharnum cannot be %lld", (long long)attrs->mincharnum);
    tokenizer->min_characters = attrs->mincharnum;
    tokenizer->pattern_count = by_character ? 0 : patterns.count;
    TRY(ARENA_NEW(compiler->arena, tokenizer->patterns, tokenizer->pattern_count));
    for (size_t i = 0; i < tokenizer->pattern_count; i++)
        TRY(regex_compile(compiler, patterns.items[i], REGEX_LONGEST, &tokenizer->patterns[i]));
    return OK;
}

static bool is_long_enough(const TokenSplitter *tokenizer, String token) {
    size_t characters = 0;
    for (size_t at = 0; at < token.size && characters < tokenizer->min_characters; at = utf8_next(token, at))
        characters++;
    return characters == tokenizer->min_characters;
}

static Status find_tokens(const TokenSplitter *tokenizer, Matcher *matcher, String text, Pieces *tokens) {
    for (size_t at = 0; at < text.size;) {
        size_t end = utf8_next(text, at);
        if (tokenizer->pattern_count)
            TRY(regex_match(matcher, tokenizer->patterns, text, at, &end));
        const bool is_token = end != NO_MATCH && is_long_enough(tokenizer, substring(text, at, end));
        if (is_token)
            TRY(pieces_add(tokens, substring(text, at, end)));
        at = is_token ? end : utf8_next(text, at);
    }
    return OK;
}

/* An empty match separates too, and takes the next character with it, as in ONNX Runtime. */
static Status separate(const TokenSplitter *tokenizer, Matcher *matcher, const Regex *separator, String text,
                       Pieces *tokens) {
    size_t begin = 0;
    for (size_t at = 0; at < text.size;) {
        size_t end;
        TRY(regex_match(matcher, separator, text, at, &end));
        if (end == NO_MATCH) {
            at = utf8_next(text, at);
            continue;
        }
        if (is_long_enough(tokenizer, substring(text, begin, at)))
            TRY(pieces_add(tokens, substring(text, begin, at)));
        at = begin = end > at ? end : utf8_next(text, at);
    }
    const String last = substring(text, begin, text.size);
    return is_long_enough(tokenizer, last) ? pieces_add(tokens, last) : OK;
}

/* Each separator in turn cuts what the one before it left. */
static Status separate_by_all(const TokenSplitter *tokenizer, Matcher *matcher, String text, Pieces *tokens) {
    const size_t first = tokens->count;
    TRY(pieces_add(tokens, text));
    for (size_t pattern = 0; pattern < tokenizer->pattern_count; pattern++) {
        const size_t end = tokens->count;
        for (size_t i = first; i < end; i++)
            TRY(separate(tokenizer, matcher, &tokenizer->patterns[pattern], tokens->items[i], tokens));
        memmove(tokens->items + first, tokens->items + end, (tokens->count - end) * sizeof(String));
        tokens->count -= end - first;
    }
    return OK;
}

static Status tokenize_all(OpCall *call, Matcher *matcher) {
    const MsTokenizerAttrs *attrs = call->attrs;
    const TokenSplitter *tokenizer = call->params;
    const Value *x = call->in[0];
    Pieces tokens = {call};
    int64_t *counts;
    TRY(OP_SCRATCH(call, counts, x->count));
    for (size_t i = 0; i < x->count; i++) {
        const size_t before = tokens.count;
        TRY(utf8_check(x, i));
        if (attrs->mark)
            TRY(pieces_add(&tokens, string_of("\x02")));
        TRY(tokenizer->patterns_separate && tokenizer->pattern_count
                ? separate_by_all(tokenizer, matcher, x->strings[i], &tokens)
                : find_tokens(tokenizer, matcher, x->strings[i], &tokens));
        if (attrs->mark)
            TRY(pieces_add(&tokens, string_of("\x03")));
        counts[i] = (int64_t)(tokens.count - before);
    }
    if (attrs->mark && tokens.count == 2 * x->count) /* with no token at all, there are no marks either */
        memset(counts, 0, x->count * sizeof *counts);
    return pieces_output(&tokens, counts, attrs->pad_value);
}

static Status tokenizer_run(OpCall *call) {
    return regex_with_matcher(call, tokenize_all);
}

static const OpImpl rows[] = {
    {OP_RegexFullMatch, .flags = OP_VARIABLE_TIME, .prepare = full_match_prepare, .shape = op_same_shape,
     .run = full_match_run, .rules = ELEMENTWISE_RULES},
    {OP_MsTokenizer, .flags = OP_VARIABLE_TIME, .prepare = tokenizer_prepare, .run = tokenizer_run},
};
OP_FAMILY(text_matching, rows);
