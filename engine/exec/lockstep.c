/* Between two meetings each pass is worked on by one thread at a time, and touches only its own frame. */
#include "engine/exec/lockstep.h"

#include "engine/op/analysis/rules.h"

#include <math.h>

#define STEP_CYCLES 1000.0
#define PLANNING_CYCLES_PER_NODE 1000.0
#define CYCLES_PER_WORKER 100000.0
/* A pass in a tile cannot be cancelled and gives way to no other model. */
#define LONGEST_TILE_CYCLES 2e7

typedef struct {
    Frame frame;
    size_t next, stop; /* steps of its plan */
    Status error;
} Walker;

typedef struct {
    OpCall *call;
    const Graph *graph;
    const bool *wanted;
    Value **inputs;
    Walker *walkers;
    size_t count;
    Context serial; /* for work inside a tile */
    /* The present meeting. */
    Walker **members;
    size_t *first_rows; /* [member_count + 1] */
    size_t member_count;
} Lockstep;

static Status first_error(Lockstep *all, Status status) {
    for (Walker *walker = all->walkers; walker < all->walkers + all->count; walker++) {
        if (status)
            onnxd_error_free(walker->error);
        else
            status = walker->error;
        walker->error = OK;
    }
    return status;
}

/* ---- Apart ---- */

static Status begin_walker(Lockstep *all, size_t index) {
    Value **inputs = all->inputs + index * all->graph->input_count;
    Plan *plan;
    TRY(plan_get(&all->serial, (PlanKey){all->graph, inputs, all->wanted}, &plan));
    return frame_begin(&all->walkers[index].frame, &all->serial, plan, inputs);
}

static void begin_tile(void *argument, Tile tile) {
    Lockstep *all = argument;
    for (size_t i = tile.begin; i < tile.end; i++)
        all->walkers[i].error = begin_walker(all, i);
}

static Status walk(Walker *walker, Context *context) {
    walker->frame.context = context;
    for (; walker->next < walker->stop; walker->next++) {
        TRY(op_checkpoint(&(OpCall){.context = context}));
        TRY(frame_run_step(&walker->frame, &walker->frame.plan->steps[walker->next]));
    }
    return OK;
}

static void walk_tile(void *argument, Tile tile) {
    Lockstep *all = argument;
    for (size_t i = tile.begin; i < tile.end; i++)
        all->walkers[i].error = walk(&all->walkers[i], &all->serial);
}

/* Slots are numbered in the order of the nodes. */
static size_t place_of(const Node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            return node->outputs[i]->slot;
    return SIZE_MAX;
}

static double step_cycles(const PlanStep *step) {
    if (!step->shaped)
        return INFINITY;
    const Outline *output = step->shaped->outputs[0];
    const double elements = output && !output->is_view ? (double)output->tensor.count : 0;
    return STEP_CYCLES + step->shaped->flops / 32 + elements / 2;
}

/* Takes every pass up to `node`: a thread for each, or one after another with all threads, whichever should
 * end first. */
static Status walk_up_to(Lockstep *all, const Node *node) {
    const double threads = op_threads(all->call);
    const size_t place = place_of(node);
    double longest = 0, total = 0, in_turn = 0;
    for (Walker *walker = all->walkers; walker < all->walkers + all->count; walker++) {
        const Plan *plan = walker->frame.plan;
        double cycles = 0;
        for (walker->stop = walker->next;
             walker->stop < plan->step_count && place_of(plan->steps[walker->stop].node) < place;
             walker->stop++)
            cycles += step_cycles(&plan->steps[walker->stop]);
        longest = fmax(longest, cycles);
        total += cycles;
        in_turn += fmax(cycles / threads, fmin(cycles, CYCLES_PER_WORKER));
    }
    if (longest < LONGEST_TILE_CYCLES && fmax(longest, total / threads) < in_turn)
        return first_error(all, op_parallel(all->call, all->count, longest, walk_tile, all));
    for (size_t i = 0; i < all->count; i++)
        TRY(walk(&all->walkers[i], all->call->context));
    return OK;
}

/* ---- Together ---- */

