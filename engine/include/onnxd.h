/* libonnxd: load ONNX models and run them on a shared pool of threads.
 *
 * Conventions
 * - A function that can fail returns an error, or NULL on success. The caller owns the error.
 * - "new", "read", "decode" and "retain" give the caller a reference; getters lend theirs.
 * - Engines, models, budgets and filled values may be used from any number of threads at once.
 * - Every release and free function accepts NULL.
 *
 * Later releases only add functions, flags and enumerators. No struct changes its size or layout, so a
 * new option arrives as a new function or flag. */
#ifndef ONNXD_H
#define ONNXD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ONNXD_VERSION "0.2.0"
#define ONNXD_MAX_RANK 16

/* ---- Errors ---- */

typedef enum {
    ONNXD_INVALID_INPUT = 1, /* a value, shape or argument that the caller gave */
    ONNXD_INVALID_MODEL,     /* the model breaks the ONNX specification */
    ONNXD_UNSUPPORTED,       /* valid, but not implemented */
    ONNXD_TOO_LARGE,         /* over a limit of its own: trying again will not help */
    ONNXD_NO_MEMORY,         /* a shared budget or the system is out of memory for now */
    ONNXD_DEADLINE,
    ONNXD_CANCELLED,
    ONNXD_IO,
    ONNXD_INTERNAL,
} onnxd_code;

typedef struct onnxd_error onnxd_error;

/* Never returns NULL: without memory it returns a static ONNXD_NO_MEMORY error. */
__attribute__((format(printf, 2, 3), returns_nonnull)) onnxd_error *onnxd_error_new(onnxd_code code,
                                                                                    const char *format, ...);
/* Consumes `error` and returns it with "<context>: " in front. NULL passes through. */
__attribute__((format(printf, 2, 3))) onnxd_error *onnxd_error_wrap(onnxd_error *error, const char *format,
                                                                    ...);
onnxd_code onnxd_error_code(const onnxd_error *error);
/* May quote names from a model or a request, so it is not necessarily valid UTF-8. */
const char *onnxd_error_message(const onnxd_error *error);
void onnxd_error_free(onnxd_error *error);

/* ---- Memory ---- */

/* A byte count with a limit. A charge also counts against the parent. Passing the limit of the
 * budget charged is ONNXD_TOO_LARGE; passing a parent's is ONNXD_NO_MEMORY, unless the charge could
 * never fit it. Wherever a budget is an argument, NULL means no limit. */
typedef struct onnxd_budget onnxd_budget;

onnxd_error *onnxd_budget_new(size_t limit, onnxd_budget *parent, onnxd_budget **budget);
void onnxd_budget_release(onnxd_budget *budget);
onnxd_error *onnxd_budget_charge(onnxd_budget *budget, size_t bytes);
void onnxd_budget_refund(onnxd_budget *budget, size_t bytes);
size_t onnxd_budget_used(const onnxd_budget *budget);

/* The accounted allocator. Memory is aligned to 64 bytes, is not cleared, stays charged to `budget`
 * until it is freed, and keeps the budget alive. Large blocks are reused through free lists. */
onnxd_error *onnxd_alloc(onnxd_budget *budget, size_t bytes, void **memory);
void onnxd_free(void *memory);

typedef struct {
    size_t live_bytes; /* handed out by the allocator */
    size_t idle_bytes; /* waiting in free lists */
} onnxd_memory_stats;

onnxd_memory_stats onnxd_memory_usage(void);
/* Returns idle memory to the system. The pool does this by itself after a quiet second. */
void onnxd_memory_trim(void);
/* For tests: every allocation asks `should_fail` first. Set it while no other thread allocates. */
void onnxd_memory_inject_failure(bool (*should_fail)(void *user), void *user);

/* ---- Values ---- */

/* Numbered as in ONNX. In memory every element takes whole bytes: the 2-, 4- and 6-bit types take one
 * each (signed integers sign-extended), and a bool is 0 or 1. */
typedef enum {
    ONNXD_UNDEFINED,
    ONNXD_FLOAT,
    ONNXD_UINT8,
    ONNXD_INT8,
    ONNXD_UINT16,
    ONNXD_INT16,
    ONNXD_INT32,
    ONNXD_INT64,
    ONNXD_STRING,
    ONNXD_BOOL,
    ONNXD_FLOAT16,
    ONNXD_DOUBLE,
    ONNXD_UINT32,
    ONNXD_UINT64,
    ONNXD_COMPLEX64,
    ONNXD_COMPLEX128,
    ONNXD_BFLOAT16,
    ONNXD_FLOAT8E4M3FN,
    ONNXD_FLOAT8E4M3FNUZ,
    ONNXD_FLOAT8E5M2,
    ONNXD_FLOAT8E5M2FNUZ,
    ONNXD_UINT4,
    ONNXD_INT4,
    ONNXD_FLOAT4E2M1,
    ONNXD_FLOAT8E8M0,
    ONNXD_UINT2,
    ONNXD_INT2,
    ONNXD_FLOAT6E2M3,
    ONNXD_FLOAT6E3M2,
    ONNXD_DTYPE_COUNT
} onnxd_dtype;

