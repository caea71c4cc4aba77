/* Opening a decoder. What it means is what the original graph gives, a token at a time with its cache as
 * tensors. Pages, and pieces of many tokens, are each used only if a short text comes out the same with them.
 */
#include "engine/generate/state.h"

#include "engine/ops/fused/weighted.h"
#include "engine/runtime/memory.h"

#include <math.h>

#define TRIAL_LENGTH 5
/* Of the logits' size. A model that rounds its activations to 8 bits magnifies the last bit of a sum. */
#define TRIAL_TOLERANCE 0.05
#define LONGEST_PIECE 256
/* These cannot be cut shorter while streams wait. */
#define FIXED_PIECE 64
/* How many values as wide as the widest product a token may have alive at once. */
#define LIVE_ROWS 6

static Status read_pieces(DecoderSequence *sequence, size_t piece, size_t read, onnxd_budget *budget,
                          Value **logits) {
    static const int32_t tokens[TRIAL_LENGTH] = {3, 1, 4, 2, 0};
    for (size_t count = (TRIAL_LENGTH - 1) % piece + 1; sequence->length < TRIAL_LENGTH; count = piece) {
        StepPart part = {sequence, tokens + sequence->length, count,
                         sequence->length + count == TRIAL_LENGTH ? read : 0};
        TRY(decoder_step(sequence->decoder, &part, 1,
                         &(onnxd_run_options){.budget = budget, .deadline = onnxd_now() + TRIAL_STEP_NS}));
        *logits = part.owner;
    }
    return OK;
}

/* The logits of the last `read` tokens of a short text. They last as long as `scratch`. */
static Status run_trial(Decoder *decoder, const DecoderOptions *options, size_t piece, size_t read,
                        Arena *scratch, Value **logits) {
    DecoderSequence *sequence;
    TRY(decoder_sequence_new(decoder, &(SequenceOptions){TRIAL_LENGTH, options->held}, &sequence));
    Status status = read_pieces(sequence, piece, read, options->budget, logits);
    decoder_sequence_free(sequence);
    return status ?: value_keep(scratch, *logits);
}

static const float *last_row(const Decoder *decoder, const Value *logits) {
    return logits->f32 + logits->count - decoder->traits.vocabulary;
}

static Status compare(const Decoder *decoder, const Value *logits, const Value *expected) {
    const float *got = last_row(decoder, logits), *wanted = last_row(decoder, expected);
    double error = 0, size = 0;
    for (size_t i = 0; i < decoder->traits.vocabulary; i++) {
        if (got[i] == wanted[i] && isinf(got[i]))
            continue;
        error += pow((double)got[i] - wanted[i], 2);
        size += pow(wanted[i], 2);
    }
    return sqrt(error) <= TRIAL_TOLERANCE * sqrt(size) ? OK : unsupported("a trial gave other logits");
}

/* Takes a refusal for an answer, and notes the first. A lack of memory says nothing of the model. */
static Status note_obstacle(Decoder *decoder, Status refusal) {
    if (!refusal || onnxd_error_code(refusal) == ONNXD_NO_MEMORY)
        return refusal;
    Status status =
        decoder->traits.obstacle
            ? OK
            : arena_text(&decoder->arena, string_of(onnxd_error_message(refusal)), &decoder->traits.obstacle);
    onnxd_error_free(refusal);
    return status;
}

/* Replaces *logits if the pages are taken into use. */
static Status try_pages(Decoder *decoder, const DecoderOptions *options, Arena *scratch, Value **logits) {
    const DecoderVariant on_tensors = decoder->variant;
    Value *paged = NULL;
    Status refusal =
        variant_on_pages(decoder->model, &decoder->ports, options, &decoder->arena, &decoder->variant);
    decoder->traits.is_paged = true;
    decoder->store.floats = decoder->variant.page_floats;
    refusal = refusal ?: run_trial(decoder, options, 1, 1, scratch, &paged) ?: compare(decoder, paged, *logits);
    if (refusal) {
        decoder->traits.is_paged = false;
        decoder->variant = on_tensors;
    } else {
        *logits = paged;
    }
    return note_obstacle(decoder, refusal);
}