/* The node's inputs of rows, if all its others are the same for every pass; else 0. */
static uint32_t row_inputs_of(const Node *node) {
    const OpRules *rules = rule_of(node);
    const uint32_t rows = rules && rules->row_inputs ? rules->row_inputs(node) : 0;
    uint32_t present = 0;
    for (size_t i = 0; rows && i < node->input_count; i++) {
        if (node->inputs[i] && rows & INPUT_BIT(i))
            present |= INPUT_BIT(i);
        else if (node->inputs[i] && !node->inputs[i]->constant)
            return 0;
    }
    for (size_t i = 1; i < node->output_count; i++)
        if (node->outputs[i])
            return 0;
    return present;
}

static int64_t row_width(const Shape *shape) {
    return shape->dims[shape->rank - 1];
}

static const PlanStep *next_step(const Walker *walker) {
    return &walker->frame.plan->steps[walker->next];
}

static Value **value_of(const Walker *walker, const Edge *edge) {
    return &walker->frame.values[edge->slot];
}

/* How many rows the pass brings to `node`. 0 if it does not come there, if an input is broadcast, or if its
 * rows are not as wide as those of the first member: it then runs the node by itself. */
static size_t rows_brought(const Lockstep *all, const Walker *walker, const Node *node, uint32_t inputs) {
    if (walker->next == walker->frame.plan->step_count || next_step(walker)->node != node ||
        !next_step(walker)->shaped)
        return 0;
    const Value *output = &next_step(walker)->shaped->outputs[0]->tensor;
    const int rank = output->shape.rank;
    if (!rank || !output->count)
        return 0;
    for (uint32_t rest = inputs; rest; rest &= rest - 1) {
        const Edge *edge = node->inputs[__builtin_ctz(rest)];
        const Value *input = *value_of(walker, edge),
                    *first = all->member_count ? *value_of(all->members[0], edge) : input;
        const bool must_fit_output = rest != inputs;
        if (input->shape.rank != rank ||
            memcmp(input->shape.dims, output->shape.dims, (rank - !must_fit_output) * sizeof(int64_t)) != 0 ||
            row_width(&input->shape) != row_width(&first->shape))
            return 0;
    }
    return output->count / (size_t)row_width(&output->shape);
}

static void find_members(Lockstep *all, const Node *node, uint32_t inputs) {
    all->member_count = all->first_rows[0] = 0;
    for (Walker *walker = all->walkers; walker < all->walkers + all->count; walker++) {
        const size_t rows = rows_brought(all, walker, node, inputs);
        if (rows) {
            all->first_rows[all->member_count + 1] = all->first_rows[all->member_count] + rows;
            all->members[all->member_count++] = walker;
        }
    }
}

typedef struct {
    const Lockstep *all;
    const Edge *edge;
    Value *joint;
} RowGathering;

static void gather_tile(void *argument, Tile tile) {
    const RowGathering *job = argument;
    const size_t row_bytes = (size_t)row_width(&job->joint->shape) * dtype_size(job->joint->dtype);
    for (size_t i = tile.begin; i < tile.end; i++) {
        const Value *part = *value_of(job->all->members[i], job->edge);
        memcpy(job->joint->u8 + job->all->first_rows[i] * row_bytes, part->data, tensor_bytes(part));
    }
}

static bool lie_end_to_end(const Lockstep *all, const Edge *edge) {
    for (size_t i = 1; i < all->member_count; i++) {
        const Value *before = *value_of(all->members[i - 1], edge), *part = *value_of(all->members[i], edge);
        if (!part->owner || part->owner != before->owner || part->u8 != before->u8 + tensor_bytes(before))
            return false;
    }
    return true;
}

static Status member_view(const Lockstep *all, size_t member, Value *joint, const Shape *shape,
                          Value **view) {
    return view_new(all->call->budget, joint, all->first_rows[member] * (size_t)row_width(&joint->shape),
                    shape, view);
}

