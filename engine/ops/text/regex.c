#include "engine/ops/text/regex.h"

#include "engine/ops/pace.h"
#include "engine/ops/text/re2_syntax.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define BACKTRACK_STEPS 10000
#define BACKTRACK_STEPS_PER_BYTE 8
#define BACKTRACK_HEAP_KIB 8192
/* In ints, of which the DFA takes six for each state that is alive at once. */
#define DFA_WORKSPACE 6000
/* Text that matches may have read between checkpoints, with a little added for each. */
#define CHECKPOINT_BYTES (1 << 20)
#define BYTES_PER_MATCH 256

struct Matcher {
    OpCall *call;
    pcre2_match_data *data;
    pcre2_match_context *limits;
    int *workspace;
    size_t bytes_read;
    Status refusal; /* the allocator's first */
};

static void free_code(void *code) {
    pcre2_code_free(code);
}

static Status compile_translated(Compiler *compiler, String pattern, RegexMode mode, Regex *regex) {
    Pcre2Pattern translated;
    TRY(re2_translate(compiler->temporary, pattern, &translated));
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    if (!context)
        return out_of_memory();
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    const uint32_t options = PCRE2_UTF | PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX |
                             (mode == REGEX_WHOLE ? PCRE2_ENDANCHORED : 0);
    int error;
    size_t offset;
    regex->code = pcre2_compile((PCRE2_SPTR)translated.text.data, translated.text.size, options, &error,
                                &offset, context);
    pcre2_compile_context_free(context);
    if (!regex->code) {
        PCRE2_UCHAR message[128];
        pcre2_get_error_message(error, message, sizeof message);
        return invalid_model("%s", (const char *)message);
    }
    regex->may_backtrack = mode == REGEX_WHOLE || translated.first_is_longest;
    if (regex->may_backtrack)
        pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE); /* PCRE2 interprets where this fails */
    return arena_defer(compiler->arena, free_code, regex->code);
}

Status regex_compile(Compiler *compiler, String pattern, RegexMode mode, Regex *regex) {
    return onnxd_error_wrap(compile_translated(compiler, pattern, mode, regex), "pattern '%.*s'",
                            STRING_ARGS(pattern));
}

static void *allocate(size_t size, void *argument) {
    Matcher *matcher = argument;
    void *memory = NULL;
    if (!matcher->refusal)
        matcher->refusal = onnxd_alloc(matcher->call->budget, size, &memory);
    return matcher->refusal ? NULL : memory;
}

static void release(void *memory, void *argument) {
    (void)argument;
    onnxd_free(memory);
}

Status regex_with_matcher(OpCall *call, Status (*body)(OpCall *call, Matcher *matcher)) {
    Matcher matcher = {call};
    TRY(OP_SCRATCH(call, matcher.workspace, DFA_WORKSPACE));
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, &matcher);
    if (!memory)
        return matcher.refusal;
    matcher.data = pcre2_match_data_create(1, memory);
    matcher.limits = pcre2_match_context_create(memory);
    Status status = OK;
    if (!matcher.refusal) {
        pcre2_set_heap_limit(matcher.limits, BACKTRACK_HEAP_KIB);
        status = body(call, &matcher);
    }
    pcre2_match_context_free(matcher.limits);
    pcre2_match_data_free(matcher.data);
    pcre2_general_context_free(memory);
    return error_join(matcher.refusal, status);
}

Status regex_match(Matcher *matcher, const Regex *regex, String text, size_t start, size_t *end) {
    const PCRE2_SPTR subject = (PCRE2_SPTR)(text.size ? text.data : "");
    const size_t rest = text.size - start;
    TRY(pace(matcher->call, &matcher->bytes_read, rest + BYTES_PER_MATCH, CHECKPOINT_BYTES));
    int result = PCRE2_ERROR_MATCHLIMIT;
    pcre2_set_match_limit(matcher->limits, MIN(BACKTRACK_STEPS + rest * BACKTRACK_STEPS_PER_BYTE, INT32_MAX));
    if (regex->may_backtrack)
        result = pcre2_match(regex->code, subject, text.size, start, PCRE2_NO_UTF_CHECK, matcher->data,
                             matcher->limits);
    if (result < PCRE2_ERROR_NOMATCH)
        result = pcre2_dfa_match(regex->code, subject, text.size, start, PCRE2_NO_UTF_CHECK, matcher->data,
                                 matcher->limits, matcher->workspace, DFA_WORKSPACE);
    if (result < PCRE2_ERROR_NOMATCH)
        return too_large("the pattern is too complex to match against '%.*s'", STRING_ARGS(text));
    *end = result == PCRE2_ERROR_NOMATCH ? NO_MATCH : pcre2_get_ovector_pointer(matcher->data)[1];
    return OK;
}
