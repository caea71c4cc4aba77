#include "tests/fuzz/support/json_mutator.h"
#include "server/base/common.h"

#include "engine/runtime/buffer.h"
#include "tests/fuzz/fuzz.h"

static const char awkward_values[] =
    "0 -1 -0.0 2 255 65536 2147483648 4294967296 1099511627776 4611686018427387904 9223372036854775807 "
    "-9223372036854775809 18446744073709551615 1e-45 3.4028236e38 5e-324 1e999 NaN null true \"\" \"x\" "
    "\"d\" \"o\" \"\xFF\" [] [[]] [0] {} [0,4611686018427387904,4] [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1] "
    "[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]] ";

static onnxd_string awkward_value(unsigned *seed) {
    const char *at = awkward_values + rand_r(seed) % strlen(awkward_values);
    while (at > awkward_values && at[-1] != ' ')
        at--;
    return (onnxd_string){at, strcspn(at, " ")};
}

/* What lies between a random one of the `openers` and the next comma or bracket of its depth. */
static onnxd_string random_span(onnxd_string text, const char *openers, unsigned *seed) {
    const char *at = text.data + rand_r(seed) % text.size, *end = text.data + text.size;
    while (at < end && !strchr(openers, *at++))
        continue;
    const char *stop = at;
    for (int depth = 0; stop < end && (depth || !strchr(",]}", *stop)); stop++)
        depth += (*stop == '[' || *stop == '{') - (*stop == ']' || *stop == '}');
    return (onnxd_string){at, stop - at};
}

size_t json_mutate(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    enum { AWKWARD, COPY, REPEAT, KINDS_WITH_LIBFUZZERS = 6 };
    int kind = rand_r(&seed) % KINDS_WITH_LIBFUZZERS;
    if (!size || kind > REPEAT)
        return LLVMFuzzerMutate(data, size, max_size);
    onnxd_string text = {(const char *)data, size},
                 old = random_span(text, kind == REPEAT ? "[{," : "[:", &seed);
    onnxd_string new = kind == AWKWARD ? awkward_value(&seed)
                       : kind == COPY  ? random_span(text, "[:", &seed)
                                       : old;
    const char *rest = old.data + (kind == REPEAT ? 0 : old.size);
    Buffer out = {0};
    buffer_append(&out, data, old.data - text.data);
    buffer_append(&out, new.data, new.size);
    buffer_append(&out, ",", kind == REPEAT);
    buffer_append(&out, rest, text.data + size - rest);
    size = smaller(out.size, max_size);
    memcpy(data, out.data, size);
    buffer_free(&out);
    return size;
}
