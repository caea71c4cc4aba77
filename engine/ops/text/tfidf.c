/* TfIdfVectorizer. Each input is looked up once, for its token number; the n-grams are a trie on those. */
#include "engine/ops/ml/lists.h"
#include "engine/ops/ml/rules.h"
#include "engine/ops/pace.h"

#define UNKNOWN_TOKEN UINT32_MAX
#define STEPS_PER_CHECKPOINT 32768

typedef enum { MODE_TF, MODE_IDF, MODE_TFIDF } Mode;

/* A node of the trie: an n-gram, or only the start of some. */
typedef struct {
    struct {
        uint32_t prefix, token; /* the id of the node that lacks the last token, and that token */
    } key;
    uint32_t id; /* a single token's is its number */
    bool is_counted, has_longer;
    size_t column;
    float weight;
} Gram;

typedef struct {
    Lookup tokens; /* a token's number is its last position in the pool */
    Gram *singles; /* by token number */
    Table longer;
    size_t gram_count, width, longest;
    uint64_t max_skip;
    Mode mode;
} Vectorizer;

static Gram *find_longer(const Vectorizer *vectorizer, const Gram *prefix, uint32_t token) {
    const Gram wanted = {{prefix->id, token}};
    return table_get(&vectorizer->longer, (String){(const char *)&wanted.key, sizeof wanted.key});
}

static Status add_gram(Vectorizer *vectorizer, Arena *arena, const Value *pool, size_t first, size_t length,
                       Gram **gram) {
    Gram *prefix = &vectorizer->singles[lookup_find(&vectorizer->tokens, pool, first)];
    for (size_t i = 1; i < length; i++) {
        const uint32_t token = lookup_find(&vectorizer->tokens, pool, first + i);
        Gram *next = find_longer(vectorizer, prefix, token);
        if (!next) {
            TRY(ARENA_NEW(arena, next, 1));
            *next = (Gram){{prefix->id, token}, vectorizer->gram_count++};
            TRY(table_put(&vectorizer->longer, arena, (String){(const char *)&next->key, sizeof next->key},
                          next));
        }
        prefix->has_longer = true;
        prefix = next;
    }
    vectorizer->longest = MAX(vectorizer->longest, length);
    *gram = prefix;
    return OK;
}

static Status add_grams(Vectorizer *vectorizer, Arena *arena, const TfIdfVectorizerAttrs *attrs,
                        const Value *pool) {
    const Ints starts = attrs->ngram_counts;
    size_t number = 0;
    for (int64_t length = 1; length <= (int64_t)starts.count; length++) {
        const int64_t begin = starts.items[length - 1];
        const int64_t end = length < (int64_t)starts.count ? starts.items[length] : (int64_t)pool->count;
        if (begin < 0 || end < begin || end > (int64_t)pool->count || (end - begin) % length)
            return invalid_model("ngram_counts puts the %lld-grams at [%lld, %lld) in a pool of %zu",
                                 (long long)length, (long long)begin, (long long)end, pool->count);
        for (int64_t first = begin; first < end; first += length, number++) {
            if (length < attrs->min_gram_length || length > attrs->max_gram_length)
                continue;
            if (number >= attrs->ngram_indexes.count)
                return invalid_model("ngram_indexes has no value for n-gram %zu", number);
            Gram *gram;
            TRY(add_gram(vectorizer, arena, pool, first, length, &gram));
            gram->is_counted = true;
            gram->column = attrs->ngram_indexes.items[number];
            gram->weight =
                attrs->weights.count && vectorizer->mode != MODE_TF ? attrs->weights.items[number] : 1;
        }
    }
    return OK;
}

static Status read_settings(Vectorizer *vectorizer, const TfIdfVectorizerAttrs *attrs) {
    int mode;
    TRY(OP_CHOICE("mode", attrs->mode, &mode, "TF", "IDF", "TFIDF"));
    vectorizer->mode = mode;
    if (attrs->min_gram_length < 1 || attrs->max_gram_length < attrs->min_gram_length ||
        attrs->max_skip_count < 0)
        return invalid_model("there are no n-grams of lengths %lld to %lld with up to %lld skips",
                             (long long)attrs->min_gram_length, (long long)attrs->max_gram_length,
                             (long long)attrs->max_skip_count);
    vectorizer->max_skip = attrs->max_skip_count;
    const Ints columns = attrs->ngram_indexes;
    if (attrs->weights.count && attrs->weights.count != columns.count)
        return invalid_model("there are %zu weights for %zu n-grams", attrs->weights.count, columns.count);
    for (size_t i = 0; i < columns.count; i++) {
        if (columns.items[i] < 0 || columns.items[i] >= SHAPE_MAX_ELEMENTS)
            return invalid_model("ngram_indexes cannot hold %lld", (long long)columns.items[i]);
        vectorizer->width = MAX(vectorizer->width, (size_t)columns.items[i] + 1);
    }
    return OK;
}

