/* The Unigram model: the row of pieces with the highest sum of scores. */
#include "engine/text/tokenizer/word_model.h"

#include <math.h>

enum { UNKNOWN_PENALTY = 10 };

/* The last piece of the best row that ends at a position. */
typedef struct {
    double score;
    uint32_t size; /* 0 while there is none */
    int32_t id;
} BestPiece;

Status unigram_read(const Json *json, Arena *arena, WordModel *model) {
    const Json *rows = json_get(json, "vocab"), *unknown = json_get(json, "unk_id");
    if (!json_is(rows, JSON_ARRAY))
        return invalid_model("the \"vocab\" of a Unigram must be an array");
    model->unknown = NO_TOKEN;
    if (unknown)
        TRY(read_index(unknown, "\"unk_id\"", (int64_t)rows->count, &model->unknown));
    double *scores, lowest = INFINITY;
    TRY(ARENA_NEW(arena, scores, rows->count));
    for (size_t i = 0; i < rows->count; i++) {
        scores[i] = json_number_or(&rows->items[i].items[1], NAN);
        if (!isfinite(scores[i]))
            return invalid_model("the score of token %zu must be a number", i);
        lowest = MIN(lowest, scores[i]);
    }
    model->scores = scores;
    model->unknown_score = lowest - UNKNOWN_PENALTY;
    return OK;
}

static void offer(BestPiece *best, BestPiece piece) {
    if (!best->size || piece.score > best->score)
        *best = piece;
}

static Status find_best(const WordModel *model, String word, BestPiece *best, const ModelWork *work) {
    const Trie trie = model->vocabulary->pieces;
    for (size_t start = 0, next; start < word.size; start = next) {
        next = utf8_next(word, start);
        const double score = best[start].score;
        bool is_known = false;
        size_t at = start;
        for (const TrieNode *node = trie.root;
             at < word.size && (node = trie_step(trie, node, word.data[at++]));) {
            const int32_t id = usable_token(model, work, node->id);
            if (id == NO_TOKEN)
                continue;
            offer(&best[at], (BestPiece){score + model->scores[id], at - start, id});
            is_known |= at == next;
        }
        if (!is_known)
            offer(&best[next], (BestPiece){score + model->unknown_score, next - start, model->unknown});
        TRY(effort_spend(work->effort, at - start));
    }
    return OK;
}

/* Backwards, as the pieces are. */
static Status add_unknown_run(const WordModel *model, String word, size_t start, size_t end,
                              ModelWork *work) {
    const String run = text_between(word, start, end);
    const int32_t id = usable_token(model, work, trie_find(model->vocabulary->pieces, run));
    if (id != NO_TOKEN)
        model_work_add(work, id, start, end);
    else if (!has_byte_tokens(model, run))
        return add_unknown(model, work, start, end);
    for (size_t i = run.size; id == NO_TOKEN && i-- > 0;)
        model_work_add(work, model->byte_tokens[(uint8_t)run.data[i]], start, end);
    return OK;
}

Status unigram_encode(const WordModel *model, String word, ModelWork *work) {
    BestPiece *best = (BestPiece *)buffer_reserve(&work->scratch, (word.size + 1) * sizeof *best);
    if (!best)
        return buffer_check(&work->scratch);
    memset(best, 0, (word.size + 1) * sizeof *best);
    TRY(find_best(model, word, best, work));
    size_t first = model_work_count(work);
    for (size_t end = word.size, start; end > 0; end = start) {
        start = end - best[end].size;
        if (best[end].id != model->unknown) {
            model_work_add(work, best[end].id, start, end);
            continue;
        }
        while (start > 0 && best[start].id == model->unknown)
            start -= best[start].size;
        TRY(add_unknown_run(model, word, start, end, work));
    }
    PlacedToken *tokens = model_work_tokens(work);
    for (size_t end = model_work_count(work); first + 1 < end; first++, end--) {
        const PlacedToken moved = tokens[first];
        tokens[first] = tokens[end - 1];
        tokens[end - 1] = moved;
    }
    return OK;
}