/* The element of a string tensor: any bytes, not terminated. */
typedef struct {
    const char *data;
    size_t size;
} onnxd_string;

typedef struct {
    const char *name; /* as in ONNX's type strings: "float", "int64" */
    uint8_t size;     /* bytes in memory */
    uint8_t bits;     /* bits in raw_data; 0 for strings */
    bool is_float, is_integer, is_signed;
} onnxd_dtype_info;

/* NULL when `dtype` is not an element type. */
const onnxd_dtype_info *onnxd_dtype_describe(int dtype);
/* Converts numbers and bools as Cast does by default. Strings and complex types are not converted. */
void onnxd_convert(onnxd_dtype from, const void *source, onnxd_dtype to, void *target, size_t count);

/* A tensor of `dtype`, or a map from `key` to it; possibly in a sequence; possibly optional. */
typedef struct {
    onnxd_dtype dtype;
    onnxd_dtype key; /* ONNXD_UNDEFINED unless a map */
    bool sequence, optional;
} onnxd_type;

typedef struct {
    char text[128];
} onnxd_text;

/* "tensor(float)", "seq(map(int64, float))". */
onnxd_text onnxd_type_text(onnxd_type type);

typedef enum { ONNXD_NONE, ONNXD_TENSOR, ONNXD_SEQUENCE, ONNXD_MAP } onnxd_kind;

/* Reference-counted, and immutable once its creator has filled it. An optional is its value or none. */
typedef struct onnxd_value onnxd_value;

/* The elements are for the caller to fill: numbers start undefined and strings empty. */
onnxd_error *onnxd_tensor_new(onnxd_budget *budget, onnxd_dtype dtype, int rank, const int64_t *dims,
                              onnxd_value **tensor);
/* Takes over `memory` from onnxd_alloc, which holds the elements; also when it fails. */
onnxd_error *onnxd_tensor_adopt(void *memory, onnxd_dtype dtype, int rank, const int64_t *dims,
                                onnxd_value **tensor);
/* Copies the bytes that a filled string tensor points to into the tensor. Other types need no sealing. */
onnxd_error *onnxd_tensor_seal(onnxd_budget *budget, onnxd_value *tensor);
/* A tensor of the given shape over the elements of `tensor` from number `first` on, without a copy. */
onnxd_error *onnxd_tensor_view(onnxd_value *tensor, size_t first, int rank, const int64_t *dims,
                               onnxd_value **view);
onnxd_dtype onnxd_tensor_dtype(const onnxd_value *tensor);
int onnxd_tensor_rank(const onnxd_value *tensor);
const int64_t *onnxd_tensor_dims(const onnxd_value *tensor);
size_t onnxd_tensor_count(const onnxd_value *tensor);
void *onnxd_tensor_data(const onnxd_value *tensor);

/* These retain the values that they are given. A map is two tensors of shape [n]. */
onnxd_error *onnxd_sequence_new(onnxd_budget *budget, onnxd_value *const *items, size_t count,
                                onnxd_value **sequence);
onnxd_error *onnxd_map_new(onnxd_budget *budget, onnxd_value *keys, onnxd_value *values, onnxd_value **map);
onnxd_error *onnxd_none_new(onnxd_value **none);
size_t onnxd_sequence_length(const onnxd_value *sequence);
onnxd_value *onnxd_sequence_item(const onnxd_value *sequence, size_t index);
onnxd_value *onnxd_map_keys(const onnxd_value *map);
onnxd_value *onnxd_map_values(const onnxd_value *map);

onnxd_kind onnxd_value_kind(const onnxd_value *value);
onnxd_value *onnxd_value_retain(onnxd_value *value);
void onnxd_value_release(onnxd_value *value);

/* ---- Values as protobuf ---- */

typedef struct {
    onnxd_value *value;
    onnxd_string name; /* points into the message; empty if it has none */
    bool raw;          /* a tensor whose elements came in raw_data */
} onnxd_decoded;

