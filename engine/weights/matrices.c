/* Packing matrices and filters of floats, halves and bytes. */
#include "engine/weights/layouts.h"

/* A smaller matrix is copied, which is faster. */
#define SMALLEST_PACKED_IN_PLACE ((size_t)12 << 20)

static WeightFormat format_of(DType dtype) {
    return dtype == ONNXD_FLOAT      ? WEIGHTS_FLOAT
           : dtype == ONNXD_FLOAT16  ? WEIGHTS_HALF
           : dtype == ONNXD_BFLOAT16 ? WEIGHTS_BFLOAT
                                     : WEIGHTS_BYTES;
}

/* One group's matrix, and its elements in the tensor. */
typedef struct {
    const MatrixSource *source;
    PackedMatrix *packed;
    uint8_t *elements;
    size_t size; /* of an element */
} PackedGroup;

static PackedGroup group_at(const WeightPacking *packing, size_t index) {
    const MatrixSource *source = packing->description;
    const Value *tensor = packing->sources[0];
    const size_t size = dtype_size(tensor->dtype), count = source->outputs * source->inputs * source->taps;
    return (PackedGroup){source, *(PackedMatrix **)packing->item + index,
                         tensor->u8 + (source->first + index * count) * size, size};
}

static Matrix as_matrix(const PackedGroup *group) {
    const bool by_output = group->source->by_output;
    return (Matrix){group->elements, by_output ? group->packed->k : group->packed->n, by_output};
}

/* How many columns are moved through scratch at once. */
static size_t columns_at_once(const PackedMatrix *packed) {
    return gemm_is_plain(packed) ? packed->n : MIN(gemm_column_step(), packed->n);
}

/* Filters have their taps last, and a product has its inputs last, so each panel is reordered on its way. */
static void pack_filters(const PackedGroup *group, uint8_t *scratch) {
    const PackedMatrix *packed = group->packed;
    const size_t step = columns_at_once(packed), filter = packed->k * group->size;
    for (size_t first = 0; first < packed->n; first += step) {
        const PackedMatrix panel = gemm_columns(packed, first, MIN(step, packed->n - first));
        for (size_t i = 0; i < panel.n; i++)
            gemm_transpose(group->size, group->elements + (first + i) * filter, scratch + i * filter,
                           group->source->inputs, group->source->taps);
        gemm_pack(&panel, (Matrix){scratch, packed->k, true});
    }
}

static void restore_filters(const PackedGroup *group, uint8_t *scratch) {
    const PackedMatrix *packed = group->packed;
    const size_t step = columns_at_once(packed), filter = packed->k * group->size;
    for (size_t first = 0; first < packed->n; first += step) {
        const PackedMatrix panel = gemm_columns(packed, first, MIN(step, packed->n - first));
        gemm_unpack(&panel, (Matrix){scratch, packed->k, true});
        for (size_t i = 0; i < panel.n; i++)
            gemm_transpose(group->size, scratch + i * filter, group->elements + (first + i) * filter,
                           group->source->taps, group->source->inputs);
    }
}

static Status allocate_panel(const WeightPacking *packing, const PackedGroup *group, uint8_t **scratch) {
    return PACKING_SCRATCH(packing, *scratch,
                           columns_at_once(group->packed) * group->packed->k * group->size);
}

/* ---- In the tensor's own memory ---- */

/* From [rows, columns] chunks to [columns, rows], cycle by cycle. */
static Status transpose_chunks(const WeightPacking *packing, uint8_t *data, size_t rows, size_t columns,
                               size_t chunk) {
    bool *placed;
    uint8_t held[GEMM_WIDEST_PANEL * sizeof(float)];
    TRY(ARENA_NEW(packing->scratch, placed, rows * columns));
    for (size_t start = 0; start < rows * columns; start++) {
        if (placed[start])
            continue;
        memcpy(held, data + start * chunk, chunk);
        for (size_t at = start, from; !placed[at]; at = from) {
            from = at % rows * columns + at / rows;
            memcpy(data + at * chunk, from == start ? held : data + from * chunk, chunk);
            placed[at] = true;
        }
    }
    return OK;
}

/* A narrow last panel is padded, so it gets memory of its own. The others fill just what their columns did.
 */
static Status pack_in_place(WeightPacking *packing, const PackedGroup *group) {
    PackedMatrix *packed = group->packed;
    const size_t step = gemm_column_step(), whole = packed->n / step * step, size = group->size;
    PackedMatrix last = {packed->route, packed->k, packed->n - whole, NULL, packed->format};
    uint8_t *memory = NULL, *scratch;
    if (last.n)
        TRY(PACKING_KEEP(packing, memory, gemm_packed_size(&last)));
    packed->data = group->elements;
    packed->last_panel = last.data = memory;
    packing->overwritten = true;
    if (group->source->by_output) {
        TRY(allocate_panel(packing, group, &scratch));
        pack_filters(group, scratch);
        return OK;
    }
    gemm_pack(&last, (Matrix){group->elements + whole * size, packed->n});
    for (size_t row = 1; last.n && row < packed->k; row++)
        memmove(group->elements + row * whole * size, group->elements + row * packed->n * size, whole * size);
    return transpose_chunks(packing, group->elements, packed->k, whole / step, step * size);
}

