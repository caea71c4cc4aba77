/* Uses the installed library for test_library.py.
 *   build_models CASE OPSET FILE     builds a model, or prints why it cannot
 *   build_models copy SOURCE FILE    reads a model and writes it back
 *   build_models starve OPSET FILE   makes every allocation of building, joining and saving fail in turn */
#include <onnxd_operators.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int64_t opset;

static onnxd_term *floats(onnxd_builder *b, const char *name, const char *shape) {
    return onnxd_builder_input(b, name, onnxd_tensor_of(ONNXD_FLOAT), shape);
}

static onnxd_term *scalar(onnxd_builder *b, float value) {
    return onnxd_builder_constant(b, ONNXD_FLOAT, "", &value);
}

static void network(onnxd_builder *b) {
    onnxd_term *image = floats(b, NULL, "n, 1, side, side");
    onnxd_term *ones = onnxd_builder_constant(b, ONNXD_FLOAT, "1,1,1,2", (float[]){1, 1});
    onnxd_term *x = onnxd_op_Conv(b, image, ones, &(onnxd_Conv_options){.pads = ONNXD_INTS(0, 0, 0, 1)});
    onnxd_term *one = onnxd_builder_constant(b, ONNXD_FLOAT, "1", (float[]){1});
    x = onnxd_op_BatchNormalization(b, x, one, one, one, one,
                                    &(onnxd_BatchNormalization_options){.epsilon = onnxd_float(3)})
            .Y;
    x = onnxd_op_MaxPool(
            b, x, &(onnxd_MaxPool_options){.kernel_shape = ONNXD_INTS(2, 2), .strides = ONNXD_INTS(2, 2)})
            .Y;
    x = onnxd_op_Clip(b, onnxd_op_Mul(b, x, scalar(b, 2), NULL), &(onnxd_Clip_options){.max = scalar(b, 2)});
    onnxd_op_Add(b, x, scalar(b, 99), NULL);
    onnxd_builder_name(b, onnxd_op_Flatten(b, x, NULL), "Conv_2");
    onnxd_TopK_outputs top = onnxd_op_TopK(b, onnxd_builder_find(b, "Conv_2"),
                                           onnxd_builder_constant(b, ONNXD_INT64, "1", (int64_t[]){1}),
                                           &(onnxd_TopK_options){.largest = onnxd_int(0)});
    onnxd_builder_output(b, "least", top.Values);
    onnxd_builder_output(b, "place",
                         onnxd_op_Cast(b, top.Indices, &(onnxd_Cast_options){.to = onnxd_int(ONNXD_INT32)}));
    onnxd_builder_name(b, image, "x");
    onnxd_builder_size(b, "side", "4");
    onnxd_builder_size(b, "n", "batch");
    onnxd_builder_metadata(b, "purpose", "test");
}

static void lists(onnxd_builder *b) {
    onnxd_term *x = floats(b, "x", "[batch, 1, 4, 4]"), *halves[2];
    onnxd_Split_options split = {.axis = onnxd_int(3)};
    if (opset >= 18)
        split.num_outputs = onnxd_int(2);
    onnxd_op_Split(b, x, &split, halves, 2);
    onnxd_term *sequence = onnxd_op_SequenceConstruct(b, ONNXD_TERMS(halves[1], halves[0]), NULL);
    onnxd_builder_output(b, "sequence", sequence);
    onnxd_builder_output(
        b, "stacked",
        onnxd_op_Concat(b, ONNXD_TERMS(halves[1], halves[0]), &(onnxd_Concat_options){.axis = onnxd_int(0)}));
    onnxd_builder_output(b, "same", x);
    onnxd_Unique_outputs unique = onnxd_op_Unique(b, onnxd_op_Sign(b, x, NULL), NULL);
    onnxd_term *counts = onnxd_builder_output(b, "counts", unique.counts);
    onnxd_builder_shape(b, counts, "kinds");
    onnxd_LabelEncoder_options labels = {.keys_int64s = ONNXD_INTS(7),
                                         .values_strings = ONNXD_STRINGS("seven")};
    onnxd_term *label =
        onnxd_op_LabelEncoder(b, onnxd_builder_constant(b, ONNXD_INT64, "1", (int64_t[]){7}), &labels);
    onnxd_builder_shape(b, onnxd_builder_output(b, "label", label), "1");
}

/* Three times over: adds x in the first round, and doubles in the others. */
static void control(onnxd_builder *b) {
    onnxd_term *x = floats(b, "x", "batch, 1, 4, 4"), *results[2], *next;
    onnxd_builder_begin(b);
    onnxd_term *round = onnxd_builder_input(b, "round", onnxd_tensor_of(ONNXD_INT64), "");
    onnxd_builder_output(b, NULL, onnxd_builder_input(b, "go_on", onnxd_tensor_of(ONNXD_BOOL), ""));
    onnxd_term *state = floats(b, "total", "batch, 1, 4, 4");
    onnxd_If_options branches = {0};
    onnxd_builder_begin(b);
    onnxd_builder_output(b, "y", onnxd_op_Mul(b, state, scalar(b, 2), NULL));
    branches.then_branch = onnxd_builder_end(b);
    onnxd_builder_begin(b);
    onnxd_builder_output(b, "y", onnxd_op_Add(b, state, onnxd_builder_find(b, "x"), NULL));
    branches.else_branch = onnxd_builder_end(b);
    onnxd_op_If(b, onnxd_op_Cast(b, round, &(onnxd_Cast_options){.to = onnxd_int(ONNXD_BOOL)}), &branches,
                &next, 1);
    onnxd_builder_output(b, NULL, next);
    onnxd_builder_output(b, NULL, round);
    onnxd_Loop_options loop = {.body = onnxd_builder_end(b)};
    onnxd_op_Loop(b, onnxd_builder_constant(b, ONNXD_INT64, "", (int64_t[]){3}), NULL, ONNXD_TERMS(x), &loop,
                  results, 2);
    onnxd_builder_shape(b, onnxd_builder_output(b, "total", results[0]), "batch, 1, 4, 4");
    onnxd_builder_shape(b, onnxd_builder_output(b, "rounds", results[1]), "?");
}

