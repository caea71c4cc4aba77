/* Token classification, grouped as transformers' pipeline does it: tokens into words, and words into
 * entities. */
#include "server/tasks/pipelines/labels.h"
#include "server/tasks/pipelines/texts.h"

/* Tokens [first, end) of one text, with one label. */
typedef struct {
    size_t first, end;
    String label;
    float score;
} TokenSpan;

typedef struct {
    Job *job;
    const Tokenizer *tokenizer;
    String text;
    const Encoding *tokens;
    size_t classes;
    float *scores; /* for each token, and a spare row */
    TokenSpan *spans;
    size_t span_count;
    size_t byte, code_point; /* a place that was counted, to go on from */
} Tagging;

static Status recognize(ModelFolder *folder, bool *is_mine) {
    return folder_class_ends_with(folder, "ForTokenClassification", is_mine);
}

static Status open_entities(Pipeline *pipeline, ModelFolder *folder) {
    static const String outside = {"O", 1};
    if (!pipeline_take_output(pipeline, (const char *[]){"logits", NULL}, 3, true))
        return invalid_model("the model has no output of [batch, tokens, classes]");
    pipeline->defaults.ignored_labels = &outside;
    pipeline->defaults.ignored_label_count = 1;
    return labels_read(pipeline, folder) ?: labels_check(pipeline, pipeline_output_width(pipeline, 0));
}

static bool is_unknown(const Tagging *tagging, size_t token) {
    return tagging->tokens->ids[token] == tokenizer_unknown_id(tagging->tokenizer);
}

static String source_of(const Tagging *tagging, size_t token) {
    TokenPlace place = tagging->tokens->places[token];
    return (String){tagging->text.data + place.start, place.end - place.start};
}

/* A vocabulary that does not mark it leaves only spaces to go by. */
static bool continues_word(const Tagging *tagging, size_t token) {
    String prefix = tokenizer_subword_prefix(tagging->tokenizer);
    String piece = tokenizer_token(tagging->tokenizer, tagging->tokens->ids[token]);
    size_t start = tagging->tokens->places[token].start;
    if (is_unknown(tagging, token))
        return false;
    if (prefix.size)
        return piece.size > prefix.size && memcmp(piece.data, prefix.data, prefix.size) == 0;
    return start && tagging->text.data[start - 1] != ' ' &&
           (start == tagging->text.size || tagging->text.data[start] != ' ');
}

/* The scores that stand for the tokens of a word. */
static const float *word_scores(const Tagging *tagging, EntityGrouping grouping, size_t first, size_t end) {
    size_t classes = tagging->classes;
    const float *scores = tagging->scores + first * classes;
    if (grouping == GROUP_MAX)
        return scores + best_of(scores, (end - first) * classes) / classes * classes;
    if (grouping != GROUP_AVERAGE)
        return scores;
    float *mean = tagging->scores + tagging->tokens->count * classes;
    memset(mean, 0, classes * sizeof *mean);
    for (size_t i = 0; i < (end - first) * classes; i++)
        mean[i % classes] += scores[i] / (float)(end - first);
    return mean;
}

static Status label_words(Tagging *tagging, EntityGrouping grouping) {
    const Encoding *tokens = tagging->tokens;
    for (size_t first = 0, end; first < tokens->count; first = end) {
        end = first + 1;
        if (tokens->is_framing[first])
            continue;
        while (grouping > GROUP_SIMPLE && end < tokens->count && !tokens->is_framing[end] &&
               continues_word(tagging, end))
            end++;
        const float *scores = word_scores(tagging, grouping, first, end);
        size_t best = best_of(scores, tagging->classes);
        TokenSpan *span = &tagging->spans[tagging->span_count++];
        *span = (TokenSpan){first, end, .score = scores[best]};
        TRY(label_of(tagging->job, best, &span->label));
    }
    return OK;
}

static bool has_mark(String label, char mark) {
    return label.size >= 2 && label.data[0] == mark && label.data[1] == '-';
}

static String tag_of(String label) {
    return has_mark(label, 'B') || has_mark(label, 'I') ? (String){label.data + 2, label.size - 2} : label;
}

static void join_entities(Tagging *tagging) {
    TokenSpan *spans = tagging->spans;
    size_t count = 0;
    for (size_t first = 0, end; first < tagging->span_count; first = end) {
        String label = spans[first].label;
        double sum = spans[first].score;
        for (end = first + 1; end < tagging->span_count && !has_mark(spans[end].label, 'B') &&
                              string_equal(tag_of(spans[end].label), tag_of(label));
             end++)
            sum += spans[end].score;
        const char *dash = memchr(label.data, '-', label.size);
        if (dash)
            label = (String){dash + 1, label.data + label.size - dash - 1};
        spans[count++] =
            (TokenSpan){spans[first].first, spans[end - 1].end, label, (float)(sum / (double)(end - first))};
    }
    tagging->span_count = count;
}

