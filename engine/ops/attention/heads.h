/* A tensor seen as [batch, head, row, size], whatever its layout, with each row contiguous.
 * Describing one reads no elements, so `shape` and `run` can share the code that does. */
#ifndef ENGINE_OPS_ATTENTION_HEADS_H
#define ENGINE_OPS_ATTENTION_HEADS_H

#include "engine/ops/data/arguments.h"
#include "kernels/attention/attention.h"

typedef struct {
    const Value *tensor; /* NULL for one that is left out */
    int64_t batches, count, rows, size;
    int64_t first, batch_step, head_step, row_step; /* in elements */
} HeadView;

static inline void *head_row(const HeadView *heads, int64_t batch, int64_t head, int64_t row) {
    const int64_t element =
        heads->first + batch * heads->batch_step + head * heads->head_step + row * heads->row_step;
    return heads->tensor->u8 + element * dtype_size(heads->tensor->dtype);
}

/* Stored as [batches, count, rows, size]. */
HeadView heads_stacked(const Value *tensor, int64_t batches, int64_t count, int64_t rows, int64_t size);
/* Stored as [batches, rows, count * size]. */
HeadView heads_side_by_side(const Value *tensor, int64_t batches, int64_t count, int64_t rows, int64_t size);
/* `count` heads within columns [first, first + width) of a tensor of rank 3. */
Status heads_in_columns(const Value *tensor, const char *name, int64_t first, int64_t width, int64_t count,
                        HeadView *heads);
/* Stacked if the rank is 4, and `count` heads side by side if it is 3. */
Status heads_of(const Value *tensor, const char *name, int64_t count, HeadView *heads);

static inline Shape heads_shape(const HeadView *heads) {
    return *SHAPE(heads->batches, heads->count, heads->rows, heads->size);
}

/* Of floats. */
static inline Heads heads_for_core(const HeadView *view) {
    return (Heads){view->tensor->f32 + view->first, view->batch_step, view->head_step, view->row_step};
}

/* Points heads->tensor at new stacked memory, which lasts as long as the call. */
Status heads_allocate(OpCall *call, DType dtype, HeadView *heads);
/* To the first rows of `to`, converting the element type. */
Status heads_copy(OpCall *call, const HeadView *from, const HeadView *to);
/* Replaces *heads by a stacked copy that may be changed. */
Status heads_duplicate(OpCall *call, DType dtype, HeadView *heads);
/* RMS-normalizes in place each row of a stacked copy in floats. */
void heads_normalize(const HeadView *heads, const Value *weight, float epsilon);
/* Replaces *current by the rows of `past` and then its own, kept in `present` from element `first` on.
 * Either may be left out. */
Status heads_extend(OpCall *call, const HeadView *past, const Value *present, int64_t first,
                    HeadView *current);

#endif