static bool is_whole_tensor(const WeightPacking *packing) {
    const MatrixSource *source = packing->description;
    return source->groups * source->outputs * source->inputs * source->taps == packing->sources[0]->count;
}

static bool fits_in_place(const WeightPacking *packing, const PackedGroup *group) {
    if (!packing->may_overwrite || group->source->groups > 1 || !is_whole_tensor(packing) ||
        (uintptr_t)group->elements % 64)
        return false;
    if (gemm_is_plain(group->packed))
        return !group->source->by_output;
    const size_t n = group->packed->n, wasted = n % gemm_column_step();
    return tensor_bytes(packing->sources[0]) >= SMALLEST_PACKED_IN_PLACE && wasted <= n / 8;
}

/* ---- Each format ---- */

static Status pack_floats(WeightPacking *packing) {
    const PackedGroup first = group_at(packing, 0);
    if (fits_in_place(packing, &first) && gemm_is_plain(first.packed)) {
        first.packed->data = first.elements;
        packing->overwritten = true;
        return OK;
    }
    if (fits_in_place(packing, &first))
        return pack_in_place(packing, &first);
    const size_t size = ROUND_UP(gemm_packed_size(first.packed), 64);
    uint8_t *memory, *scratch = NULL;
    TRY(PACKING_KEEP(packing, memory, first.source->groups * size));
    if (first.source->taps > 1)
        TRY(allocate_panel(packing, &first, &scratch));
    for (size_t i = 0; i < first.source->groups; i++) {
        const PackedGroup group = group_at(packing, i);
        group.packed->data = memory + i * size;
        if (scratch)
            pack_filters(&group, scratch);
        else
            gemm_pack(group.packed, as_matrix(&group));
    }
    return OK;
}

/* The padding is a weight of 0 once it is signed. */
static void reorder_byte_filters(const PackedGroup *group, bool is_unsigned, uint8_t *target) {
    const size_t inputs = group->source->inputs, taps = group->source->taps, padded = group->packed->k / taps;
    memset(target, is_unsigned ? 128 : 0, group->packed->n * group->packed->k);
    for (size_t filter = 0; filter < group->packed->n; filter++)
        for (size_t tap = 0; tap < taps; tap++)
            for (size_t input = 0; input < inputs; input++)
                target[(filter * taps + tap) * padded + input] =
                    group->elements[(filter * inputs + input) * taps + tap];
}

static Status pack_bytes(WeightPacking *packing) {
    const PackedGroup first = group_at(packing, 0);
    const size_t k = first.packed->k, n = first.packed->n;
    const bool is_unsigned = packing->sources[0]->dtype == ONNXD_UINT8;
    uint8_t *scratch = NULL, *memory;
    if (first.source->taps > 1)
        TRY(PACKING_SCRATCH(packing, scratch, n * k));
    for (size_t i = 0; i < first.source->groups; i++) {
        const PackedGroup group = group_at(packing, i);
        if (scratch)
            reorder_byte_filters(&group, is_unsigned, scratch);
        const uint8_t *elements = scratch ? scratch : group.elements;
        const Strided b = group.source->by_output ? (Strided){elements, 1, k} : (Strided){elements, n, 1};
        TRY(PACKING_KEEP(packing, memory, gemm_bytes_size(k, n, b, is_unsigned)));
        group.packed->data = memory;
        gemm_pack_bytes(group.packed, b, is_unsigned);
    }
    return OK;
}

static Status pack_matrices(WeightPacking *packing) {
    const MatrixSource *source = packing->description;
    const WeightFormat format = format_of(packing->sources[0]->dtype);
    const size_t inputs =
        format == WEIGHTS_BYTES && source->taps > 1 ? ROUND_UP(source->inputs, 4) : source->inputs;
    PackedMatrix **packed = packing->item;
    TRY(ARENA_NEW(packing->arena, *packed, source->groups));
    for (size_t i = 0; i < source->groups; i++)
        (*packed)[i] =
            (PackedMatrix){(GemmRoute)source->route, source->taps * inputs, source->outputs, NULL, format};
    return format == WEIGHTS_BYTES ? pack_bytes(packing) : pack_floats(packing);
}

static bool is_lossless(const WeightPacking *packing) {
    return is_whole_tensor(packing) && format_of(packing->sources[0]->dtype) != WEIGHTS_BYTES;
}

static Status restore_matrices(const WeightPacking *packing) {
    const PackedGroup first = group_at(packing, 0);
    uint8_t *scratch = NULL;
    if (first.source->taps > 1)
        TRY(allocate_panel(packing, &first, &scratch));
    for (size_t i = 0; i < first.source->groups; i++) {
        const PackedGroup group = group_at(packing, i);
        if (scratch)
            restore_filters(&group, scratch);
        else
            gemm_unpack(group.packed, as_matrix(&group));
    }
    return OK;
}

Status store_matrices(WeightStore *store, Value *tensor, MatrixSource source, const PackedMatrix **packed) {
    static const WeightLayout layout = {sizeof source, sizeof *packed, pack_matrices, is_lossless,
                                        restore_matrices};
    if (MAX(source.taps * source.inputs, source.outputs) > GEMM_MAX_SIZE)
        return too_large("a matrix of weights has more than %zu rows or columns", GEMM_MAX_SIZE);
    return store_request(store, (WeightRequest){&layout, {tensor}, &source}, (void *)packed);
}