/* Some exports for a past were traced with one token, and take no more. Some give only the last row. */
static Status try_pieces(Decoder *decoder, const DecoderOptions *options, Arena *scratch,
                         const Value *by_token) {
    DecoderTraits *traits = &decoder->traits;
    Value *logits = NULL;
    Status refusal = run_trial(decoder, options, 3, 2, scratch, &logits);
    traits->reads_any_row = !refusal;
    if (refusal && onnxd_error_code(refusal) != ONNXD_NO_MEMORY) {
        onnxd_error_free(refusal);
        refusal = run_trial(decoder, options, 3, 1, scratch, &logits);
    }
    if ((refusal = refusal ?: compare(decoder, logits, by_token)))
        return note_obstacle(decoder, onnxd_error_wrap(refusal, "it reads a token at a time"));
    traits->longest_piece = !decoder->ports.past_count ? traits->context
                            : traits->is_steady        ? LONGEST_PIECE
                                                       : FIXED_PIECE;
    if (traits->is_steady && memcmp(last_row(decoder, logits), last_row(decoder, by_token),
                                    traits->vocabulary * sizeof(float)) != 0) {
        traits->is_steady = false;
        traits->ignores_company = options->held;
        traits->longest_piece = FIXED_PIECE;
        return note_obstacle(decoder, unsupported("its logits depend on how a text is cut into pieces"));
    }
    return OK;
}

static Status judge_steadiness(Decoder *decoder) {
    const Node *node = decoder->variant.unsteady;
    if (node)
        return note_obstacle(
            decoder, unsupported("node '%s' (%s) may depend on other tokens", node->name, node->op_type));
    if (decoder->model->engine->route != GEMM_PACKED)
        return note_obstacle(decoder, unsupported("OpenBLAS orders its sums by the size of a batch"));
    decoder->traits.is_steady = decoder->traits.ignores_company = decoder->traits.is_paged;
    return OK;
}

static size_t widest_layer(const Graph *graph, size_t vocabulary) {
    size_t widest = 0;
    FOR_EACH_NODE (node, graph) {
        const Weighted *product = node_weighted(node);
        if (product && product->channels != vocabulary)
            widest = MAX(widest, product->channels);
        for (size_t i = 0; i < node->subgraph_count; i++)
            widest = MAX(widest, widest_layer(node->subgraphs[i].graph, vocabulary));
    }
    return widest;
}

static Status run_trials(Decoder *decoder, const DecoderOptions *options, Arena *scratch) {
    Value *logits = NULL;
    TRY(variant_on_tensors(decoder->model, &decoder->ports, &decoder->arena, &decoder->variant));
    TRY(run_trial(decoder, options, 1, 1, scratch, &logits));
    TRY(decoder->ports.past_count
            ? try_pages(decoder, options, scratch, &logits)
            : note_obstacle(decoder,
                            unsupported("it takes no past, so it reads the whole text for each token")));
    TRY(judge_steadiness(decoder));
    TRY(try_pieces(decoder, options, scratch, logits));
    DecoderTraits *traits = &decoder->traits;
    traits->bytes = decoder->arena.bytes;
    traits->token_bytes = LIVE_ROWS * sizeof(float) *
                          (widest_layer(decoder->variant.graph, traits->vocabulary) ?: traits->vocabulary);
    return OK;
}

Status decoder_open(onnxd_model *model, DecoderOptions options, Decoder **result) {
    *result = NULL;
    if (options.context < TRIAL_LENGTH)
        return unsupported("a context of %zu tokens is too short", options.context);
    Decoder *decoder;
    TRY(MEMORY_NEW(NULL, decoder, 1));
    decoder->model = onnxd_model_retain(model);
    decoder->traits = (DecoderTraits){options.context, .longest_piece = 1};
    Arena scratch = {0};
    pool_enter(model->lane);
    Status status = decoder_ports_find(&model->signature, options.head_size, &decoder->arena, &decoder->ports)
                        ?: run_trials(decoder, &options, &scratch);
    pool_leave();
    arena_free(&scratch);
    if (status)
        decoder_free(decoder);
    else
        *result = decoder;
    return status;
}

void decoder_free(Decoder *decoder) {
    if (!decoder)
        return;
    pages_drop_kept(&decoder->store);
    arena_free(&decoder->arena);
    onnxd_model_release(decoder->model);
    onnxd_free(decoder);
}

const DecoderTraits *decoder_traits(const Decoder *decoder) {
    return &decoder->traits;
}