/* Reads a TensorProto, SequenceProto, MapProto or OptionalProto: whichever holds a value of `type`.
 * Element types are the message's own. External data is refused. */
onnxd_error *onnxd_value_decode(onnxd_budget *budget, onnxd_type type, const void *message, size_t size,
                                onnxd_decoded *decoded);

typedef struct {
    onnxd_type type;  /* chooses the message, as in onnxd_value_decode */
    const char *name; /* or NULL */
    bool raw;         /* numbers go in raw_data, not in the typed fields */
} onnxd_encoding;

/* Writes the message to `target` and returns its size. With a NULL target it only measures. */
size_t onnxd_value_encode(const onnxd_value *value, const onnxd_encoding *encoding, void *target);

/* Numbers as raw_data holds them: little-endian, with sub-byte types packed. */
size_t onnxd_raw_size(onnxd_dtype dtype, size_t count);
void onnxd_raw_read(onnxd_value *tensor, const void *raw);
void onnxd_raw_write(const onnxd_value *tensor, void *raw);

/* ---- The engine ---- */

typedef struct {
    int threads;      /* 0: from the affinity mask and the cgroup quota */
    const char *isa;  /* "auto" (or NULL) or a name that `--isa` takes; process-wide */
    const char *gemm; /* "auto" (or NULL), "openblas" */
    bool no_optimize;
} onnxd_engine_options;

typedef struct {
    int threads;
    const char *threads_reason; /* "cgroup quota of 1.5 CPUs" */
    const char *isa, *gemm, *blas_core;
} onnxd_engine_info;

/* The worker pool and the options that models are compiled with. It must outlive its models and lanes. */
typedef struct onnxd_engine onnxd_engine;

onnxd_error *onnxd_engine_new(const onnxd_engine_options *options, onnxd_engine **result);
void onnxd_engine_free(onnxd_engine *engine);
onnxd_engine_info onnxd_engine_describe(const onnxd_engine *engine);
/* The cgroup's memory limit, or the machine's memory if that is less. */
size_t onnxd_system_memory(void);
/* Monotonic nanoseconds: the clock of deadlines and profiles. */
int64_t onnxd_now(void);

/* A queue of work with a fair share of the pool: a free worker serves the lane that has had the least
 * CPU time. Each model has one for its runs. */
typedef struct onnxd_lane onnxd_lane;

/* Work of the caller's own, such as decoding a request. Embed it in the object that it works on, which
 * `run` may free. It should not block. */
typedef struct onnxd_task {
    void (*run)(struct onnxd_task *task);
    struct onnxd_task *next; /* the pool's */
} onnxd_task;

onnxd_error *onnxd_lane_new(onnxd_engine *engine, onnxd_lane **lane);
/* Tasks already posted still run. */
void onnxd_lane_release(onnxd_lane *lane);
/* Tasks of one lane start in the order posted. */
void onnxd_lane_post(onnxd_lane *lane, onnxd_task *task);
/* As onnxd_lane_post, but ahead of waiting tasks: for the next stage of work already begun. */
void onnxd_lane_post_first(onnxd_lane *lane, onnxd_task *task);

/* ---- Graphs and models ---- */

/* An input or output. */
typedef struct {
    const char *name;
    onnxd_type type;
    int rank;                     /* -1 if undeclared; of the tensors, in a sequence or optional */
    const int64_t *dims;          /* -1 where the size may vary */
    const char *const *dim_names; /* NULL entries where a dimension has no name */
    bool has_default;             /* an input with an initializer, which a run may leave out */
} onnxd_port;

typedef struct {
    const onnxd_port *inputs, *outputs;
    size_t input_count, output_count;
} onnxd_signature;

typedef struct {
    const char *domain; /* "ai.onnx" for the default domain */
    const char *name;   /* NULL in a list of opsets */
    int64_t number;     /* an opset's version, or how many nodes use an operator */
} onnxd_usage;

typedef struct {
    int64_t ir_version;
    const char *producer, *producer_version;
    onnxd_signature signature;
    const onnxd_usage *opsets, *operators;
    size_t opset_count, operator_count, weight_bytes;
} onnxd_graph_info;

/* A model as its file states it. Used by one thread at a time. */
typedef struct onnxd_graph onnxd_graph;

onnxd_error *onnxd_graph_read(const char *path, onnxd_graph **graph);
/* What `info` points to lives as long as the graph. */
onnxd_error *onnxd_graph_describe(onnxd_graph *graph, onnxd_graph_info *info);
void onnxd_graph_free(onnxd_graph *graph);

/* Large tensors go to the file "<path>.data", as they do anyway when the model is over 2 GiB. */
#define ONNXD_WRITE_EXTERNAL_DATA 1u

