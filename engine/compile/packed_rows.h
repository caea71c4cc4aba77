/* Rows without padding: a variant of a text model that takes many texts as their real tokens end to end.
 *
 * Each text goes through the model's own graph as a batch of one with a mask of ones, and only the products
 * with weights and the normalizations, which treat rows one by one, run on all tokens at once
 * (engine/exec/lockstep.h). So a text's outputs are those of running it alone, within float rounding,
 * whatever the model does with positions, masks and pooling. Plans are made for each length of text, not of
 * batch.
 *
 * The variant runs through the ordinary onnxd_run_* calls.
 * - Inputs: those of the model, less the mask and those with a default, in order and each as [tokens]. The
 * last is PACKED_ROWS_OFFSETS, int64 [texts + 1]: text i is tokens [offsets[i], offsets[i + 1]), and not
 * empty.
 * - Outputs: one of [batch, tokens, ...] becomes [tokens, ...], and one of [batch, ...] becomes [texts, ...].
 *   Their dim_names[0] says which. All of them are computed, whichever a run wants.
 * If one text fails, as when it is too long for the model, the whole run fails. */
#ifndef ENGINE_COMPILE_PACKED_ROWS_H
#define ENGINE_COMPILE_PACKED_ROWS_H

#include "engine/include/onnxd.h"

#define PACKED_ROWS_OFFSETS "row_offsets"
#define PACKED_ROWS_TOKENS "tokens"
#define PACKED_ROWS_TEXTS "texts"

typedef struct {
    const char *mask; /* the name of the input that marks real tokens; the model need not have it. Or NULL */
    const bool *wanted; /* for each output of the model, whether the variant has it; NULL for all */
} PackedRowsOptions;

/* Fails with ONNXD_UNSUPPORTED, and names the node, input or output, if the model cannot run packed. It runs
 * the model on two short texts, on the calling thread.
 *
 * The variant retains `model`, and uses its weights, plans and lane. So onnxd_model_memory of the variant is
 * only the little that it adds. */
onnxd_error *packed_rows_new(onnxd_model *model, PackedRowsOptions options, onnxd_model **variant);

#endif
