/* What the cmocka programs share: cmocka itself, test data, and small models built in memory. */
#ifndef TESTS_UNIT_SUPPORT_H
#define TESTS_UNIT_SUPPORT_H

#include "engine/ir/definition.h"
#include "tests/unit/numbers.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

void assert_ok(Status status);
/* Frees the error. */
void assert_fails_with(Status status, onnxd_code code);
void assert_near(double actual, double expected, double tolerance);

Value *filled_tensor(const Shape *shape, float value);

/* One graph of a model. Names are borrowed, and lists of them end with NULL. */
typedef struct {
    onnxd_graph *model;
    GraphDef *graph;
} Builder;

#define NAMES(...) ((const char *[]){__VA_ARGS__, NULL})

Builder build_model(void);
/* A new graph that becomes the node's attribute. */
Builder build_subgraph(Builder outer, NodeDef *node, const char *attribute);
void build_input(Builder builder, const char *name, DType dtype);
void build_output(Builder builder, const char *name);
/* Takes over `tensor`. */
void build_constant(Builder builder, const char *name, Value *tensor);
/* Copies the names. The node is named after its first output. */
NodeDef *build_node(Builder builder, const char *op, const char **inputs, const char **outputs);
onnxd_model *build_finish(Builder builder, onnxd_engine *engine);

#endif