/* Saves a .onnx file. An existing one is replaced only once the new one is complete. */
onnxd_error *onnxd_graph_write(const onnxd_graph *graph, const char *path, unsigned flags);

/* Rewrites the nodes of `domain` ("" for the default) for a later opset, with the same meaning, or names
 * a node for which that cannot be done. After an error the graph may only be freed. */
onnxd_error *onnxd_graph_raise_opset(onnxd_graph *graph, const char *domain, int64_t opset);

/* Feeds each input named `input` from the nearest earlier model's output named `output`. With a NULL
 * `input` it keeps that output in the result even though it feeds another model. */
typedef struct {
    const char *output, *input;
} onnxd_link;

/* Joins models in order, at the highest of their opsets. An input without a link takes the nearest earlier
 * output of its own name. The other inputs, and the outputs that feed nothing, are those of the result.
 * Consumes the graphs, also when it fails. Errors count the models from 1. */
onnxd_error *onnxd_graph_compose(onnxd_graph *const *graphs, size_t graph_count, const onnxd_link *links,
                                 size_t link_count, onnxd_graph **result);

/* A compiled graph: immutable and reference-counted. */
typedef struct onnxd_model onnxd_model;

/* Consumes `graph`, also when it fails. Works on the calling thread, not the pool. The error for an
 * unsupported model lists every operator, dangling name and cycle at once, one per line. */
onnxd_error *onnxd_model_compile(onnxd_engine *engine, onnxd_graph *graph, onnxd_model **result);
/* onnxd_graph_read, then onnxd_model_compile. */
onnxd_error *onnxd_model_load(onnxd_engine *engine, const char *path, onnxd_model **model);
onnxd_model *onnxd_model_retain(onnxd_model *model);
void onnxd_model_release(onnxd_model *model);
const onnxd_signature *onnxd_model_signature(const onnxd_model *model);
onnxd_lane *onnxd_model_lane(const onnxd_model *model);
/* Bytes that the model keeps resident. */
size_t onnxd_model_memory(const onnxd_model *model);
/* NULL when requests may be joined along axis 0 of every input and split along axis 0 of every output
 * without changing any answer, provided that each request's inputs agree on that axis and none overrides
 * a default. Otherwise the reason, which names the node. */
const char *onnxd_model_batching_obstacle(const onnxd_model *model);

/* ---- Runs ---- */

typedef struct {
    const char *node, *op;
    int64_t start, end; /* onnxd_now */
    double flops;       /* 0 where the operator does not count them */
    int thread;
} onnxd_profile_event;

typedef struct {
    onnxd_value *const *inputs; /* in signature order; NULL for a default or an absent optional */
    const bool *wanted;         /* per output, or NULL for all */
    onnxd_budget *budget;       /* pays for every value and all scratch of the run */
    int64_t deadline;           /* onnxd_now time, or 0 for none */
    /* Called after each node, possibly from several threads at once. */
    void (*profile)(void *user, const onnxd_profile_event *event);
    void *profile_user;
} onnxd_run_options;

/* One evaluation of a model. Start it once, in one of the three ways. */
typedef struct onnxd_run onnxd_run;

/* Checks the inputs against the signature, and retains them, the model and the budget. */
onnxd_error *onnxd_run_new(onnxd_model *model, const onnxd_run_options *options, onnxd_run **result);
/* Runs on the pool and calls `done` there, which owns `error` and may free the run. Called from a task,
 * it begins at once on that worker, so `done` may come before it returns. */
void onnxd_run_submit(onnxd_run *run, void (*done)(void *user, onnxd_error *error), void *user);
/* Runs on the pool and blocks until the end. Not for use inside a task. */
onnxd_error *onnxd_run_wait(onnxd_run *run);
/* Runs on the calling thread alone: for runs too short to be worth a hand-over. */
onnxd_error *onnxd_run_here(onnxd_run *run);
/* Nanoseconds that recent runs of these shapes took; -1 if there were none, or if the time depends on
 * the values (subgraphs, data-dependent shapes). */
int64_t onnxd_run_estimate(const onnxd_run *run);
/* From any thread, until the run is freed. It then ends soon with ONNXD_CANCELLED, if it has not ended. */
void onnxd_run_cancel(onnxd_run *run);
/* After a successful run. NULL for an output that was not wanted. Retain it to keep it. */
onnxd_value *onnxd_run_output(const onnxd_run *run, size_t index);
/* Only before the run starts or after it has ended. */
void onnxd_run_free(onnxd_run *run);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
