/* What sentence-transformers does after the network, as a model's folder describes it: pooling, then any
 * Dense and Normalize modules. */
#ifndef SERVER_TASKS_PIPELINES_SENTENCE_MODULES_H
#define SERVER_TASKS_PIPELINES_SENTENCE_MODULES_H

#include "server/tasks/common/folder.h"

/* In the order in which older files join several. */
typedef enum {
    POOLING_CLS,
    POOLING_MAX,
    POOLING_MEAN,
    POOLING_ROOT_MEAN,
    POOLING_WEIGHTED_MEAN,
    POOLING_LAST,
    POOLING_COUNT,
} PoolingMode;

typedef struct {
    size_t inputs, outputs; /* zeros for Normalize */
    const float *weights;   /* [inputs, outputs] */
    const float *bias;      /* or NULL */
    float (*activation)(float);
} SentenceLayer;

typedef struct {
    bool is_listed; /* there is a modules.json */
    PoolingMode modes[POOLING_COUNT];
    size_t mode_count;
    bool pools_prompt;
    SentenceLayer *layers; /* without a last Normalize, which a request may leave out */
    size_t layer_count;
    bool normalizes;
    size_t most_dimensions; /* unless a request has its own; 0 for all */
} SentenceModules;

/* As Text Embeddings Inference spells it. */
const char *pooling_name(PoolingMode mode);
/* POOLING_COUNT for a name that is neither the setting's nor a file's. */
PoolingMode pooling_named(const char *name);

/* All but the layers, which a graph may hold itself. */
Status sentence_modules_read(ModelFolder *folder, SentenceModules *modules);
Status sentence_layers_read(ModelFolder *folder, Arena *arena, SentenceModules *modules);

#endif