/* An unknown token is spelled as the text has it. */
static Status spell(const Tagging *tagging, const TokenSpan *span, Buffer *word) {
    for (size_t at = span->first, end; at < span->end; at = end) {
        DecodeOptions options = {.continues_text = at > span->first};
        for (end = at; end < span->end && !is_unknown(tagging, end);)
            end++;
        if (end > at) {
            TRY(tokenizer_decode(tagging->tokenizer, tagging->tokens->ids + at, end - at, &options, word));
            continue;
        }
        if (options.continues_text && tokenizer_subword_prefix(tagging->tokenizer).size)
            buffer_char(word, ' ');
        String source = source_of(tagging, end++);
        buffer_append(word, source.data, source.size);
    }
    return buffer_terminate(word);
}

static Status word_of(const Tagging *tagging, const TokenSpan *span, String *word) {
    Job *job = tagging->job;
    if (pipeline_work(job)->options.grouping == GROUP_NONE) {
        *word = is_unknown(tagging, span->first)
                    ? source_of(tagging, span->first)
                    : tokenizer_token(tagging->tokenizer, tagging->tokens->ids[span->first]);
        return OK;
    }
    Buffer text = {job->budget};
    Status error =
        spell(tagging, span, &text) ?: arena_text(&job->arena, (String){text.data, text.size}, &word->data);
    word->size = text.size;
    buffer_free(&text);
    return error;
}

static bool starts_character(char byte) {
    return ((unsigned char)byte & 0xC0) != 0x80;
}

static size_t code_points_before(Tagging *tagging, size_t byte) {
    while (tagging->byte < byte)
        tagging->code_point += starts_character(tagging->text.data[tagging->byte++]);
    while (tagging->byte > byte)
        tagging->code_point -= starts_character(tagging->text.data[--tagging->byte]);
    return tagging->code_point;
}

static bool is_ignored(const PipelineOptions *options, String label) {
    for (size_t i = 0; i < options->ignored_label_count; i++)
        if (string_equal(label, options->ignored_labels[i]))
            return true;
    return false;
}

static Status keep_entities(Tagging *tagging, PipelineAnswer *answer) {
    size_t count = 0;
    Finding *findings;
    for (size_t i = 0; i < tagging->span_count; i++)
        if (!is_ignored(&pipeline_work(tagging->job)->options, tagging->spans[i].label))
            tagging->spans[count++] = tagging->spans[i];
    TRY(ARENA_NEW(&tagging->job->arena, findings, count));
    for (size_t i = 0; i < count; i++) {
        const TokenSpan *span = &tagging->spans[i];
        findings[i] = (Finding){span->label, span->score, .token = span->first};
        findings[i].start = code_points_before(tagging, tagging->tokens->places[span->first].start);
        findings[i].end = code_points_before(tagging, tagging->tokens->places[span->end - 1].end);
        TRY(word_of(tagging, span, &findings[i].word));
    }
    answer->findings = findings;
    answer->count = count;
    return OK;
}

static Status tag(Tagging *tagging, Arena *scratch, const ItemOutput *logits, PipelineAnswer *answer) {
    EntityGrouping grouping = pipeline_work(tagging->job)->options.grouping;
    TRY(ARENA_NEW(scratch, tagging->scores, (logits->rows + 1) * logits->width));
    TRY(ARENA_NEW(scratch, tagging->spans, logits->rows));
    for (size_t at = 0; at < logits->rows * logits->width; at += logits->width)
        scores_of(SCORES_SOFTMAX, logits->data + at, logits->width, tagging->scores + at);
    TRY(label_words(tagging, grouping));
    if (grouping != GROUP_NONE)
        join_entities(tagging);
    return keep_entities(tagging, answer);
}

static Status answer_entities(Job *job, const PipelineItem *item, const ItemOutput *logits,
                              PipelineAnswer *answer) {
    Tagging tagging = {job, pipeline_of(job)->text->tokenizer, pipeline_work(job)->inputs[item->index].data,
                       &item->tokens, logits->width};
    Arena scratch = {job->budget};
    Status error = labels_check(pipeline_of(job), logits->width) ?: tag(&tagging, &scratch, logits, answer);
    arena_free(&scratch);
    return error;
}

const PipelineHead entities_head = {&text_medium, recognize, open_entities, NULL, answer_entities};
