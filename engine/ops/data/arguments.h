/* Checking inputs, and reading the small integer ones that say what to move. Errors quote `name`. */
#ifndef ENGINE_OPS_DATA_ARGUMENTS_H
#define ENGINE_OPS_DATA_ARGUMENTS_H

#include "engine/ops/op.h"
#include "engine/runtime/span.h"

/* tensor_int, with the usual type inline. */
static inline int64_t int_at(const Value *tensor, size_t index) {
    return tensor->dtype == ONNXD_INT64 ? tensor->i64[index] : tensor_int(tensor, index);
}

/* These refuse an input, if it is there, of another shape or number of elements. */
Status expect_shape(const Value *input, const char *name, const Shape *shape);
Status expect_count(const Value *input, const char *name, size_t count);
Status require_single(const Value *tensor, const char *name);
Status read_single_int(const Value *tensor, const char *name, int64_t *value);

/* One value for each of at most MAX_RANK axes. The values are taken as they are. */
Status read_list(const Value *tensor, const char *name, Shape *list);

typedef struct {
    int count;
    int items[MAX_RANK];
    uint32_t mask;
} Axes;

/* Resolves negative axes, and refuses any that is out of range or repeated. */
Status axes_from_ints(Ints list, int rank, Axes *axes);
/* As axes_from_ints. A NULL tensor stands for the first `default_count` axes. */
Status axes_from_tensor(const Value *tensor, int default_count, int rank, Axes *axes);

/* Gives the node an old version's attribute as the constant input that replaced it. */
Status set_list_input(Node *node, Compiler *compiler, size_t position, Ints list);

/* Puts the axes of `inserted` in place of the `removed` axes from `axis` on. */
Status shape_splice(Shape *shape, int axis, int removed, const Shape *inserted);
/* Whether they have one rank and differ at most on `axis`. */
bool shape_equal_except(const Shape *a, const Shape *b, int axis);

#endif
