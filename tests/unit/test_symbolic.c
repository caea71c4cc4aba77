/* Holds the shape analysis to ONNX's backend tests: whatever it proves of an output must be true of the
 * expected one. Arguments name more folders of cases. */
#include "engine/compile/import.h"
#include "engine/ir/format/tensor.h"
#include "engine/op/analysis/symbolic.h"

#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

enum { MOST_SYMBOLS = 4096 };

static glob_t models;

typedef struct {
    bool free_sizes;        /* the inputs declare only their ranks */
    bool constant_integers; /* integer inputs after the first become initializers */
    int least_proven;       /* outputs with every size proven */
} Variant;

typedef struct {
    int64_t values[MOST_SYMBOLS];
    bool is_set[MOST_SYMBOLS];
} Assignment;

static void require(Status status) {
    if (status)
        fail_msg("%s", onnxd_error_message(status));
}

/* The tensors of a case's first data set, in the order of `ports`. NULL for other values and for defaults. */
static Value **read_values(const char *model, const char *role, const onnxd_port *ports, size_t count,
                           Arena *arena) {
    Value **values;
    require(ARENA_NEW(arena, values, count));
    for (size_t i = 0, position = 0; i < count; position += !ports[i++].has_default) {
        if (ports[i].has_default || !type_is_tensor(ports[i].type))
            continue;
        const char *path;
        Source file;
        TensorHeader header;
        require(arena_format(arena, &path, "%.*s/test_data_set_0/%s_%zu.pb",
                             (int)(strrchr(model, '/') - model), model, role, position));
        require(source_open(path, &file));
        require(tensor_header_read(source_span(&file), &header));
        require(tensor_read(NULL, &header, &values[i]));
        require(value_keep(arena, values[i]));
        source_close(&file);
    }
    return values;
}

/* A symbol takes its value where it first stands alone. Counts in *open the sizes that were not decided. */
static bool size_agrees(Size size, int64_t actual, Assignment *assignment, int *open) {
    int64_t value = size.factor;
    for (int i = 0; i < SIZE_MAX_SYMBOLS && size.symbols[i]; i++) {
        const uint32_t symbol = size.symbols[i];
        assert_in_range(symbol, 1, MOST_SYMBOLS - 1);
        if (!assignment->is_set[symbol]) {
            assignment->is_set[symbol] = size.factor == 1 && !size.symbols[1];
            assignment->values[symbol] = actual;
            ++*open;
            return true;
        }
        value *= assignment->values[symbol];
    }
    return value == actual;
}

static bool edge_agrees(const Edge *edge, const Value *actual, Assignment *assignment, int *open) {
    if (!actual || edge_rank(edge) < 0) {
        ++*open;
        return true;
    }
    bool agrees = edge_rank(edge) == actual->shape.rank;
    for (int axis = 0; agrees && axis < actual->shape.rank; axis++)
        agrees = size_agrees(edge_size(edge, axis), actual->shape.dims[axis], assignment, open);
    for (int i = 0; agrees && edge->known && i < edge->known->count; i++)
        if (size_is_known(edge_element(edge, i)))
            agrees = size_agrees(edge_element(edge, i), tensor_int(actual, i), assignment, open);
    return agrees;
}

static void apply_variant(const Variant *variant, onnxd_graph *definition, onnxd_signature *signature,
                          Value **inputs) {
    GraphDef *top = definition->main;
    for (size_t i = 0; i < signature->input_count; i++) {
        onnxd_port *port = (onnxd_port *)&signature->inputs[i];
        for (int axis = 0; axis < port->rank && variant->free_sizes; axis++)
            ((int64_t *)port->dims)[axis] = -1;
        const bool is_argument = port->type.dtype == ONNXD_INT64 && (i > 0 || signature->input_count == 1);
        if (variant->constant_integers && is_argument && type_is_tensor(port->type) && !port->has_default) {
            require(ARENA_GROW(&definition->arena, top->initializers, top->initializer_count));
            top->initializers[top->initializer_count++] = (Initializer){port->name, inputs[i]};
            port->has_default = true;
        }
    }
}

static int check_graph(const char *path, const Graph *graph, const onnxd_signature *signature, Value **inputs,
                       Value **outputs) {
    static Assignment assignment;
    memset(assignment.is_set, 0, sizeof assignment.is_set);
    int open = 0, proven = 0;
    for (size_t i = 0; i < graph->input_count; i++) {
        const Edge *input = graph->inputs[i];
        if (!edge_agrees(input, inputs[input->declared - signature->inputs], &assignment, &open))
            return 0; /* a few old cases break their own declarations, so no run would take them */
    }
    for (size_t i = 0; i < signature->output_count; i++) {
        open = 0;
        if (!edge_agrees(graph->sink->inputs[i], outputs[i], &assignment, &open))
            fail_msg("%s: a false proof about output %zu of shape %s", path, i,
                     SHAPE_TEXT(&outputs[i]->shape));
        proven += open == 0;
    }
    return proven;
}

static int check_case(const char *path, const Variant *variant) {
    Arena arena = {0};
    Compiler compiler = {.arena = &arena, .temporary = &arena};
    onnxd_graph *definition;
    onnxd_signature signature;
    Callees callees;
    require(onnxd_graph_read(path, &definition));
    require(definition_signature(definition, &arena, &signature));
    require(callees_init(&callees, definition, &arena));
    Value **inputs = read_values(path, "input", signature.inputs, signature.input_count, &arena);
    Value **outputs = read_values(path, "output", signature.outputs, signature.output_count, &arena);
    apply_variant(variant, definition, &signature, inputs);
    int proven = 0;
    Status refusal = survey_model(&callees); /* of the training operators */
    if (!refusal) {
        Graph *graph;
        require(onnxd_error_wrap(import_model(&compiler, &callees, &signature, false, &graph), "%s", path));
        require(analyse_shapes(graph, &compiler));
        proven = check_graph(path, graph, &signature, inputs, outputs);
    }
    onnxd_error_free(refusal);
    arena_free(&arena);
    onnxd_graph_free(definition);
    return proven;
}

static void proofs_are_true(void **state) {
    const Variant *variant = *state;
    int proven = 0;
    for (size_t i = 0; i < models.gl_pathc; i++)
        proven += check_case(models.gl_pathv[i], variant);
    print_message("%d outputs proven in %zu cases\n", proven, models.gl_pathc);
    assert_true(proven >= variant->least_proven);
}

static void add_cases(const char *root) {
    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/*/*/model.onnx", root);
    assert_int_equal(glob(pattern, models.gl_pathc ? GLOB_APPEND : 0, NULL, &models), 0);
}

int main(int argc, char **argv) {
    add_cases("/usr/share/libonnx-testdata/data");
    for (int i = 1; i < argc; i++)
        add_cases(argv[i]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(proofs_are_true, (&(Variant){false, false, 820})),
        cmocka_unit_test_prestate(proofs_are_true, (&(Variant){false, true, 900})),
        cmocka_unit_test_prestate(proofs_are_true, (&(Variant){true, true, 640})),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    globfree(&models);
    return failures;
}