static void misuse(onnxd_builder *b, const char *how) {
    onnxd_term *x = floats(b, "x", strcmp(how, "shape") == 0 ? "2, 3x4" : "1, 1, 4"), *y = x;
    if (strcmp(how, "operator") == 0)
        y = onnxd_op_LayerNormalization(b, x, x, NULL).Y;
    if (strcmp(how, "attribute") == 0)
        y = onnxd_op_Shape(b, x, &(onnxd_Shape_options){.start = onnxd_int(0)});
    if (strcmp(how, "input") == 0)
        y = onnxd_op_ReduceMax(b, x, &(onnxd_ReduceMax_options){.axes = x});
    if (strcmp(how, "output") == 0)
        y = onnxd_op_MaxPool(b, x, &(onnxd_MaxPool_options){.kernel_shape = ONNXD_INTS(1)}).Indices;
    if (strcmp(how, "type") == 0)
        y = onnxd_op_Add(b, x, onnxd_op_Shape(b, x, NULL), NULL);
    if (strcmp(how, "required") == 0)
        y = onnxd_op_Cast(b, x, NULL);
    if (strcmp(how, "name") == 0)
        floats(b, "x", "");
    if (strcmp(how, "find") == 0)
        y = onnxd_builder_find(b, "z");
    if (strcmp(how, "scope") == 0) {
        onnxd_builder_begin(b);
        y = floats(b, "inner", "");
        onnxd_builder_end(b);
    }
    onnxd_builder_output(b, "y", onnxd_op_Relu(b, onnxd_op_Neg(b, y, NULL), NULL));
}

/* Negates x inside that many Ifs. */
static void nest(onnxd_builder *b, long depth) {
    onnxd_term *x = floats(b, "x", "2"), *yes = onnxd_builder_constant(b, ONNXD_BOOL, "", &(bool){true});
    for (long i = 0; i < depth; i++)
        onnxd_builder_begin(b);
    onnxd_term *y = onnxd_op_Neg(b, x, NULL);
    for (long i = 0; i < depth; i++) {
        onnxd_builder_output(b, NULL, y);
        onnxd_If_options branches = {.then_branch = onnxd_builder_end(b)};
        onnxd_builder_begin(b);
        onnxd_builder_output(b, NULL, x);
        branches.else_branch = onnxd_builder_end(b);
        onnxd_op_If(b, yes, &branches, &y, 1);
    }
    onnxd_builder_output(b, "y", y);
}

static onnxd_error *build(const char *name, onnxd_graph **graph) {
    onnxd_builder *b;
    onnxd_error *error = onnxd_builder_new(opset, &b);
    if (error)
        return error;
    if (strcmp(name, "network") == 0)
        network(b);
    else if (strcmp(name, "lists") == 0)
        lists(b);
    else if (strcmp(name, "control") == 0)
        control(b);
    else if (strncmp(name, "nest", 4) == 0)
        nest(b, strtol(name + 4, NULL, 10));
    else
        misuse(b, name);
    return onnxd_builder_finish(b, graph);
}

static onnxd_error *build_pipeline(onnxd_graph **joined) {
    onnxd_graph *graphs[2] = {0};
    onnxd_error *error = build("control", &graphs[0]);
    if (!error)
        error = build("lists", &graphs[1]);
    if (!error)
        error = onnxd_graph_raise_opset(graphs[1], "", 18);
    if (!error)
        return onnxd_graph_compose(graphs, 2, &(onnxd_link){"total", "x"}, 1, joined);
    onnxd_graph_free(graphs[0]);
    onnxd_graph_free(graphs[1]);
    return error;
}

static bool fail_once(void *countdown) {
    return (*(long *)countdown)-- == 0;
}

static onnxd_error *starve(const char *path) {
    for (long allowed = 0;; allowed++) {
        long countdown = allowed;
        onnxd_graph *graph = NULL;
        onnxd_memory_inject_failure(fail_once, &countdown);
        onnxd_error *error = build_pipeline(&graph);
        if (!error)
            error = onnxd_graph_write(graph, path, 0);
        onnxd_memory_inject_failure(NULL, NULL);
        onnxd_graph_free(graph);
        if (countdown >= 0 || (error && onnxd_error_code(error) != ONNXD_NO_MEMORY))
            return error;
        onnxd_error_free(error);
        if (onnxd_memory_usage().live_bytes)
            return onnxd_error_new(ONNXD_INTERNAL, "the failure of allocation %ld leaks", allowed);
    }
}

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    opset = strtol(argv[2], NULL, 10);
    onnxd_graph *graph = NULL;
    onnxd_error *error = strcmp(argv[1], "starve") == 0 ? starve(argv[3])
                         : strcmp(argv[1], "copy") == 0 ? onnxd_graph_read(argv[2], &graph)
                                                        : build(argv[1], &graph);
    if (graph)
        error = onnxd_graph_write(graph, argv[3], 0);
    onnxd_graph_free(graph);
    if (!error)
        return 0;
    puts(onnxd_error_message(error));
    onnxd_error_free(error);
    return 1;
}
