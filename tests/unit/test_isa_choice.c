/* The engine never uses an instruction set that fails its self-check. This program brings a check of its own.
 */
#include "kernels/gemm/bytes.h"
#include "tests/unit/support.h"

static Isa faulty;

bool gemm_self_check(void) {
    return isa_active != faulty;
}

static Isa best_below(int limit) {
    while (!isa_supported((Isa)--limit))
        ;
    return (Isa)limit;
}

static void a_faulty_set_is_refused_when_it_is_named(void **state) {
    (void)state;
    faulty = best_below(ISA_COUNT);
    onnxd_engine *engine;
    assert_fails_with(onnxd_engine_new(&(onnxd_engine_options){1, isa_name(faulty)}, &engine),
                      ONNXD_UNSUPPORTED);
}

static void a_faulty_set_is_passed_over_when_none_is_named(void **state) {
    (void)state;
    faulty = best_below(ISA_COUNT);
    onnxd_engine *engine;
    Status status = onnxd_engine_new(&(onnxd_engine_options){1}, &engine);
    if (faulty == ISA_generic) {
        assert_fails_with(status, ONNXD_UNSUPPORTED);
        return;
    }
    assert_ok(status);
    assert_string_equal(onnxd_engine_describe(engine).isa, isa_name(best_below(faulty)));
    onnxd_engine_free(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faulty_set_is_refused_when_it_is_named),
        cmocka_unit_test(a_faulty_set_is_passed_over_when_none_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
