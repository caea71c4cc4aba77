/* Every version of every operator in the schema tables has an implementation. */
#include "engine/ops/op.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static bool is_implemented(const Schema *schema) {
    const OpImpl *impl = op_resolve(schema);
    return impl && (impl->run || impl->expand || impl->flags & OP_VIEW);
}

static void every_version_is_implemented(void **state) {
    (void)state;
    int missing = 0;
    for (const Operator *op = schema_operators; op < schema_operators + OP_COUNT; op++) {
        assert_true(op->version_count > 0);
        for (const Schema *schema = op->versions; schema < op->versions + op->version_count; schema++) {
            if (is_implemented(schema))
                continue;
            print_error("no implementation of %s-%d in domain '%s'\n", op->name, schema->since, op->domain);
            missing++;
        }
    }
    assert_int_equal(missing, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_version_is_implemented)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
