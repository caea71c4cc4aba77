/* Neighbouring axes that every input treats alike are merged, which leaves rows along which each input either
 * advances or repeats. Rows too short to fill a vector are spelled out side by side and done together. */
#include "engine/ops/math/broadcast.h"

#define MAX_OPERANDS 3
#define SHORT_ROW 16
#define SPELLED_BYTES 2048

/* At least two axes. The last is a row. */
typedef struct {
    Shape shape;
    int64_t strides[MAX_OPERANDS][MAX_RANK];
} BroadcastLayout;

/* One bit for each input that advances along the output's `axis`. */
static unsigned advancing_inputs(const OpCall *call, int rank, int axis) {
    unsigned advancing = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        const Shape *shape = &call->in[i]->shape;
        const int own_axis = axis - (rank - shape->rank);
        advancing |= (unsigned)(own_axis >= 0 && shape->dims[own_axis] != 1) << i;
    }
    return advancing;
}

static void merge_axes(const OpCall *call, const Shape *full, BroadcastLayout *layout) {
    unsigned advancing[MAX_RANK] = {0};
    int64_t sizes[MAX_RANK] = {1, 1};
    int count = 0;
    for (int axis = full->rank - 1; axis >= 0; axis--) {
        const unsigned inputs = advancing_inputs(call, full->rank, axis);
        if (!inputs)
            continue;
        if (count == 0 || advancing[count - 1] != inputs) {
            advancing[count] = inputs;
            sizes[count++] = 1;
        }
        sizes[count - 1] *= full->dims[axis];
    }
    const int rank = layout->shape.rank = MAX(count, 2);
    for (size_t i = 0; i < call->input_count; i++) {
        int64_t stride = 1;
        for (int inner = 0; inner < rank; inner++) {
            const bool advances = advancing[inner] >> i & 1;
            layout->shape.dims[rank - 1 - inner] = sizes[inner];
            layout->strides[i][rank - 1 - inner] = advances ? stride : 0;
            stride *= advances ? sizes[inner] : 1;
        }
    }
}

Status broadcast_shape(OpCall *call) {
    Shape shape = call->in[0]->shape;
    for (size_t i = 1; i < call->input_count; i++)
        TRY(shape_broadcast(&shape, &call->in[i]->shape, &shape));
    TRY(op_set_shape(call, 0, &shape));
    BroadcastLayout *layout;
    TRY(OP_STATE(call, layout));
    merge_axes(call, &shape, layout);
    return OK;
}

typedef struct {
    const char *data;
    const int64_t *strides;
    size_t size; /* of an element */
} BroadcastSource;

typedef struct {
    ElementLoop *loop;
    const Shape *shape;
    BroadcastSource sources[MAX_OPERANDS];
    size_t source_count;
    const Value *output;
} BroadcastWork;

/* Short rows of one input, written out in full. A bias is the same for every block, so it is kept. */
typedef struct {
    const char *first;
    size_t rows;
    _Alignas(64) char bytes[SPELLED_BYTES];
} Spelled;

static inline __attribute__((always_inline)) void spell_sized(char *target, const char *first, size_t rows,
                                                              size_t length, size_t row_stride, size_t step,
                                                              size_t size) {
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < length; i++)
            memcpy(target + (row * length + i) * size, first + (row * row_stride + i * step) * size, size);
}

static ElementOperand spell_rows(const BroadcastWork *job, const BroadcastSource *source, const char *first,
                                 size_t rows, Spelled *spelled) {
    const int last = job->shape->rank - 1;
    const size_t length = job->shape->dims[last], step = source->strides[last];
    const size_t row_stride = source->strides[last - 1];
    if (row_stride == length * step)
        return (ElementOperand){first, step};
    if (spelled->first != first || spelled->rows < rows) {
        if (source->size == sizeof(float))
            spell_sized(spelled->bytes, first, rows, length, row_stride, step, sizeof(float));
        else if (source->size == sizeof(int64_t))
            spell_sized(spelled->bytes, first, rows, length, row_stride, step, sizeof(int64_t));
        else if (source->size == 1)
            spell_sized(spelled->bytes, first, rows, length, row_stride, step, 1);
        else
            spell_sized(spelled->bytes, first, rows, length, row_stride, step, source->size);
        spelled->first = first;
        spelled->rows = rows;
    }
    return (ElementOperand){spelled->bytes, 1};
}

