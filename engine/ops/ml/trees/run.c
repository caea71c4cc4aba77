/* Runs a Forest on blocks of rows: makes their keys, then takes the trees in turn, each over the whole block
 * while its nodes are in cache. A block of very few rows walks several trees at once instead. */
#include "engine/ops/ml/scores.h"
#include "engine/ops/ml/trees/forest.h"

#include <math.h>

#define MAX_BLOCK_ROWS 1024
/* What a block's keys and scores may take: a part of the second-level cache. */
#define BLOCK_BYTES (256 * 1024)
/* Bounds the time between checkpoints. */
#define BLOCK_STEPS (1 << 24)
/* With fewer rows than this, most of walk_rows' lanes would be idle. */
#define FEW_ROWS 5

typedef struct {
    const OpCall *call;
    const Forest *forest;
    ForestSink *sink;
    const void *x; /* doubles if the forest has thresholds, else floats */
    Features features;
    size_t block_rows;
} ForestJob;

/* One thread's scratch. */
typedef struct {
    double *scores; /* [rows, targets] */
    float *sums;    /* [targets, rows] for LEAF_WEIGHT, [rows, padded targets] for LEAF_ROW */
    uint32_t *keys, *results;
} ForestScratch;

static size_t padded_targets(const Forest *forest) {
    return ROUND_UP(forest->target_count, LEAF_ROW_STEP);
}

static size_t row_bytes(const Forest *forest) {
    return padded_targets(forest) * (sizeof(double) + sizeof(float)) +
           (forest->column_count + 1) * sizeof(uint32_t);
}

static size_t block_bytes(const ForestJob *job) {
    return job->block_rows * row_bytes(job->forest) +
           (job->forest->tree_count + WALK_LANES) * sizeof(uint32_t);
}

static ForestScratch block_at(const ForestJob *job, void *scratch) {
    const size_t count = job->block_rows * padded_targets(job->forest);
    ForestScratch block = {scratch};
    block.sums = (float *)(block.scores + count);
    block.keys = (uint32_t *)(block.sums + count);
    block.results = block.keys + job->block_rows * job->forest->column_count;
    return block;
}

static inline void make_keys(const ForestJob *job, size_t row, uint32_t *restrict keys, size_t stride) {
    const Forest *forest = job->forest;
    const Column *columns = forest->columns;
    const size_t count = forest->column_count, first = row * job->features.columns;
    keys[0] = KEY_LOWEST;
    if (forest->thresholds) {
        for (size_t i = 1; i < count; i++) {
            const double value = ((const double *)job->x)[first + columns[i].feature];
            keys[i * stride] = isnan(value) ? columns[i].nan_key : key_of_double(forest, value);
        }
        return;
    }
    for (size_t i = 1; i < count; i++) {
        const float value = ((const float *)job->x)[first + columns[i].feature];
        const uint32_t key = key_of_float(value), nan_mask = -(uint32_t)(isnan(value) != 0);
        keys[i * stride] = (key & ~nan_mask) | (columns[i].nan_key & nan_mask);
    }
}

/* The lowest and highest start as NaN, for "no vote yet". */
static void clear_scores(const Forest *forest, const ForestScratch *block, size_t rows) {
    if (forest->leaf_form != LEAF_VOTES)
        memset(block->sums, 0, rows * padded_targets(forest) * sizeof(float));
    else
        for (size_t i = 0; i < rows * forest->target_count; i++)
            block->scores[i] = forest->aggregate <= AGGREGATE_SUM ? 0 : NAN;
}

static inline void add_row(const float *restrict row, float *restrict sums, size_t width) {
    for (size_t first = 0; first < width; first += LEAF_ROW_STEP)
        for (size_t i = 0; i < LEAF_ROW_STEP; i++)
            sums[first + i] += row[first + i];
}

static inline void add_votes(const Forest *forest, uint32_t result, double *scores) {
    if (result == NO_VOTES)
        return;
    const Vote *vote = &forest->votes[result];
    do {
        double *score = &scores[vote->target];
        *score = forest->aggregate <= AGGREGATE_SUM   ? *score + vote->weight
                 : forest->aggregate == AGGREGATE_MIN ? fmin(*score, vote->weight)
                                                      : fmax(*score, vote->weight);
    } while (!vote++->is_last);
}

/* The results are those of one tree for every row. */
static void add_tree(const Forest *forest, const ForestScratch *block, size_t tree, size_t rows) {
    const size_t width = padded_targets(forest);
    if (forest->leaf_form == LEAF_WEIGHT)
        add_row((const float *)block->results, block->sums + forest->tree_targets[tree] * rows, rows);
    else if (forest->leaf_form == LEAF_ROW)
        for (size_t row = 0; row < rows; row++)
            add_row(forest->rows + block->results[row], block->sums + row * width, width);
    else
        for (size_t row = 0; row < rows; row++)
            add_votes(forest, block->results[row], block->scores + row * forest->target_count);
}

