#include "engine/text/tokenizer/text_tokens.h"

enum { BYTES_PER_TOKEN_GUESS = 8, GUESS_GROWTH = 4 };

typedef struct {
    WordCutter cutter;
    const Tokenizer *tokenizer;
    const TextOrder *order;
    ModelWork work;
    Rewriter normalizing[2];
    Buffer origins, *places;
    int32_t word_count;
} TextWalk;

static bool touches_user_text(const TextOrder *order, const Excerpt *excerpt, size_t start, size_t end) {
    if (!order->user_range_count)
        return false;
    const Origin origin = excerpt_origin(excerpt, start, end);
    size_t low = 0; /* becomes the first range that ends after the start */
    for (size_t high = order->user_range_count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (order->user_ranges[middle].end <= origin.start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < order->user_range_count && order->user_ranges[low].start < origin.end; low++)
        if (order->user_ranges[low].start < order->user_ranges[low].end)
            return true;
    return false;
}

static bool is_forged(const TextWalk *walk, int32_t id, const Excerpt *excerpt, size_t start, size_t end) {
    return vocabulary_is(&walk->tokenizer->vocabulary, id, TOKEN_SPECIAL) &&
           touches_user_text(walk->order, excerpt, start, end);
}

/* ---- Places ---- */

static bool spells_space(String spelling, size_t at) {
    const int32_t character = utf8_at(spelling, at);
    return character == alphabet_character(' ') || unicode_is(character, IS_SPACE);
}

static void trim_place(const TextWalk *walk, String spelling, bool is_first, TokenPlace *place) {
    size_t leading = 0, trailing = 0;
    for (size_t at = 0; at < spelling.size && spells_space(spelling, at); at = utf8_next(spelling, at))
        leading++;
    for (size_t at = spelling.size; at && spells_space(spelling, at = utf8_previous(spelling, at));)
        trailing++;
    if (leading == 1 && (is_first || place->start == 0) && walk->tokenizer->post_processor.keeps_prefix_space)
        leading = 0;
    for (; leading && place->start < place->end; leading--)
        place->start = utf8_next(walk->order->text, place->start);
    for (; trailing && place->start < place->end; trailing--)
        place->end = utf8_previous(walk->order->text, place->end);
}

/* Adds where the word's tokens lie in the text. */
static Status place_word(TextWalk *walk, const Excerpt *word, bool is_added) {
    for (size_t i = 0; i < model_work_count(&walk->work); i++) {
        const PlacedToken token = model_work_tokens(&walk->work)[i];
        const Origin origin = excerpt_origin(word, token.start, token.end);
        TokenPlace place = {origin.start, origin.end, walk->word_count};
        if (walk->tokenizer->post_processor.trims_places)
            trim_place(walk, is_added ? word->text : tokenizer_token(walk->tokenizer, token.id),
                       !walk->places->size, &place);
        buffer_append(walk->places, &place, sizeof place);
    }
    walk->word_count++;
    return buffer_check(walk->places);
}

/* ---- Words ---- */

static Status finish_word(TextWalk *walk, const Excerpt *word, bool is_added) {
    if (walk->order->with_places)
        TRY(place_word(walk, word, is_added));
    walk->cutter.has_enough = model_work_has_enough(&walk->work);
    return model_work_settle(&walk->work);
}

/* A model's own vocabulary may hold special tokens, as those of SentencePiece do. */
static Status redo_if_forged(TextWalk *walk, const Excerpt *word) {
    const WordModel *model = &walk->tokenizer->model;
    ModelWork *work = &walk->work;
    for (size_t i = 0; i < model_work_count(work); i++) {
        const PlacedToken token = model_work_tokens(work)[i];
        if (token.id != model->unknown && is_forged(walk, token.id, word, token.start, token.end)) {
            work->tokens.size = 0;
            work->avoids_special = true;
            Status error = word_model_encode(model, word->text, work);
            work->avoids_special = false;
            return error;
        }
    }
    return OK;
}

static Status take_word(WordCutter *cutter, const Excerpt *word) {
    TextWalk *walk = CONTAINER_OF(cutter, TextWalk, cutter);
    TRY(word_model_encode(&walk->tokenizer->model, word->text, &walk->work));
    if (walk->order->user_range_count)
        TRY(redo_if_forged(walk, word));
    return finish_word(walk, word, false);
}

static Status take_row(WordCutter *cutter, String text, const uint32_t *edges, size_t count) {
    TextWalk *walk = CONTAINER_OF(cutter, TextWalk, cutter);
    TRY(word_model_encode_row(&walk->tokenizer->model, text, edges, count, &walk->work));
    cutter->has_enough = model_work_has_enough(&walk->work);
    return OK;
}

/* ---- Added tokens ---- */

typedef struct {
    int32_t id;
    size_t start, end;
} AddedMatch;

static size_t next_candidate(const AddedTokens *added, String text, size_t at) {
    if (added->only_first_byte >= 0) {
        const char *found = memchr(text.data + at, added->only_first_byte, text.size - at);
        return found ? (size_t)(found - text.data) : text.size;
    }
    while (at < text.size && !trie_step(added->trie, added->trie.root, text.data[at]))
        at++;
    return at;
}

static bool is_inside_word(String text, AddedMatch match) {
    return (match.start > 0 && unicode_is(utf8_at(text, utf8_previous(text, match.start)), IS_WORD)) ||
           (match.end < text.size && unicode_is(utf8_at(text, match.end), IS_WORD));
}

/* The longest of the leftmost from `at` on, or NO_TOKEN at the end of the text. */
static Status find_added(TextWalk *walk, const AddedTokens *added, const Excerpt *excerpt, size_t at,
                         AddedMatch *match) {
    const String text = excerpt->text;
    while (added->count && (at = next_candidate(added, text, at)) < text.size) {
        *match = (AddedMatch){NO_TOKEN, at, at + 1};
        for (const TrieNode *node = added->trie.root;
             at < text.size && (node = trie_step(added->trie, node, text.data[at++]));)
            if (node->id != NO_TOKEN && !is_forged(walk, node->id, excerpt, match->start, at))
                *match = (AddedMatch){node->id, match->start, at};
        TRY(effort_spend(walk->work.effort, at - match->start));
        if (match->id != NO_TOKEN &&
            !(vocabulary_is(&walk->tokenizer->vocabulary, match->id, TOKEN_SINGLE_WORD) &&
              is_inside_word(text, *match)))
            return OK;
        at = match->end;
    }
    *match = (AddedMatch){NO_TOKEN, text.size, text.size};
    return OK;
}

static Status take_added(TextWalk *walk, int32_t id, Excerpt token) {
    model_work_add(&walk->work, id, 0, token.text.size);
    TRY(buffer_check(&walk->work.tokens));
    return finish_word(walk, &token, true);
}

/* Cuts out the added tokens that are looked for before normalizing, or those after, and passes the rest on.
 */
static Status walk_text(TextWalk *walk, const Excerpt *text, bool is_normalized) {
    const Tokenizer *tokenizer = walk->tokenizer;
    const Vocabulary *vocabulary = &tokenizer->vocabulary;
    AddedMatch match = {0};
    for (size_t at = 0; at < text->text.size && !walk->cutter.has_enough; at = match.end) {
        TRY(find_added(walk, is_normalized ? &vocabulary->normalized : &vocabulary->raw, text, at, &match));
        if (vocabulary_is(vocabulary, match.id, TOKEN_STRIPS_LEFT))
            match.start =
                at + unicode_skip_space_back(text_between(text->text, at, match.start), match.start - at);
        if (vocabulary_is(vocabulary, match.id, TOKEN_STRIPS_RIGHT))
            match.end = unicode_skip_space(text->text, match.end);
        Excerpt before = excerpt_between(text, at, match.start);
        if (!is_normalized)
            TRY(normalizer_apply(&tokenizer->normalizer, &before, walk->normalizing, walk->work.effort));
        TRY(is_normalized ? word_cutter_cut(&walk->cutter, &before) : walk_text(walk, &before, true));
        if (match.id != NO_TOKEN && !walk->cutter.has_enough)
            TRY(take_added(walk, match.id, excerpt_between(text, match.start, match.end)));
    }
    return OK;
}

/* ---- The text ---- */

static Status walk_start(TextWalk *walk, size_t size) {
    Excerpt text = {{walk->order->text.data, size}, .is_first = true};
    if (size && walk->work.keeps_places) {
        Origin *origins = (Origin *)buffer_reserve(&walk->origins, size * sizeof *origins);
        if (!origins)
            return buffer_check(&walk->origins);
        for (size_t at = 0; at < size;)
            for (const Origin origin = {at, utf8_next(text.text, at)}; at < origin.end; at++)
                origins[at] = origin;
        text.origins = origins;
    }
    walk->work.ids.size = walk->places->size = 0;
    walk->word_count = 0;
    return walk_text(walk, &text, false);
}

/* The first space from `at` on that follows a letter which no normal form turns into a space, or the size. */
static size_t next_word_end(String text, size_t at) {
    for (const char *space; at < text.size && (space = memchr(text.data + at, ' ', text.size - at)); at++) {
        at = space - text.data;
        const int32_t before = utf8_at(text, utf8_previous(text, at));
        if (*unicode_category(before) == 'L' && !unicode_is(before, HAS_COMPATIBLE))
            return at;
    }
    return text.size;
}

/* Normalizing does not stop by itself when there are enough tokens, so it is tried on ever longer starts. */
static Status walk_enough(TextWalk *walk) {
    const String text = walk->order->text;
    size_t size = walk->tokenizer->can_read_start_alone
                      ? MIN(walk->order->enough, text.size) * BYTES_PER_TOKEN_GUESS
                      : text.size;
    for (;; size *= GUESS_GROWTH) {
        size = next_word_end(text, size);
        TRY(walk_start(walk, size));
        if (size == text.size || walk->cutter.has_enough)
            return OK;
    }
}

Status text_tokens(const Tokenizer *tokenizer, const TextOrder *order, Effort *effort, TextTokens *tokens) {
    TextWalk walk = {{&tokenizer->pre_tokenizer, effort, take_word, .take_row = take_row},
                     tokenizer,
                     order,
                     {effort,
                      tokens->ids,
                      {effort->budget},
                      order->with_places || order->user_range_count,
                      order->enough,
                      .scratch = {effort->budget}},
                     .origins = {effort->budget},
                     .places = &tokens->places};
    effort_allow(effort, order->text.size);
    Status error = walk_enough(&walk);
    tokens->ids = walk.work.ids;
    word_cutter_free(&walk.cutter);
    model_work_free(&walk.work);
    rewriter_free(&walk.normalizing[0]);
    rewriter_free(&walk.normalizing[1]);
    buffer_free(&walk.origins);
    return error;
}
