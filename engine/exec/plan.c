/* Planning, in time linear in the nodes: walk forward shaping every node that can be and folding the small
 * ones whose inputs are known, then keep the nodes that the wanted outputs still need. */
#include "engine/exec/plan.h"

#include "engine/runtime/memory.h"

#define LARGEST_FOLDED 1024
/* For all folded values and their scratch. What does not fit is left to the runs. */
#define FOLDING_BYTES ((size_t)1 << 20)
#define FOLDING_BYTES_PER_NODE 1024
#define HEAVY_CYCLES 150000.0
#define CYCLES_PER_WORKER 50000.0

typedef struct {
    Context context;
    Plan *plan;
    Arena work;
    Value **known;   /* by slot: a value, an outline's tensor, or NULL */
    PlanStep *steps; /* of every node; `node` is NULL once it is folded or unneeded */
    bool *needed;    /* by slot */
} Planner;

static bool has_elements(const Value *known) {
    return known && known->references > 0;
}

static Value *chosen_input(const OpCall *call) {
    return call->in[call->in[1] != NULL];
}

static Status or_else_shape(OpCall *call) {
    return op_set_shape(call, 0, &chosen_input(call)->shape);
}

static Status or_else_run(OpCall *call) {
    op_set_output(call, 0, value_retain(chosen_input(call)));
    return OK;
}

const OpImpl output_or_else_impl = {.name = "OutputOrElse", .shape = or_else_shape, .run = or_else_run};

static bool reads_input(const Plan *plan, const Node *node, size_t position) {
    if (node->impl != &output_or_else_impl)
        return node->inputs[position] != NULL;
    bool is_wanted = false;
    for (const Use *use = node->inputs[0]->uses; use; use = use->next)
        is_wanted |= use->node == plan->graph->sink && plan->wanted[use->position];
    return position == !is_wanted;
}

/* Drops the steps that no wanted output needs, looking no further back than the values already known. */
static void keep_needed(Planner *planner) {
    const Graph *graph = planner->plan->graph;
    memset(planner->needed, 0, graph->slot_count);
    for (size_t i = 0; i < graph->sink->input_count; i++)
        planner->needed[graph->sink->inputs[i]->slot] |= planner->plan->wanted[i];
    for (PlanStep *step = planner->steps + graph->node_count; step-- > planner->steps;) {
        const Node *node = step->node;
        bool needed = false;
        for (size_t i = 0; node && i < node->output_count; i++)
            needed |= node->outputs[i] && planner->needed[node->outputs[i]->slot];
        if (!needed)
            step->node = NULL;
        for (size_t i = 0; needed && i < node->input_count; i++)
            if (reads_input(planner->plan, node, i))
                planner->needed[node->inputs[i]->slot] = true;
    }
}

typedef enum { KNOWS_TOO_LITTLE, KNOWS_SHAPES, KNOWS_ALL } Knowledge;

static Knowledge knowledge_of(const Planner *planner, const Node *node) {
    const OpImpl *impl = node->impl;
    if (!impl->shape)
        return KNOWS_TOO_LITTLE;
    bool all = !(impl->flags & OP_RANDOM);
    for (size_t i = 0; i < node->input_count; i++) {
        if (!reads_input(planner->plan, node, i))
            continue;
        const Value *known = planner->known[node->inputs[i]->slot];
        if (!known || (!has_elements(known) && i < 32 && (impl->shape_reads & INPUT_BIT(i))))
            return KNOWS_TOO_LITTLE;
        all &= has_elements(known) || (impl->flags & OP_SHAPE_ONLY);
    }
    return all ? KNOWS_ALL : KNOWS_SHAPES;
}

/* Views cost no memory, however large. */
static size_t new_elements(const Node *node, const Shaped *shaped) {
    size_t count = 0;
    for (size_t i = 0; i < node->output_count; i++)
        if (shaped->outputs[i] && !shaped->outputs[i]->is_view)
            count += shaped->outputs[i]->tensor.count;
    return count;
}

static Status fold(Planner *planner, NodeCall *call, const Shaped *shaped, PlanStep *step) {
    TRY(context_check(&planner->context, onnxd_now()));
    Status status = call_run(call, shaped);
    if (status && onnxd_error_code(status) != ONNXD_TOO_LARGE)
        return status;
    if (status) {
        onnxd_error_free(status);
        return OK;
    }
    const Node *node = step->node;
    step->node = NULL;
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            planner->known[node->outputs[i]->slot] = planner->plan->values[node->outputs[i]->slot] =
                call->op.out[i];
    return OK;
}

static Status shape_step(Planner *planner, PlanStep *step, NodeCall *call, Knowledge knowledge) {
    const Node *node = step->node;
    Shaped *shaped;
    if (knowledge == KNOWS_ALL) {
        Shaped trial;
        TRY(call_shape(call, &planner->work, &trial));
        if (new_elements(node, &trial) <= LARGEST_FOLDED)
            TRY(fold(planner, call, &trial, step));
        if (!step->node)
            return OK;
    }
    TRY(ARENA_NEW(&planner->plan->arena, shaped, 1));
    TRY(call_shape(call, &planner->plan->arena, shaped));
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            planner->known[node->outputs[i]->slot] = &shaped->outputs[i]->tensor;
    step->shaped = shaped;
    step->heavy = shaped->flops / 32 + (double)new_elements(node, shaped) / 4 > HEAVY_CYCLES;
    step->usable_workers = (uint16_t)MIN(shaped->flops / 32 / CYCLES_PER_WORKER, UINT16_MAX);
    return OK;
}

