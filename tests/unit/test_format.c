/* Values to protobuf and back. tests/engine/test_tensor_files.py holds the reading to the onnx package. */
#include "engine/runtime/value.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { COUNT = 7 };

static Value *sample_tensor(DType dtype) {
    static const String words[COUNT] = {{"a", 1}, {"", 0},  {"b\0c", 3}, {"d", 1},
                                        {"e", 1}, {"f", 1}, {"g", 1}};
    Value *tensor;
    if (dtype == ONNXD_STRING) {
        assert_null(tensor_from(NULL, dtype, SHAPE(COUNT), words, &tensor));
        return tensor;
    }
    uint8_t raw[COUNT * 16];
    for (size_t i = 0; i < sizeof raw; i++)
        raw[i] = (uint8_t)(i * 101);
    assert_null(tensor_new(NULL, dtype, SHAPE(COUNT), &tensor));
    onnxd_raw_read(tensor, raw);
    return tensor;
}

static void assert_same(const Value *a, const Value *b) {
    assert_int_equal(a->kind, b->kind);
    if (a->kind != ONNXD_TENSOR) {
        assert_int_equal(a->count, b->count);
        for (size_t i = 0; i < (a->kind == ONNXD_MAP ? 2 : a->count); i++)
            assert_same(a->items[i], b->items[i]);
        return;
    }
    assert_int_equal(a->dtype, b->dtype);
    assert_true(shape_equal(&a->shape, &b->shape));
    if (a->dtype != ONNXD_STRING)
        assert_memory_equal(a->data, b->data, tensor_bytes(a));
    for (size_t i = 0; a->dtype == ONNXD_STRING && i < a->count; i++)
        assert_true(string_equal(a->strings[i], b->strings[i]));
}

/* Decoding may succeed or refuse, but must stay inside the message. */
static void decode_damaged(Type type, const uint8_t *message, size_t size, size_t flipped) {
    uint8_t *copy = malloc(size + !size);
    memcpy(copy, message, size);
    if (flipped < size)
        copy[flipped] ^= 0x8a;
    onnxd_decoded decoded;
    Status status = onnxd_value_decode(NULL, type, copy, size, &decoded);
    assert_true(!status != !decoded.value);
    onnxd_error_free(status);
    value_release(decoded.value);
    free(copy);
}

/* Consumes `value`. */
static void check_round_trip(Value *value, Type type) {
    for (int raw = 0; raw < 2; raw++) {
        const onnxd_encoding encoding = {type, "name", raw};
        const size_t size = onnxd_value_encode(value, &encoding, NULL);
        uint8_t *message = malloc(size);
        assert_int_equal(onnxd_value_encode(value, &encoding, message), size);
        onnxd_decoded decoded;
        assert_null(onnxd_value_decode(NULL, type, message, size, &decoded));
        assert_true(string_is(decoded.name, "name"));
        assert_int_equal(decoded.raw, raw && type_is_tensor(type) && type.dtype != ONNXD_STRING);
        assert_same(decoded.value, value);
        value_release(decoded.value);
        for (size_t i = 0; i < size; i++) {
            decode_damaged(type, message, i, i);
            decode_damaged(type, message, size, i);
        }
        free(message);
    }
    value_release(value);
    assert_int_equal(onnxd_memory_usage().live_bytes, 0);
}

static void tensors_of_every_type(void **state) {
    (void)state;
    for (DType dtype = ONNXD_FLOAT; dtype < ONNXD_DTYPE_COUNT; dtype++)
        check_round_trip(sample_tensor(dtype), tensor_type(dtype));
}

static Value *sample_maps(DType key, DType dtype) {
    Value *keys = sample_tensor(key), *values = sample_tensor(dtype), *map, *sequence;
    assert_null(onnxd_map_new(NULL, keys, values, &map));
    assert_null(onnxd_sequence_new(NULL, (Value *[]){map, map}, 2, &sequence));
    value_release(keys);
    value_release(values);
    value_release(map);
    return sequence;
}

static void containers(void **state) {
    (void)state;
    check_round_trip(sample_maps(ONNXD_STRING, ONNXD_FLOAT), (Type){ONNXD_FLOAT, ONNXD_STRING, true});
    check_round_trip(sample_maps(ONNXD_INT64, ONNXD_STRING), (Type){ONNXD_STRING, ONNXD_INT64, true, true});
    check_round_trip(sample_tensor(ONNXD_INT8), (Type){ONNXD_INT8, .optional = true});
    Value *none;
    assert_null(onnxd_none_new(&none));
    check_round_trip(none, (Type){ONNXD_FLOAT, .optional = true});
}

static bool fail_at_zero(void *user) {
    return (*(int *)user)-- == 0;
}

static void reading_survives_any_failed_allocation(void **state) {
    (void)state;
    for (int position = 0, countdown = -1; countdown < 0; position++) {
        onnxd_graph *graph;
        onnxd_graph_info info;
        countdown = position;
        onnxd_memory_inject_failure(fail_at_zero, &countdown);
        Status status = onnxd_graph_read("config/demo/digits/1/model.onnx", &graph);
        if (!status)
            status = onnxd_graph_describe(graph, &info);
        onnxd_memory_inject_failure(NULL, NULL);
        assert_int_equal(status ? onnxd_error_code(status) : 0, countdown < 0 ? ONNXD_NO_MEMORY : 0);
        onnxd_error_free(status);
        onnxd_graph_free(graph);
        assert_int_equal(onnxd_memory_usage().live_bytes, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_of_every_type),
        cmocka_unit_test(containers),
        cmocka_unit_test(reading_survives_any_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