/* After a copy the frames hold views of it, so that the edge's next reader finds the rows in place. */
static Status join_rows(Lockstep *all, const Edge *edge, Value **joint) {
    const Value *first = *value_of(all->members[0], edge);
    const Shape shape = *SHAPE(all->first_rows[all->member_count], row_width(&first->shape));
    if (lie_end_to_end(all, edge))
        return view_new(all->call->budget, first->owner,
                        (size_t)(first->u8 - first->owner->u8) / dtype_size(first->dtype), &shape, joint);
    TRY(tensor_new(all->call->budget, first->dtype, &shape, joint));
    TRY(op_parallel(all->call, all->member_count, 0.5 * (double)(*joint)->count / (double)all->member_count,
                    gather_tile, &(RowGathering){all, edge, *joint}));
    for (size_t i = 0; i < all->member_count; i++) {
        const Frame *frame = &all->members[i]->frame;
        if (frame->reads[edge->slot] < 2)
            continue;
        Value **own = value_of(all->members[i], edge), *view;
        TRY(member_view(all, i, *joint, &(*own)->shape, &view));
        value_release(*own);
        *own = view;
    }
    return OK;
}

static Status share_out(Lockstep *all, const Node *node, Value *joint) {
    for (size_t i = 0; i < all->member_count; i++) {
        Walker *walker = all->members[i];
        Value *view;
        TRY(member_view(all, i, joint, &next_step(walker)->shaped->outputs[0]->tensor.shape, &view));
        frame_end_step(&walker->frame, node, &view);
        walker->next++;
    }
    return OK;
}

static Status run_joined(Lockstep *all, const Node *node, Value *const *joints, Value **output) {
    Context *context = all->call->context;
    const int64_t start = context->profile ? onnxd_now() : 0;
    NodeCall call;
    Status status = call_begin(&call, context, node, all->members[0]->frame.values);
    for (size_t i = 0; !status && i < MIN(node->input_count, SCHEMA_MAX_PARAMS); i++)
        if (joints[i])
            call.op.in[i] = joints[i];
    if (!status && !(status = call_run(&call, NULL))) {
        *output = call.op.out[0];
        if (start)
            report_call(&call.op, start);
    }
    return call_end(&call, status);
}

static Status meet_at(Lockstep *all, const Node *node, uint32_t inputs) {
    TRY(walk_up_to(all, node));
    find_members(all, node, inputs);
    if (all->member_count < 2)
        return OK;
    Value *joints[SCHEMA_MAX_PARAMS] = {0}, *output = NULL;
    Status status = OK;
    for (uint32_t rest = inputs; rest && !status; rest &= rest - 1)
        status = join_rows(all, node->inputs[__builtin_ctz(rest)], &joints[__builtin_ctz(rest)]);
    if (!status && !(status = run_joined(all, node, joints, &output)))
        status = share_out(all, node, output);
    for (size_t i = 0; i < COUNT_OF(joints); i++)
        value_release(joints[i]);
    value_release(output);
    return status;
}

static Status run_all(Lockstep *all, Value **outputs) {
    const Graph *graph = all->graph;
    TRY(first_error(all, op_parallel(all->call, all->count,
                                     PLANNING_CYCLES_PER_NODE * (double)graph->node_count, begin_tile, all)));
    FOR_EACH_NODE (node, graph) {
        const uint32_t inputs = all->count > 1 ? row_inputs_of(node) : 0;
        if (inputs)
            TRY(meet_at(all, node, inputs));
    }
    TRY(walk_up_to(all, graph->sink));
    for (size_t i = 0; i < all->count; i++)
        frame_outputs(&all->walkers[i].frame, outputs + i * graph->sink->input_count);
    return OK;
}

Status run_in_lockstep(OpCall *call, const Graph *graph, const bool *wanted, size_t count, Value **inputs,
                       Value **outputs) {
    const Context *context = call->context;
    Lockstep all = {call,
                    graph,
                    wanted,
                    inputs,
                    .count = count,
                    .serial = {NULL, context->route, context->budget, context->deadline, false,
                               context->profile, context->profile_user}};
    TRY(OP_SCRATCH(call, all.walkers, count));
    TRY(OP_SCRATCH(call, all.members, count));
    TRY(OP_SCRATCH(call, all.first_rows, count + 1));
    memset(all.walkers, 0, count * sizeof *all.walkers);
    Status status = run_all(&all, outputs);
    for (size_t i = 0; i < count; i++)
        frame_end(&all.walkers[i].frame);
    return status;
}