static Status plan_step(Planner *planner, PlanStep *step) {
    const Knowledge knowledge = knowledge_of(planner, step->node);
    step->heavy = step->node->subgraph_count > 0;
    if (knowledge == KNOWS_TOO_LITTLE)
        return OK;
    NodeCall call;
    Status status = call_begin(&call, &planner->context, step->node, planner->known);
    return call_end(&call, status ? status : shape_step(planner, step, &call, knowledge));
}

/* Counts each step's inputs from other steps, or with `record`, lists it as their follower. */
static void link_steps(Plan *plan, const uint32_t *step_of_slot, bool record) {
    for (uint32_t index = 0; index < plan->step_count; index++) {
        const Node *node = plan->steps[index].node;
        for (size_t i = 0; i < node->input_count; i++) {
            if (!node->inputs[i] || !step_of_slot[node->inputs[i]->slot])
                continue;
            PlanStep *source = &plan->steps[step_of_slot[node->inputs[i]->slot] - 1];
            if (record)
                source->followers[source->follower_count] = index;
            else
                plan->waits[index]++;
            source->follower_count++;
        }
    }
}

static Status connect_steps(Planner *planner) {
    Plan *plan = planner->plan;
    uint32_t *step_of_slot; /* counted from 1 */
    TRY(ARENA_NEW(&planner->work, step_of_slot, plan->graph->slot_count));
    TRY(ARENA_NEW(&plan->arena, plan->waits, plan->step_count));
    for (uint32_t index = 0; index < plan->step_count; index++) {
        const Node *node = plan->steps[index].node;
        for (size_t i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                step_of_slot[node->outputs[i]->slot] = index + 1;
    }
    link_steps(plan, step_of_slot, false);
    for (PlanStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        TRY(ARENA_NEW(&plan->arena, step->followers, step->follower_count));
        step->follower_count = 0;
    }
    link_steps(plan, step_of_slot, true);
    return OK;
}

static void count_read(Plan *plan, const Edge *edge) {
    if (edge && !plan->values[edge->slot])
        plan->reads[edge->slot]++;
}

static Status collect_steps(Planner *planner) {
    Plan *plan = planner->plan;
    const Graph *graph = plan->graph;
    plan->predictable = true;
    for (const PlanStep *step = planner->steps; step < planner->steps + graph->node_count; step++) {
        if (!step->node)
            continue;
        planner->steps[plan->step_count++] = *step;
        plan->predictable &= step->shaped && !(step->node->impl->flags & OP_VARIABLE_TIME);
        for (size_t i = 0; i < step->node->input_count; i++)
            count_read(plan, step->node->inputs[i]);
    }
    for (size_t i = 0; i < graph->sink->input_count; i++)
        if (plan->wanted[i])
            count_read(plan, graph->sink->inputs[i]);
    return ARENA_COPY(&plan->arena, plan->steps, planner->steps, plan->step_count);
}

static void release_values(void *argument) {
    const Plan *plan = argument;
    for (size_t slot = 0; slot < plan->graph->slot_count; slot++)
        value_release(plan->values[slot]);
}

static Status start(Planner *planner) {
    Plan *plan = planner->plan;
    const Graph *graph = plan->graph;
    TRY(ARENA_NEW(&plan->arena, plan->values, graph->slot_count));
    TRY(arena_defer(&plan->arena, release_values, plan));
    TRY(ARENA_NEW(&plan->arena, plan->reads, graph->slot_count));
    TRY(ARENA_NEW(&planner->work, planner->known, graph->slot_count));
    TRY(ARENA_NEW(&planner->work, planner->needed, graph->slot_count));
    TRY(ARENA_NEW(&planner->work, planner->steps, graph->node_count));
    for (const Edge *edge = graph->constants; edge; edge = edge->next_constant)
        planner->known[edge->slot] = plan->values[edge->slot] = value_retain(edge->constant);
    for (size_t i = 0; i < graph->input_count; i++)
        planner->known[graph->inputs[i]->slot] = (Value *)plan->input_shapes[i];
    PlanStep *step = planner->steps;
    FOR_EACH_NODE (node, graph)
        (step++)->node = node;
    return OK;
}

static Status build(Planner *planner) {
    TRY(start(planner));
    keep_needed(planner);
    for (PlanStep *step = planner->steps; step < planner->steps + planner->plan->graph->node_count; step++)
        if (step->node)
            TRY(plan_step(planner, step));
    keep_needed(planner);
    TRY(collect_steps(planner));
    return connect_steps(planner);
}

/* A plan outlives the run that asked for it, so what it keeps is not charged to that run. */
Status plan_build(Context *context, Plan *plan) {
    Planner planner = {{.route = context->route, .deadline = context->deadline}, plan};
    TRY(onnxd_budget_new(FOLDING_BYTES + FOLDING_BYTES_PER_NODE * plan->graph->node_count, NULL,
                         &planner.context.budget));
    Status status = build(&planner);
    plan->bytes = plan->arena.bytes + onnxd_budget_used(planner.context.budget);
    budget_lift_limit(planner.context.budget);
    onnxd_budget_release(planner.context.budget);
    arena_free(&planner.work);
    return status;
}