/* Does up to `limit` elements from `index` on, within the last two axes, and returns how many. */
static size_t run_rows(const BroadcastWork *job, const int64_t *index, char *target, size_t limit,
                       Spelled *spelled) {
    const int last = job->shape->rank - 1;
    const size_t length = job->shape->dims[last], row_bytes = length * dtype_size(job->output->dtype);
    ElementOperand operands[MAX_OPERANDS];
    size_t row_strides[MAX_OPERANDS], widest = 1;
    for (size_t i = 0; i < job->source_count; i++) {
        const BroadcastSource *source = &job->sources[i];
        int64_t offset = 0;
        for (int axis = 0; axis <= last; axis++)
            offset += index[axis] * source->strides[axis];
        operands[i] = (ElementOperand){source->data + offset * source->size, source->strides[last]};
        row_strides[i] = source->strides[last - 1] * source->size;
        widest = MAX(widest, source->size);
    }
    if (index[last] != 0 || limit <= length) {
        const size_t count = MIN(length - index[last], limit);
        job->loop(operands, target, count);
        return count;
    }
    size_t rows = MIN(limit / length, (size_t)(job->shape->dims[last - 1] - index[last - 1]));
    if (length < SHORT_ROW) {
        rows = MIN(rows, SPELLED_BYTES / (length * widest));
        for (size_t i = 0; i < job->source_count; i++)
            operands[i] = spell_rows(job, &job->sources[i], operands[i].data, rows, &spelled[i]);
        job->loop(operands, target, rows * length);
        return rows * length;
    }
    for (size_t row = 0; row < rows; row++) {
        job->loop(operands, target + row * row_bytes, length);
        for (size_t i = 0; i < job->source_count; i++)
            operands[i].data = (const char *)operands[i].data + row_strides[i];
    }
    return rows * length;
}

static void advance(const Shape *shape, int64_t *index, int64_t count) {
    for (int axis = shape->rank - 1; axis >= 0 && count; axis--) {
        const int64_t position = index[axis] + count;
        count = position < shape->dims[axis] ? 0 : position / shape->dims[axis];
        index[axis] = position - count * shape->dims[axis];
    }
}

static void broadcast_tile(void *argument, Tile tile) {
    const BroadcastWork *job = argument;
    const size_t end = MIN(tile.end * ELEMENT_GRAIN, job->output->count),
                 size = dtype_size(job->output->dtype);
    Spelled spelled[MAX_OPERANDS];
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        spelled[i].first = NULL;
    int64_t index[MAX_RANK] = {0};
    for (size_t done = tile.begin * ELEMENT_GRAIN, count = done; done < end; done += count) {
        advance(job->shape, index, (int64_t)count);
        count = run_rows(job, index, (char *)job->output->data + done * size, end - done, spelled);
    }
}

Status broadcast_run(OpCall *call, BroadcastLoop loop) {
    const BroadcastLayout *layout = call->state;
    BroadcastWork job = {loop.loop, &layout->shape, .source_count = call->input_count,
                         .output = call->out[0]};
    for (size_t i = 0; i < call->input_count; i++)
        job.sources[i ^ loop.swapped] =
            (BroadcastSource){call->in[i]->data, layout->strides[i], dtype_size(call->in[i]->dtype)};
    const double row_cycles = 10.0 / (double)layout->shape.dims[layout->shape.rank - 1];
    return op_parallel(call, CEIL_DIV(job.output->count, ELEMENT_GRAIN),
                       ELEMENT_GRAIN * (loop.cycles + MIN(row_cycles, 1.0)), broadcast_tile, &job);
}