/* The results are those of every tree for one row. */
static void add_trees(const Forest *forest, const ForestScratch *block) {
    const float *weights = (const float *)block->results;
    const size_t count = forest->tree_count;
    if (forest->leaf_form == LEAF_WEIGHT && forest->target_count == 1) {
        float sum = 0;
        for (size_t tree = 0; tree < count; tree++)
            sum += weights[tree];
        block->sums[0] = sum;
    } else if (forest->leaf_form == LEAF_WEIGHT) {
        for (size_t tree = 0; tree < count; tree++)
            block->sums[forest->tree_targets[tree]] += weights[tree];
    } else if (forest->leaf_form == LEAF_ROW) {
        for (size_t tree = 0; tree < count; tree++)
            add_row(forest->rows + block->results[tree], block->sums, padded_targets(forest));
    } else {
        for (size_t tree = 0; tree < count; tree++)
            add_votes(forest, block->results[tree], block->scores);
    }
}

static void finish_scores(const Forest *forest, const ForestScratch *block, size_t rows) {
    const size_t targets = forest->target_count;
    const double divisor = forest->aggregate == AGGREGATE_AVERAGE ? MAX(forest->tree_count, 1) : 1;
    for (size_t row = 0; row < rows; row++) {
        for (size_t target = 0; target < targets; target++) {
            double *score = &block->scores[row * targets + target];
            if (forest->leaf_form == LEAF_WEIGHT)
                *score = block->sums[target * rows + row];
            else if (forest->leaf_form == LEAF_ROW)
                *score = block->sums[row * padded_targets(forest) + target];
            *score = forest->aggregate > AGGREGATE_SUM && isnan(*score) ? 0 : *score / divisor;
        }
    }
}

static void score_row(const ForestJob *job, const ForestScratch *block, size_t row) {
    const Forest *forest = job->forest;
    make_keys(job, row, block->keys, 1);
    walk_trees(forest->nodes, forest->trees, CEIL_DIV(forest->tree_count, WALK_LANES), block->keys,
               block->results);
    clear_scores(forest, block, 1);
    add_trees(forest, block);
    finish_scores(forest, block, 1);
    job->sink(job->call, row, 1, block->scores);
}

/* Spare lanes repeat the last row. */
static void score_rows(const ForestJob *job, const ForestScratch *block, size_t first, size_t rows) {
    const Forest *forest = job->forest;
    const size_t columns = forest->column_count, padded = ROUND_UP(rows, WALK_LANES);
    for (size_t row = 0; row < padded; row++) {
        const size_t lane = row % WALK_LANES;
        make_keys(job, first + MIN(row, rows - 1), block->keys + (row - lane) * columns + lane, WALK_LANES);
    }
    clear_scores(forest, block, padded);
    for (size_t tree = 0; tree < forest->tree_count; tree++) {
        walk_rows(forest->nodes, forest->trees[tree], block->keys, columns, padded / WALK_LANES,
                  block->results);
        add_tree(forest, block, tree, padded);
    }
    finish_scores(forest, block, padded);
    job->sink(job->call, first, rows, block->scores);
}

static void forest_tile(void *argument, Tile tile) {
    const ForestJob *job = argument;
    const ForestScratch block = block_at(job, tile.scratch);
    for (size_t i = tile.begin; i < tile.end; i++) {
        const size_t first = i * job->block_rows, rows = MIN(job->block_rows, job->features.rows - first);
        if (rows >= FEW_ROWS)
            score_rows(job, &block, first, rows);
        else
            for (size_t row = first; row < first + rows; row++)
                score_row(job, &block, row);
    }
}

/* Blocks as large as the limits allow, of equal size, and the same number for each thread. */
static size_t choose_block_rows(const OpCall *call, const Forest *forest, size_t rows) {
    if (rows < FEW_ROWS)
        return 1;
    const size_t fit =
        MIN(BLOCK_BYTES / row_bytes(forest), BLOCK_STEPS / (forest->steps + forest->tree_count + 1));
    const size_t threads = op_threads(call);
    const size_t blocks = ROUND_UP(CEIL_DIV(rows, CLAMP(fit, WALK_LANES, MAX_BLOCK_ROWS)), threads);
    return ROUND_UP(CEIL_DIV(rows, blocks), WALK_LANES);
}

Status forest_run(OpCall *call, const Forest *forest, ForestSink *sink) {
    ForestJob job = {call, forest, sink, call->in[0]->data, features_of(call->in[0])};
    if (!forest->thresholds) {
        const float *x;
        TRY(features_as_float(call, &x));
        job.x = x;
    }
    job.block_rows = choose_block_rows(call, forest, job.features.rows);
    const double cycles =
        1.5 * forest->steps + 2.0 * (forest->tree_count + forest->column_count + forest->target_count);
    return op_parallel_scratch(call, CEIL_DIV(job.features.rows, job.block_rows), cycles * job.block_rows,
                               block_bytes(&job), forest_tile, &job);
}
