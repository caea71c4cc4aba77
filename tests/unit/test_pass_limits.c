/* Optimizing stops when its time is spent, so that no model can hold up loading for long. */
#include "engine/exec/engine.h"
#include "tests/unit/support.h"

/* Of MatMul(x, w) * Neg(c), which the passes make one node. */
static size_t nodes_left(int64_t passes_ns) {
    onnxd_engine *engine;
    assert_ok(onnxd_engine_new(&(onnxd_engine_options){.threads = 1}, &engine));
    engine->passes_ns = passes_ns;
    const Builder builder = build_model();
    build_input(builder, "x", ONNXD_FLOAT);
    build_constant(builder, "w", filled_tensor(SHAPE(2, 2), 1));
    build_constant(builder, "c", filled_tensor(SHAPE(2), 3));
    build_node(builder, "MatMul", NAMES("x", "w"), NAMES("product"));
    build_node(builder, "Neg", NAMES("c"), NAMES("scales"));
    build_node(builder, "Mul", NAMES("product", "scales"), NAMES("y"));
    build_output(builder, "y");
    onnxd_model *model = build_finish(builder, engine);
    const size_t count = model->graph->node_count;
    onnxd_model_release(model);
    onnxd_engine_free(engine);
    return count;
}

static void nothing_is_folded_or_fused_once_the_time_is_spent(void **state) {
    (void)state;
    assert_int_equal(nodes_left(INT64_MAX / 2), 1);
    assert_int_equal(nodes_left(-1), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(nothing_is_folded_or_fused_once_the_time_is_spent)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
