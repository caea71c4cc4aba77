/* A walk is cut into planes: two of its axes, in blocks that fit the first-level cache. Tiles count through
 * the other axes and the blocks, and the kernel moves one plane at a time. */
#include "engine/ops/data/copy.h"

#define BLOCK_BYTES 16384
#define TRANSPOSE_SIDE 64
#define WIDEST_ELEMENT 16

const String zero_element = {NULL, 0};

void walk_init(MoveWalk *walk, int rank, const int64_t *sizes, const int64_t *source_strides,
               const int64_t *target_strides) {
    int64_t dense[WALK_MAX_RANK], count = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        dense[axis] = count;
        count *= sizes[axis];
    }
    walk->rank = 0;
    for (int axis = 0; axis < rank && count > 0; axis++) {
        MoveAxis next = {sizes[axis], (source_strides ? source_strides : dense)[axis],
                         (target_strides ? target_strides : dense)[axis]};
        if (next.count == 1)
            continue;
        const MoveAxis *last = walk->rank ? &walk->axes[walk->rank - 1] : NULL;
        if (last && last->source_stride == next.count * next.source_stride &&
            last->target_stride == next.count * next.target_stride) {
            next.count *= last->count;
            walk->rank--;
        }
        walk->axes[walk->rank++] = next;
    }
    if (walk->rank == 0)
        walk->axes[walk->rank++] = (MoveAxis){count, 1, 1};
}

static bool axis_is_run(MoveAxis axis) {
    return axis.source_stride == 1 && axis.target_stride == 1;
}

bool walk_is_run(const MoveWalk *walk) {
    return walk->rank == 1 && axis_is_run(walk->axes[0]);
}

/* Strides are in bytes here. */
typedef struct {
    int64_t size;
    MoveAxis rows, columns;
    int64_t block_rows, block_columns;
    int rank;
    MoveAxis axes[WALK_MAX_RANK + 2]; /* the last two count blocks of rows and of columns */
    const char *source;
    char *target;
} TransposedPlanes;

static MoveAxis scaled(MoveAxis axis, int64_t count, int64_t factor) {
    return (MoveAxis){count, axis.source_stride * factor, axis.target_stride * factor};
}

/* A run that fits a register moves as one element, which frees the next axis to be the inner loop. */
static void take_axes(TransposedPlanes *planes, const MoveWalk *walk, int64_t size) {
    const MoveAxis inner = walk->axes[walk->rank - 1];
    const int64_t run = inner.count * size;
    const bool widen = walk->rank > 1 && axis_is_run(inner) && run <= WIDEST_ELEMENT && !(run & (run - 1));
    planes->size = widen ? run : size;
    planes->rank = walk->rank - widen;
    for (int axis = 0; axis < planes->rank; axis++)
        planes->axes[axis] = scaled(walk->axes[axis], walk->axes[axis].count, size);
}

static MoveAxis remove_axis(TransposedPlanes *planes, int axis) {
    const MoveAxis removed = planes->axes[axis];
    for (planes->rank--; axis < planes->rank; axis++)
        planes->axes[axis] = planes->axes[axis + 1];
    return removed;
}

/* Columns that stride through the source are paired with the axis that is dense there, so that a block
 * uses all of each cache line that it reads. */
static void choose_plane(TransposedPlanes *planes) {
    planes->columns = remove_axis(planes, planes->rank - 1);
    int row_axis = planes->rank - 1;
    bool transposes = false;
    for (int axis = 0; axis < planes->rank && planes->columns.source_stride > planes->size; axis++) {
        if (planes->axes[axis].source_stride == planes->size) {
            row_axis = axis;
            transposes = true;
        }
    }
    planes->rows = row_axis >= 0 ? remove_axis(planes, row_axis) : (MoveAxis){1, 0, 0};
    const int64_t elements = MAX(BLOCK_BYTES / planes->size, 1);
    const int64_t widest = transposes ? MAX(TRANSPOSE_SIDE, elements / planes->rows.count) : elements;
    planes->block_columns = MIN(planes->columns.count, widest);
    planes->block_rows = CLAMP(elements / planes->block_columns, 1, planes->rows.count);
}