static Status vectorizer_prepare(Node *node, Compiler *compiler) {
    const TfIdfVectorizerAttrs *attrs = node->attrs;
    Vectorizer *vectorizer;
    Value *pool;
    TRY(OP_PARAMS(node, compiler, vectorizer));
    TRY(read_settings(vectorizer, attrs));
    TRY(list_tensor(compiler, (ListAttrs){"pool_*", attrs->pool_int64s, .strings = attrs->pool_strings},
                    &pool));
    if (pool->count > INT32_MAX)
        return too_large("the pool has %zu items", pool->count);
    TRY(lookup_build(compiler, pool, node->inputs[0]->type.dtype, &vectorizer->tokens));
    TRY(ARENA_NEW(compiler->arena, vectorizer->singles, pool->count));
    for (; vectorizer->gram_count < pool->count; vectorizer->gram_count++)
        vectorizer->singles[vectorizer->gram_count].id = vectorizer->gram_count;
    return add_grams(vectorizer, compiler->arena, attrs, pool);
}

static Status vectorizer_shape(OpCall *call) {
    Shape shape = call->in[0]->shape;
    if (shape.rank > 2)
        return invalid_input("the input has shape %s, but must be [C] or [N, C]", SHAPE_TEXT(&shape));
    shape.rank = MAX(shape.rank, 1);
    shape.dims[shape.rank - 1] = (int64_t)((const Vectorizer *)call->params)->width;
    return op_set_shape(call, 0, &shape);
}

static void count_gram(const Vectorizer *vectorizer, const Gram *gram, float *y) {
    if (gram->is_counted)
        y[gram->column] = gram->weight + (vectorizer->mode == MODE_IDF ? 0 : y[gram->column]);
}

/* Counts the n-grams that start with tokens[0], which is known, and are longer than it. */
static void count_longer(const Vectorizer *vectorizer, const uint32_t *tokens, size_t count, size_t stride,
                         float *y) {
    const Gram *gram = &vectorizer->singles[tokens[0]];
    for (size_t i = stride; i < count && gram->has_longer && tokens[i] != UNKNOWN_TOKEN; i += stride) {
        gram = find_longer(vectorizer, gram, tokens[i]);
        if (!gram)
            return;
        count_gram(vectorizer, gram, y);
    }
}

static Status vectorizer_run(OpCall *call) {
    const Vectorizer *vectorizer = call->params;
    const Value *x = call->in[0];
    const size_t rows = call->out[0]->count / vectorizer->width, length = x->count / rows;
    size_t steps = 0;
    uint32_t *tokens;
    TRY(OP_SCRATCH(call, tokens, length));
    for (size_t row = 0; row < rows; row++) {
        float *y = call->out[0]->f32 + row * vectorizer->width;
        memset(y, 0, vectorizer->width * sizeof *y);
        for (size_t i = length; i-- > 0;) {
            tokens[i] = (uint32_t)MIN(lookup_find(&vectorizer->tokens, x, row * length + i), UNKNOWN_TOKEN);
            TRY(pace(call, &steps, 1, STEPS_PER_CHECKPOINT));
            if (tokens[i] == UNKNOWN_TOKEN)
                continue;
            count_gram(vectorizer, &vectorizer->singles[tokens[i]], y);
            for (size_t skip = 0; skip <= vectorizer->max_skip && i + skip + 1 < length; skip++) {
                count_longer(vectorizer, tokens + i, length - i, skip + 1, y);
                TRY(pace(call, &steps, vectorizer->longest, STEPS_PER_CHECKPOINT));
            }
        }
    }
    return OK;
}

static const OpImpl rows[] = {
    {OP_TfIdfVectorizer, .flags = OP_TRANSIENT_ATTRS | OP_VARIABLE_TIME, .prepare = vectorizer_prepare,
     .shape = vectorizer_shape, .run = vectorizer_run, .rules = RULES(infer_new_features)},
};
OP_FAMILY(text_tfidf, rows);
