/* NonMaxSuppression. Candidates come off a heap, because usually only the best few are ever looked at. */
#include "engine/ops/pace.h"

#include <inttypes.h>
#include <math.h>

enum { BOXES, SCORES, MAX_PER_CLASS, IOU_THRESHOLD, SCORE_THRESHOLD };

/* Boxes visited between checkpoints. */
#define CHECKPOINT_WORK 200000

typedef struct {
    float low[2], high[2], area;
} ScoredBox;

typedef struct {
    float score;
    size_t box;
} Candidate;

typedef struct {
    OpCall *call;
    bool centred, has_score_threshold;
    float iou_threshold, score_threshold;
    size_t box_count, limit, work;
    Candidate *heap;
    ScoredBox *kept;
    size_t *selected, selected_count; /* flat positions in the scores */
} Suppressor;

static ScoredBox read_box(const float *values, bool centred) {
    ScoredBox box;
    for (int i = 0; i < 2; i++) {
        box.low[i] = centred ? values[i] - values[i + 2] / 2 : MIN(values[i], values[i + 2]);
        box.high[i] = centred ? values[i] + values[i + 2] / 2 : MAX(values[i], values[i + 2]);
    }
    box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
    return box;
}

static bool overlaps(const ScoredBox *a, const ScoredBox *b, float threshold) {
    const float first = MIN(a->high[0], b->high[0]) - MAX(a->low[0], b->low[0]);
    const float second = MIN(a->high[1], b->high[1]) - MAX(a->low[1], b->low[1]);
    return MIN(first, second) > 0 && first * second / (a->area + b->area - first * second) > threshold;
}

static bool ranks_before(Candidate a, Candidate b) {
    return a.score > b.score || (a.score == b.score && a.box < b.box);
}

static void sift_down(Candidate *heap, size_t count, size_t at) {
    const Candidate moving = heap[at];
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && ranks_before(heap[child + 1], heap[child]);
        if (!ranks_before(heap[child], moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static size_t build_heap(const Suppressor *suppressor, const float *scores) {
    size_t count = 0;
    for (size_t box = 0; box < suppressor->box_count; box++)
        if (!suppressor->has_score_threshold || scores[box] > suppressor->score_threshold)
            suppressor->heap[count++] = (Candidate){isnan(scores[box]) ? -INFINITY : scores[box], box};
    for (size_t at = count / 2; at-- > 0;)
        sift_down(suppressor->heap, count, at);
    return count;
}

static Status count_work(Suppressor *suppressor, size_t boxes) {
    return pace(suppressor->call, &suppressor->work, boxes, CHECKPOINT_WORK);
}

/* `first` is where the class begins in the scores. */
static Status select_in_class(Suppressor *suppressor, const float *boxes, size_t first) {
    size_t waiting = build_heap(suppressor, suppressor->call->in[SCORES]->f32 + first), kept = 0;
    while (waiting && kept < suppressor->limit) {
        const size_t best = suppressor->heap[0].box;
        suppressor->heap[0] = suppressor->heap[--waiting];
        sift_down(suppressor->heap, waiting, 0);
        const ScoredBox box = read_box(boxes + 4 * best, suppressor->centred);
        size_t cleared = 0;
        while (cleared < kept && !overlaps(&box, &suppressor->kept[cleared], suppressor->iou_threshold))
            cleared++;
        if (cleared == kept) {
            suppressor->kept[kept++] = box;
            suppressor->selected[suppressor->selected_count++] = first + best;
        }
        TRY(count_work(suppressor, cleared + 20));
    }
    return count_work(suppressor, suppressor->box_count);
}

static bool is_given(const Value *input) {
    return input && input->count;
}

static Status read_inputs(OpCall *call, Suppressor *suppressor) {
    const Shape *boxes = &call->in[BOXES]->shape, *scores = &call->in[SCORES]->shape;
    if (scores->rank != 3 || !shape_equal(boxes, SHAPE(scores->dims[0], scores->dims[2], 4)))
        return invalid_input(
            "boxes and scores need the shapes [batch, boxes, 4] and [batch, classes, boxes]");
    const int64_t limit = is_given(call->in[MAX_PER_CLASS]) ? call->in[MAX_PER_CLASS]->i64[0] : 0;
    *suppressor = (Suppressor){.call = call,
                               .centred = ((const NonMaxSuppressionAttrs *)call->attrs)->center_point_box,
                               .has_score_threshold = is_given(call->in[SCORE_THRESHOLD]),
                               .box_count = scores->dims[2],
                               .limit = call->in[SCORES]->count ? CLAMP(limit, 0, scores->dims[2]) : 0};
    if (suppressor->has_score_threshold)
        suppressor->score_threshold = call->in[SCORE_THRESHOLD]->f32[0];
    if (is_given(call->in[IOU_THRESHOLD]))
        suppressor->iou_threshold = call->in[IOU_THRESHOLD]->f32[0];
    if (!(suppressor->iou_threshold >= 0 && suppressor->iou_threshold <= 1))
        return invalid_input("iou_threshold is %g, outside [0, 1]", suppressor->iou_threshold);
    return OK;
}

static Status suppression_run(OpCall *call) {
    Suppressor suppressor;
    TRY(read_inputs(call, &suppressor));
    if (suppressor.limit == 0)
        return op_output(call, 0, SHAPE(0, 3));
    const size_t classes = call->in[SCORES]->shape.dims[1], boxes = suppressor.box_count;
    const size_t lists = call->in[SCORES]->count / boxes;
    TRY(OP_SCRATCH(call, suppressor.heap, boxes));
    TRY(OP_SCRATCH(call, suppressor.kept, suppressor.limit));
    TRY(OP_SCRATCH(call, suppressor.selected, lists * suppressor.limit));
    for (size_t list = 0; list < lists; list++)
        TRY(select_in_class(&suppressor, call->in[BOXES]->f32 + list / classes * boxes * 4, list * boxes));
    TRY(op_output(call, 0, SHAPE(suppressor.selected_count, 3)));
    for (size_t i = 0; i < suppressor.selected_count && call->out[0]; i++)
        shape_unravel(&call->in[SCORES]->shape, suppressor.selected[i], call->out[0]->i64 + 3 * i);
    return OK;
}

static Status suppression_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const int64_t format = ((const NonMaxSuppressionAttrs *)node->attrs)->center_point_box;
    return format == 0 || format == 1
               ? OK
               : invalid_model("center_point_box is %" PRId64 ", but must be 0 or 1", format);
}

static const OpImpl rows[] = {
    {OP_NonMaxSuppression, .flags = OP_VARIABLE_TIME, .prepare = suppression_prepare, .run = suppression_run},
};
OP_FAMILY(suppression, rows);