static void copy_tile(void *argument, Tile tile) {
    const TransposedPlanes *planes = argument;
    const MoveAxis *axes = planes->axes;
    const int last = planes->rank - 1;
    int64_t index[WALK_MAX_RANK + 2], source = 0, target = 0, rest = (int64_t)tile.begin;
    for (int axis = last; axis >= 0; axis--) {
        index[axis] = rest ? rest % axes[axis].count : 0;
        rest = rest ? rest / axes[axis].count : 0;
        source += index[axis] * axes[axis].source_stride;
        target += index[axis] * axes[axis].target_stride;
    }
    for (size_t block = tile.begin; block < tile.end; block++) {
        MoveAxis rows = planes->rows, columns = planes->columns;
        rows.count = MIN(planes->block_rows, rows.count - index[last - 1] * planes->block_rows);
        columns.count = MIN(planes->block_columns, columns.count - index[last] * planes->block_columns);
        move_plane(planes->size, rows, columns, planes->source + source, planes->target + target);
        for (int axis = last; axis >= 0; axis--) {
            source += axes[axis].source_stride;
            target += axes[axis].target_stride;
            if (++index[axis] < axes[axis].count)
                break;
            index[axis] = 0;
            source -= axes[axis].count * axes[axis].source_stride;
            target -= axes[axis].count * axes[axis].target_stride;
        }
    }
}

Status copy_walk(OpCall *call, const MoveWalk *walk, size_t element_size, const void *source, void *target) {
    if (walk->axes[0].count == 0)
        return OK;
    if (walk_is_run(walk) && walk->axes[0].count * element_size <= BLOCK_BYTES) {
        memcpy(target, source, walk->axes[0].count * element_size);
        return OK;
    }
    TransposedPlanes planes;
    planes.source = source;
    planes.target = target;
    take_axes(&planes, walk, (int64_t)element_size);
    choose_plane(&planes);
    const int64_t height = planes.block_rows, width = planes.block_columns;
    planes.axes[planes.rank++] = scaled(planes.rows, CEIL_DIV(planes.rows.count, height), height);
    planes.axes[planes.rank++] = scaled(planes.columns, CEIL_DIV(planes.columns.count, width), width);
    size_t blocks = 1;
    for (int axis = 0; axis < planes.rank; axis++)
        blocks *= planes.axes[axis].count;
    const bool streams = planes.columns.source_stride == planes.size || planes.columns.source_stride == 0;
    const double element_cycles = streams ? (double)planes.size / 8 : 1;
    return op_parallel(call, blocks, 20 + (double)height * (4 + (double)width * element_cycles), copy_tile,
                       &planes);
}

Status copy_strided(OpCall *call, size_t element_size, const Shape *shape, const void *source,
                    const int64_t *source_strides, void *target, const int64_t *target_strides) {
    MoveWalk walk;
    walk_init(&walk, shape->rank, shape->dims, source_strides, target_strides);
    return copy_walk(call, &walk, element_size, source, target);
}

Status copy_rows(OpCall *call, size_t element_size, int64_t rows, int64_t length, const void *source,
                 int64_t source_stride, void *target, int64_t target_stride) {
    MoveWalk walk;
    walk_init(&walk, 2, (int64_t[]){rows, length}, (int64_t[]){source_stride, 1},
              (int64_t[]){target_stride, 1});
    return copy_walk(call, &walk, element_size, source, target);
}

Status copy_tensor(OpCall *call, const Value *tensor, void *target) {
    if (target == tensor->data)
        return OK;
    return copy_rows(call, dtype_size(tensor->dtype), 1, (int64_t)tensor->count, tensor->data, 0, target, 0);
}

Status copy_fill(OpCall *call, const void *element, Value *tensor) {
    return copy_rows(call, dtype_size(tensor->dtype), (int64_t)tensor->count, 1,
                     element ? element : &zero_element, 0, tensor->data, 1);
}

Status copy_broadcast(OpCall *call, const Value *tensor, Value *target) {
    int64_t strides[MAX_RANK];
    shape_broadcast_strides(&tensor->shape, &target->shape, strides);
    return copy_strided(call, dtype_size(target->dtype), &target->shape, tensor->data, strides, target->data,
                        NULL);
}
