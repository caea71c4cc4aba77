/* Packing WEIGHTS_BYTES. A panel has, for each four of k, a word for each column: a quad.
 *
 * Where the dot product saturates, weights whose products share 16 bits are safe together if the positive
 * ones add up to at most 128 in size, and the negative ones too. Two trained weights nearly always are. A
 * weight that would break the bound moves into a *spill*: a vector of quads that is multiplied apart. So sums
 * are exact, at little more than the fast instruction's cost.
 *
 * Most matrices are as safe four weights at a time. Their quads are *coupled*: each even one shares its 16
 * bits with the next, which saves a quarter of the multiplications.
 *
 * Weights that fill their range would spill nearly everywhere. They have no spills, and are *widened* to 16
 * bits as they are multiplied. */
#include "kernels/gemm/tile.h"

/* Coupling pays if it adds fewer spills than one for this many vectors. */
#define VECTORS_PER_ADDED_SPILL 6
/* Widening pays if more than this share of the vectors would spill. */
#define MOST_SPILLED 0.6

/* The quads of rows from `row` on and a vector of columns, with zeros beyond the matrix. */
static VecI gather_quads(size_t k, size_t n, Strided b, bool is_unsigned, size_t row, size_t column) {
    const uint8_t *corner = (const uint8_t *)b.data + row * b.row_step + column * b.column_step;
    const size_t rows = MIN(k - row, (size_t)4), columns = MIN(n - column, (size_t)LANES);
    VecU quads = {0};
    if (rows == 4 && columns == LANES && b.column_step == 1) {
        UNROLL
        for (int i = 0; i < 4; i++)
            quads |= (VecU)vec_load_bytes(corner + i * b.row_step) << 8 * i;
    } else if (rows == 4 && b.row_step == 1) {
        for (size_t j = 0; j < columns; j++)
            quads[j] = (uint32_t)int_broadcast(corner + j * b.column_step)[0];
    } else {
        for (size_t j = 0; j < columns; j++)
            for (size_t i = 0; i < rows; i++)
                quads[j] |= (uint32_t)corner[i * b.row_step + j * b.column_step] << 8 * i;
    }
    const int32_t flip = is_unsigned ? (int32_t)(0x80808080u >> 8 * (4 - rows)) : 0;
    return (VecI)quads ^ (flip & (vec_lane_numbers() < (int32_t)columns));
}

INLINE VecI signed_byte(VecI quads, int i) {
    return (VecI)((VecU)quads << (24 - 8 * i)) >> 24;
}

/* What the weights kept so far add up to, in each half of a quad. */
typedef struct {
    VecI positive[2], negative[2];
} KeptSums;

/* Keeps what fits, and returns the other bytes in their places. */
INLINE VecI unsafe_bytes(KeptSums *kept, VecI quads) {
    VecI unsafe = {0};
    UNROLL
    for (int i = 0; i < 4; i++) {
        const VecI weight = signed_byte(quads, i), up = weight & (weight > 0), down = weight - up;
        const VecI fits = (kept->positive[i / 2] + up <= 128) & (kept->negative[i / 2] + down >= -128);
        kept->positive[i / 2] += up & fits;
        kept->negative[i / 2] += down & fits;
        unsafe |= quads & ~fits & (int32_t)(0xffU << 8 * i);
    }
    return unsafe;
}

/* Takes out of `quads` what is unsafe, as up to two spills that are each safe, and returns how many. */
INLINE size_t take_spills(KeptSums *kept, VecI *quads, VecI spills[2]) {
    const VecI unsafe = unsafe_bytes(kept, *quads);
    if (!vec_any(unsafe != 0))
        return 0;
    *quads ^= unsafe;
    spills[1] = unsafe_bytes(&(KeptSums){0}, unsafe);
    spills[0] = unsafe ^ spills[1];
    return 1 + vec_any(spills[1] != 0);
}

typedef struct {
    QuadMethod method;
    size_t count;
} SpillPlan;

/* There are never more spills than vectors. */
static SpillPlan plan_spills(size_t k, size_t n, Strided b, bool is_unsigned) {
    const size_t vectors = CEIL_DIV(k, 4) * CEIL_DIV(n, LANES);
    if (!DOT_SATURATES || !b.data)
        return (SpillPlan){QUADS_SINGLE, DOT_SATURATES ? vectors : 0};
    size_t single = 0, coupled = 0;
    for (size_t column = 0; column < n; column += LANES) {
        KeptSums kept = {0};
        for (size_t row = 0; row < k; row += 4) {
            VecI quads = gather_quads(k, n, b, is_unsigned, row, column), spills[2];
            if (row % 8 == 0)
                kept = (KeptSums){0};
            single += vec_any(unsafe_bytes(&(KeptSums){0}, quads) != 0);
            coupled += take_spills(&kept, &quads, spills);
        }
    }
    if ((double)single > MOST_SPILLED * (double)vectors)
        return (SpillPlan){QUADS_WIDENED, 0};
    return coupled < single + vectors / VECTORS_PER_ADDED_SPILL ? (SpillPlan){QUADS_COUPLED, coupled}
                                                                : (SpillPlan){QUADS_SINGLE, single};
}

static size_t count_spills(size_t k, size_t n, Strided b, bool is_unsigned) {
    return plan_spills(k, n, b, is_unsigned).count;
}

static void pack(const PackedMatrix *packed, Strided b, bool is_unsigned) {
    const ByteExtras extras = byte_extras(packed);
    const QuadMethod method = plan_spills(packed->k, packed->n, b, is_unsigned).method;
    *extras.method = method;
    uint32_t total = extras.first_spills[0] = 0;
    for (size_t column = 0; column < packed->n; column += LANES) {
        const size_t panel = column / PANEL * PANEL, width = panel_width(packed, panel);
        int32_t *target = (int32_t *)panel_at(packed, panel, 0) + (column - panel);
        VecI sums = {0};
        KeptSums kept = {0};
        for (size_t row = 0; row < packed->k; row += 4, target += width) {
            VecI quads = gather_quads(packed->k, packed->n, b, is_unsigned, row, column), spills[2];
            sums = vec_dot_quads(sums, int_splat(0x01010101), quads);
            if (method != QUADS_COUPLED || row % 8 == 0)
                kept = (KeptSums){0};
            const size_t count =
                DOT_SATURATES && method != QUADS_WIDENED ? take_spills(&kept, &quads, spills) : 0;
            int_store(target, quads);
            for (size_t i = 0; i < count; i++) {
                int32_t *spill = extras.spills + (size_t)total++ * SPILL_WORDS;
                spill[0] = (int32_t)(row / 4);
                int_store(spill + 1, spills[i]);
            }
        }
        int_store(extras.sums + column, sums);
        extras.first_spills[column / LANES + 1] = total;
    }
}

static int32_t sum(const uint8_t *row, size_t count) {
    VecI sums = {0};
    size_t i = 0;
    for (; i + sizeof sums <= count; i += sizeof sums)
        sums = vec_dot_quads(sums, vec_dot_operand(int_load(row + i)), int_splat(0x01010101));
    int32_t total = (int32_t)i * DOT_OFFSET;
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    for (; i < count; i++)
        total += row[i];
    return total;
}

const BytePacking ISA_NAME(byte_packing) = {count_spills, pack, sum};
