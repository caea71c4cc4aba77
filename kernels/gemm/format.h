/* Between the driver (driver.c), which cuts a product into tiles, and the formats, which multiply one. */
#ifndef KERNELS_GEMM_FORMAT_H
#define KERNELS_GEMM_FORMAT_H

#include "kernels/gemm/blocks.h"
#include "kernels/gemm/bytes.h"
#include "kernels/isa/arithmetic.h"

#define MOST_TILE_ROWS 6
/* What a format may expand one run of one panel into, on the stack. */
#define EXPANDED_BYTES ((size_t)80 << 10)

/* What a format may work out once for all the tiles of a panel. */
#define PREPARED_BYTES 1536

/* Memory to prefetch, a step for each of the kernel's. */
typedef struct {
    const char *at;
    size_t step;
} Prefetch;

typedef enum { QUADS_SINGLE, QUADS_COUPLED, QUADS_WIDENED } QuadMethod;

/* After the panels of WEIGHTS_BYTES come each column's sum, the QuadMethod, for each vector of
 * columns the number of its first spill, and then the spills. bytes_packing.dot.c says what they are. */
typedef struct {
    int32_t *sums;
    uint32_t *method, *first_spills;
    int32_t *spills; /* each is the number of a quad, and a vector */
} ByteExtras;

/* A few rows by one panel, over one run of k. */
typedef struct {
    const PackedGemm *product;
    const void *const *a; /* a[row * a_step + piece] + a_offset bytes */
    size_t a_step, a_offset, pieces, depth;
    const void *b;
    size_t row, column, columns;
    void *c;
    size_t c_stride;
    const float *scale, *bias, *addend; /* the addend is laid out like c */
    bool clips;
    float low, high;
    Prefetch ahead[2];
    const void *prepared; /* by the method, for the panel */
} GemmTile;

typedef void TileKernel(const GemmTile *tile);
/* Writes `depth` rows of a panel that is `width` wide, which begin at `panel`, in another form. */
typedef void PanelExpander(const PackedMatrix *b, const void *panel, size_t width, size_t depth,
                           void *target);

/* How one kind of rows is multiplied by one format. */
typedef struct {
    TileKernel *const *kernels; /* by the panel's vectors less 1, times `rows`, plus the tile's rows less 1 */
    size_t rows;                /* of the tallest tile */
    size_t step;                /* how much of k the kernel takes between two prefetches */
    size_t longest_run;         /* of k; 0 for a kernel that takes all of it at once */
    PanelExpander *expand;      /* NULL if the kernels read the packed form */
    void (*prepare)(const GemmTile *tile, void *prepared); /* may be NULL */
} TileMethod;

typedef struct {
    size_t lanes, panel;
    TileMethod by_format[WEIGHTS_BYTES]; /* for rows of floats */
    TileMethod few_rows_by_halves;       /* cuts k where by_format does, so it sums in the same order */
} FloatTiles;

typedef struct {
    size_t (*count_spills)(size_t k, size_t n, Strided b, bool is_unsigned);
    void (*pack)(const PackedMatrix *packed, Strided b, bool is_unsigned);
    int32_t (*sum)(const uint8_t *row, size_t count);
} BytePacking;

typedef struct {
    /* For rounded rows. The first two read weights of 4 and 8 bits, and the third expands fewer to 8. */
    TileMethod nibbles, bytes, expanded;
    int most_bits;
    size_t longest_span; /* of a rounded row's scales */
    void (*round_row)(const PackedMatrix *packed, const float *row, void *rounded);
} BlockTiles;

ISA_TABLE(FloatTiles, float_tiles)
ISA_DOT_TABLE(TileMethod, byte_tiles)
ISA_DOT_TABLE(BytePacking, byte_packing)
ISA_DOT_TABLE(BlockTiles, block_tiles)

/* ---- Where things lie (layout.c) ---- */

/* The bytes that the first `depth` rows of one column take. */
size_t column_size(const PackedMatrix *b, size_t depth);
/* In columns, of the panel that begins at `column`. */
size_t panel_width(const PackedMatrix *b, size_t column);
/* Row `first` of that panel. */
char *panel_at(const PackedMatrix *b, size_t column, size_t first);

/* A panel of WEIGHTS_BLOCKS is a record for each span: every column's scale, every column's zero point, and
 * then words. A word is 32 / bits of one column's k: field f of its byte j is number 4 f + j. */
static inline size_t record_head_size(BlockLayout layout) {
    return sizeof(float) + layout.zero_size;
}

static inline size_t record_size(BlockLayout layout) {
    return record_head_size(layout) + (size_t)layout.span * layout.bits / 8;
}

/* A rounded row is, for each of its spans, the signed bytes and then this. */
typedef struct {
    float scale;
    int32_t correction; /* minus the bytes' sum; times the zero point if that is mid-range everywhere */
} RoundedTail;

ByteExtras byte_extras(const PackedMatrix *b);

/* driver.c's way to OpenBLAS (general.c). */
void multiply_with_blas(const PackedGemm *product, GemmBlock block);

#endif
