#include "engine/generate/state.h"

#include "engine/runtime/memory.h"

#define PAGE ((size_t)ATTENTION_PAGE_KEYS)
/* A step holds a cache of tensors as its past, its present, and a copy widened or repeated for attention. */
#define TENSOR_CACHE_COPIES 4

static size_t tensor_token_bytes(const DecoderPorts *ports) {
    size_t bytes = 0;
    for (const DecoderInput *input = ports->inputs; input < ports->inputs + ports->count; input++) {
        Shape shape = input->empty;
        shape.dims[input->axis] = 1;
        if (input->role == INPUT_PAST)
            bytes += shape_product(&shape, 0, shape.rank) * dtype_size(input->port->type.dtype);
    }
    return bytes;
}

size_t decoder_sequence_bytes(const Decoder *decoder, size_t capacity) {
    const size_t pages = CEIL_DIV(capacity, PAGE);
    const size_t cache = decoder->traits.is_paged ? pages * decoder->store.floats * sizeof(float)
                         : decoder->ports.past_count
                             ? capacity * tensor_token_bytes(&decoder->ports) * TENSOR_CACHE_COPIES
                             : capacity * decoder->traits.token_bytes;
    return sizeof(DecoderSequence) + capacity * sizeof(int32_t) +
           pages * (sizeof(float *) + sizeof(uint64_t)) + cache;
}

size_t decoder_shared_bytes(const Decoder *decoder, size_t length) {
    return decoder->traits.is_paged ? length / PAGE * decoder->store.floats * sizeof(float) : 0;
}

static Status start(DecoderSequence *sequence, const SequenceOptions *options) {
    const Decoder *decoder = sequence->decoder;
    Arena *arena = &sequence->arena;
    const size_t pages = CEIL_DIV(options->capacity, PAGE);
    TRY(ARENA_NEW(arena, sequence->tokens, options->capacity));
    TRY(ARENA_NEW(arena, sequence->pages, pages + 1));
    TRY(ARENA_NEW(arena, sequence->entries, pages + 1));
    TRY(ARENA_NEW(arena, sequence->values, decoder->ports.count));
    sequence->options =
        (SequenceOptions){options->capacity, NULL, decoder->traits.is_steady ? options->cache : NULL,
                          options->cache_limit, options->scope};
    for (size_t i = 0; i < decoder->ports.count; i++) {
        const DecoderInput *input = &decoder->ports.inputs[i];
        if (input->role != INPUT_HELD)
            continue;
        if (!options->held || !options->held[input->number])
            return unsupported("nothing is known to give as input '%s'", input->port->name);
        sequence->values[i] = value_retain(options->held[input->number]);
        sequence->options.cache = NULL; /* its pages follow from more than its tokens */
    }
    return options->scope.size ? arena_text(arena, options->scope, &sequence->options.scope.data) : OK;
}

Status decoder_sequence_new(Decoder *decoder, const SequenceOptions *options, DecoderSequence **result) {
    DecoderSequence *sequence;
    TRY(MEMORY_NEW(NULL, sequence, 1));
    sequence->decoder = decoder;
    Status status = start(sequence, options);
    if (status)
        decoder_sequence_free(sequence);
    *result = status ? NULL : sequence;
    return status;
}

size_t decoder_sequence_length(const DecoderSequence *sequence) {
    return sequence->length;
}

Status sequence_make_room(DecoderSequence *sequence, size_t length) {
    if (length > sequence->options.capacity)
        return internal_error("a sequence has room for %zu tokens, not %zu", sequence->options.capacity,
                              length);
    for (size_t i = sequence->length / PAGE; sequence->decoder->traits.is_paged && i * PAGE < length; i++)
        if (!sequence->pages[i])
            TRY(page_new(&sequence->decoder->store, &sequence->pages[i]));
    return OK;
}

/* ---- Sharing pages ---- */

/* Of the first page that is not kept yet. */
static PageKey next_key(const DecoderSequence *sequence, const int32_t *tokens, size_t count) {
    const size_t first = sequence->kept * PAGE;
    return (PageKey){sequence->entries[sequence->kept], sequence->options.scope, tokens + first,
                     MIN(count - first, PAGE), sequence->kept};
}

static void keep_up_to(DecoderSequence *sequence, size_t length) {
    SequenceOptions *options = &sequence->options;
    while (options->cache && sequence->kept * PAGE < length) {
        const uint64_t entry =
            pages_keep(&sequence->decoder->store, next_key(sequence, sequence->tokens, length),
                       sequence->pages[sequence->kept], options->cache, options->cache_limit);
        if (entry)
            sequence->entries[++sequence->kept] = entry;
        else
            options->cache = NULL;
    }
}

void sequence_keep_pages(DecoderSequence *sequence) {
    keep_up_to(sequence, sequence->length / PAGE * PAGE);
}

Status decoder_sequence_reuse(DecoderSequence *sequence, const int32_t *tokens, size_t count) {
    PageStore *store = &sequence->decoder->store;
    count = MIN(count, sequence->options.capacity);
    while (sequence->options.cache && sequence->length < count) {
        const PageMatch match = pages_find(store, next_key(sequence, tokens, count));
        float **page = &sequence->pages[sequence->kept];
        if (match.shared == PAGE) {
            *page = match.page;
            sequence->entries[++sequence->kept] = match.entry;
        } else if (match.page) {
            Status status = page_copy(store, match.page, page);
            page_release(store, match.page);
            TRY(status);
        }
        memcpy(sequence->tokens + sequence->length, tokens + sequence->length, match.shared * sizeof *tokens);
        sequence->length += match.shared;
        if (match.shared < PAGE)
            break;
    }
    return OK;
}

Status decoder_sequence_fork(const DecoderSequence *source, DecoderSequence *fork) {
    Decoder *decoder = source->decoder;
    const size_t full = source->length / PAGE;
    if (fork->length || source->length > fork->options.capacity)
        return internal_error("a fork must be empty, and have room");
    if (decoder->traits.is_paged && source->length % PAGE)
        TRY(page_copy(&decoder->store, source->pages[full], &fork->pages[full]));
    for (size_t i = 0; decoder->traits.is_paged && i < full; i++)
        fork->pages[i] = page_retain(source->pages[i]);
    for (size_t i = 0; i < decoder->ports.count; i++)
        if (decoder->ports.inputs[i].role == INPUT_PAST)
            fork->values[i] = value_retain(source->values[i]);
    memcpy(fork->tokens, source->tokens, source->length * sizeof *fork->tokens);
    fork->length = source->length;
    return OK;
}

void decoder_sequence_free(DecoderSequence *sequence) {
    if (!sequence)
        return;
    Decoder *decoder = sequence->decoder;
    keep_up_to(sequence, sequence->length);
    /* A page is of use only after those before it, so the last is to be dropped first. */
    for (size_t i = sequence->kept; i > 0; i--)
        pages_touch(&decoder->store, sequence->entries[i - 1], sequence->entries[i]);
    for (size_t i = 0; sequence->pages && sequence->pages[i]; i++)
        page_release(&decoder->store, sequence->pages[i]);
    for (size_t i = 0; sequence->values && i < decoder->ports.count; i++)
        value_release(sequence->values[i]);
    arena_free(&sequence->arena);
    onnxd_free(sequence);
}

DecoderPages decoder_pages(const Decoder *decoder) {
    const size_t bytes = decoder->store.floats * sizeof(float);
    return (DecoderPages){decoder->store.used * bytes, decoder->store.kept * bytes};
}
