/* The copies of a decoder's graph that steps run. A copy's nodes point at the original's packed weights and
 * subgraphs, so the model must outlive it.
 *
 * Its inputs are the original's, and then those below. Its outputs are the logits, and then with a cache of
 * tensors each past's present. */
#ifndef ENGINE_GENERATE_VARIANT_H
#define ENGINE_GENERATE_VARIANT_H

#include "engine/exec/engine.h"
#include "engine/generate/ports.h"
#include "engine/ops/attention/paged.h"

enum {
    VARIANT_READ,  /* its size says of how many last tokens logits are wanted */
    VARIANT_PLACE, /* a PagedPlace */
    VARIANT_INPUT_COUNT,
};

typedef struct {
    Graph *graph;
    size_t page_floats;   /* 0 if the cache is tensors */
    const Node *unsteady; /* the first node whose result may depend on how a text is cut into pieces */
} DecoderVariant;

Status variant_on_tensors(const onnxd_model *model, const DecoderPorts *ports, Arena *arena,
                          DecoderVariant *variant);
/* ONNXD_UNSUPPORTED says what was not recognized. */
Status variant_on_pages(const onnxd_model *model, const DecoderPorts *ports, const DecoderOptions *options,
                        Arena *arena, DecoderVariant *variant);

/* For each run that is made while opening: a model file may ask for any amount of work. */
#define TRIAL_STEP_NS INT64_C(60000000000)

/* ---- Their parts ---- */

/* copy.c. The copy has the extra inputs, and the original's outputs. Of an If on `has_past`, which may be
 * NULL, it has the nodes of the branch for a past. */
Status graph_copy(const Graph *source, const Edge *has_past, Arena *arena, Graph **copy);
Status graph_set_outputs(Graph *graph, Edge *const *outputs, size_t count);
/* graph_freeze, for a copy. */
Status graph_freeze_copy(Graph *graph);

/* layers.c */

/* A tensor that hides keys: by a number that is added to their scores, or by a flag. */
typedef struct {
    Edge *edge;
    bool keeps_when;
} KeyHider;

/* One attention over the decoder's own past. */
typedef struct {
    Node *node;
    PagedAttention params;
    Edge *inputs[PAGED_INPUT_COUNT];
    KeyHider hiders[3];
} CachedLayer;

/* As many as use up all the pasts. */
Status find_cached_layers(const Graph *graph, const DecoderPorts *ports, Arena *arena, CachedLayer **layers,
                          size_t *count);

/* masks.c. Works out the masks of `layers`, and narrows the reach in `results` to what they leave in sight.
 * It refuses masks that do more than hide the oldest keys. The graph is of no use afterwards. */
Status find_windows(Graph *graph, const DecoderPorts *ports, const DecoderOptions *options, GemmRoute route,
                    const CachedLayer *layers, size_t count, CachedLayer *results);

/* A term of a mask that is this low hides its key. */
#define HIDING_TERM (-1e4)

#endif
