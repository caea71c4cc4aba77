/* Each graph's plans by input shapes, with the least recently used dropped first.
 *
 * Locks: the cache's is held only to search and insert. Plans are built outside it, so two runs that meet
 * a new shape at once may both plan it. */
#include "engine/exec/plan.h"
#include "engine/runtime/memory.h"
#include "engine/runtime/table.h"

#include <pthread.h>

#define MOST_PLANS 128
#define MOST_BYTES ((size_t)16 << 20)

typedef struct PlanCache {
    pthread_mutex_t lock;
    Plan *plans[MOST_PLANS]; /* most recently used first */
    size_t count, bytes;
} PlanCache;

static void free_cache(void *argument) {
    PlanCache *cache = argument;
    for (size_t i = 0; i < cache->count; i++)
        plan_release(cache->plans[i]);
    pthread_mutex_destroy(&cache->lock);
}

Status graph_freeze(Graph *graph) {
    graph_sweep(graph);
    for (size_t i = 0; i < graph->input_count; i++)
        graph->inputs[i]->slot = graph->slot_count++;
    for (Edge *edge = graph->constants; edge; edge = edge->next_constant)
        edge->slot = graph->slot_count++;
    FOR_EACH_NODE (node, graph) {
        graph->node_count++;
        for (size_t i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                node->outputs[i]->slot = graph->slot_count++;
        for (size_t i = 0; i < node->subgraph_count; i++)
            TRY(graph_freeze(node->subgraphs[i].graph));
    }
    TRY(ARENA_NEW(graph->arena, graph->plans, 1));
    pthread_mutex_init(&graph->plans->lock, NULL);
    return arena_defer(graph->arena, free_cache, graph->plans);
}

void plan_release(Plan *plan) {
    if (!plan || atomic_fetch_sub(&plan->references, 1) != 1)
        return;
    arena_free(&plan->arena);
    onnxd_free(plan);
}

static const Shape *input_shape(PlanKey key, size_t index) {
    const Value *input = key.inputs[index];
    return input && input->kind == ONNXD_TENSOR && type_is_tensor(key.graph->inputs[index]->type)
               ? &input->shape
               : NULL;
}

static uint64_t hash_key(PlanKey key) {
    uint64_t hash = 0;
    for (size_t i = 0; i < key.graph->input_count; i++) {
        const Shape *shape = input_shape(key, i);
        hash = hash * 31 + (shape ? hash_bytes(shape->dims, shape->rank * sizeof(int64_t)) : 0);
    }
    return hash;
}

static bool plan_matches(const Plan *plan, PlanKey key) {
    for (size_t i = 0; i < key.graph->input_count; i++) {
        const Shape *shape = input_shape(key, i);
        const Outline *planned = plan->input_shapes[i];
        if (shape && planned ? !shape_equal(shape, &planned->tensor.shape) : shape || planned)
            return false;
    }
    for (size_t i = 0; i < key.graph->sink->input_count; i++)
        if (plan->wanted[i] != (!key.wanted || key.wanted[i]))
            return false;
    return true;
}

static void move_to_front(PlanCache *cache, size_t index, Plan *plan) {
    memmove((void *)(cache->plans + 1), (void *)cache->plans, index * sizeof(Plan *));
    cache->plans[0] = plan;
    plan->references++;
}

Plan *plan_find(PlanKey key) {
    PlanCache *cache = key.graph->plans;
    const uint64_t hash = hash_key(key);
    Plan *found = NULL;
    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < cache->count && !found; i++)
        if (cache->plans[i]->hash == hash && plan_matches(cache->plans[i], key))
            move_to_front(cache, i, found = cache->plans[i]);
    pthread_mutex_unlock(&cache->lock);
    return found;
}

static void insert(PlanCache *cache, Plan *plan) {
    Plan *evicted[MOST_PLANS];
    size_t evicted_count = 0;
    pthread_mutex_lock(&cache->lock);
    cache->bytes += plan->bytes;
    while (cache->count == MOST_PLANS || (cache->count && cache->bytes > MOST_BYTES)) {
        evicted[evicted_count] = cache->plans[--cache->count];
        cache->bytes -= evicted[evicted_count++]->bytes;
    }
    move_to_front(cache, cache->count++, plan);
    pthread_mutex_unlock(&cache->lock);
    while (evicted_count)
        plan_release(evicted[--evicted_count]);
}

static Status record_key(Plan *plan, PlanKey key) {
    const Graph *graph = plan->graph = key.graph;
    plan->hash = hash_key(key);
    TRY(ARENA_NEW(&plan->arena, plan->input_shapes, graph->input_count));
    TRY(ARENA_NEW(&plan->arena, plan->wanted, graph->sink->input_count));
    for (size_t i = 0; i < graph->input_count; i++)
        if (input_shape(key, i))
            TRY(outline_new(&plan->arena, key.inputs[i]->dtype, input_shape(key, i), &plan->input_shapes[i]));
    for (size_t i = 0; i < graph->sink->input_count; i++)
        plan->wanted[i] = !key.wanted || key.wanted[i];
    return OK;
}

Status plan_get(Context *context, PlanKey key, Plan **result) {
    if ((*result = plan_find(key)))
        return OK;
    Plan *plan;
    TRY(MEMORY_NEW(NULL, plan, 1));
    plan->references = 1;
    Status status = record_key(plan, key);
    if (status || (status = plan_build(context, plan))) {
        plan_release(plan);
        return status;
    }
    insert(key.graph->plans, plan);
    *result = plan;
    return OK;
}
