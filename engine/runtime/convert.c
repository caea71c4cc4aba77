/* A pair of types with float on one side is a kernel. Any other goes block by block through a type that
 * loses nothing: float where it can, else int64 between integers, else double. */
#include "engine/runtime/convert.h"

#include "kernels/convert/convert.h"

#include <math.h>

#define BLOCK 256

/* ---- Floats narrower than float ---- */

typedef struct {
    int bits, mantissa_bits, bias;
    uint16_t largest;   /* the code of the largest finite value */
    uint16_t infinity;  /* or 0 for none */
    uint16_t nan;       /* or 0 for none */
    bool unsigned_zero; /* NaN has the code that -0 would have */
} FloatFormat;

static const FloatFormat formats[ONNXD_DTYPE_COUNT] = {
    [ONNXD_FLOAT16] = {16, 10, 15, 0x7bff, 0x7c00, 0x7e00},
    [ONNXD_BFLOAT16] = {16, 7, 127, 0x7f7f, 0x7f80, 0x7fc0},
    [ONNXD_FLOAT8E4M3FN] = {8, 3, 7, 0x7e, 0, 0x7f},
    [ONNXD_FLOAT8E4M3FNUZ] = {8, 3, 8, 0x7f, 0, 0x80, true},
    [ONNXD_FLOAT8E5M2] = {8, 2, 15, 0x7b, 0x7c, 0x7e},
    [ONNXD_FLOAT8E5M2FNUZ] = {8, 2, 16, 0x7f, 0, 0x80, true},
    [ONNXD_FLOAT6E2M3] = {6, 3, 1, 0x1f},
    [ONNXD_FLOAT6E3M2] = {6, 2, 3, 0x1f},
    [ONNXD_FLOAT4E2M1] = {4, 1, 1, 0x7},
};

static double power_of_two(int exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static int exponent_of(double magnitude) {
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return (int)(bits >> 52) - 1023;
}

static double decode_float(const FloatFormat *format, unsigned code) {
    const unsigned sign = 1u << (format->bits - 1), magnitude = code & (sign - 1);
    if (format->unsigned_zero && code == sign)
        return NAN;
    /* Denormals share the step of the first binade. */
    const unsigned binade = MAX(magnitude >> format->mantissa_bits, 1u) - 1;
    double value = (magnitude - (binade << format->mantissa_bits)) *
                   power_of_two((int)binade + 1 - format->bias - format->mantissa_bits);
    if (magnitude > format->largest)
        value = magnitude == format->infinity ? INFINITY : NAN;
    return code & sign ? -value : value;
}

static unsigned encode_float(const FloatFormat *format, bool saturate, double x) {
    const unsigned sign = signbit(x) ? 1u << (format->bits - 1) : 0;
    if (isnan(x))
        return format->nan ? format->nan | sign : format->largest;
    const double magnitude = MIN(fabs(x), 0x1p200);
    const int exponent = MAX(exponent_of(magnitude), 1 - format->bias);
    /* Adding 2^52 rounds to an integer, ties to even. A carry moves into the exponent by itself. */
    const double steps = magnitude * power_of_two(format->mantissa_bits - exponent) + 0x1p52 - 0x1p52;
    const unsigned code =
        ((unsigned)(exponent + format->bias - 1) << format->mantissa_bits) + (unsigned)steps;
    if (code <= format->largest)
        return code == 0 && format->unsigned_zero ? 0 : code | sign;
    if (!format->nan || (saturate && format->bits == 8))
        return format->largest | sign;
    return (format->infinity ? format->infinity : format->nan) | sign;
}

/* float8e8m0 is an exponent alone. The sign of what is converted to it is ignored. */
enum { E8M0_BIAS = 127, E8M0_LARGEST = 0xfe, E8M0_NAN = 0xff };

static unsigned encode_e8m0(ConvertOptions options, double x) {
    const double magnitude = fabs(x);
    if (isnan(x))
        return E8M0_NAN;
    if (magnitude < 0x1p-127 || magnitude > 0x1p127)
        return !options.saturate ? E8M0_NAN : magnitude < 1 ? 0 : E8M0_LARGEST;
    const int exponent = exponent_of(magnitude);
    const double significand = magnitude * power_of_two(-exponent);
    const bool up = options.round_mode == ROUND_AWAY
                        ? significand > 1
                        : options.round_mode == ROUND_NEAREST && significand >= 1.5;
    return exponent + up + E8M0_BIAS;
}

/* ---- To and from the wide types ---- */

#define READ(T, expression)                 \
    for (size_t i = 0; i < count; i++) {    \
        const T x = ((const T *)source)[i]; \
        wide[i] = expression;               \
    }                                       \
    return

#define WRITE(T, expression)           \
    for (size_t i = 0; i < count; i++) \
        ((T *)target)[i] = expression; \
    return

static void read_integers(DType from, const void *restrict source, int64_t *restrict wide, size_t count) {
    const bool is_signed = dtype_table[from].is_signed;
    switch (is_signed ? -(int)dtype_size(from) : (int)dtype_size(from)) {
    case -1: READ(int8_t, x);
    case 1: READ(uint8_t, x);
    case -2: READ(int16_t, x);
    case 2: READ(uint16_t, x);
    case -4: READ(int32_t, x);
    case 4: READ(uint32_t, x);
    default: READ(int64_t, x);
    }
}

static void write_integers(const int64_t *restrict wide, DType to, void *restrict target, size_t count) {
    switch (to) {
    case ONNXD_BOOL: WRITE(uint8_t, wide[i] != 0);
    case ONNXD_UINT2: WRITE(uint8_t, wide[i] & 3);
    case ONNXD_INT2: WRITE(int8_t, ((wide[i] & 3) ^ 2) - 2);
    case ONNXD_UINT4: WRITE(uint8_t, wide[i] & 15);
    case ONNXD_INT4: WRITE(int8_t, ((wide[i] & 15) ^ 8) - 8);
    case ONNXD_INT8:
    case ONNXD_UINT8: WRITE(uint8_t, wide[i]);
    case ONNXD_INT16:
    case ONNXD_UINT16: WRITE(uint16_t, wide[i]);
    case ONNXD_INT32:
    case ONNXD_UINT32: WRITE(uint32_t, wide[i]);
    default: WRITE(int64_t, wide[i]);
    }
}

/* With `sticky`, the bits that a double has no room for leave a mark, so that rounding the result to a
 * narrower float is as good as rounding once. */
static double widen_magnitude(uint64_t x, bool sticky) {
    const uint64_t low = 0x7ff;
    return (double)(sticky && x >> 53 && x & low ? (x & ~low) | (low + 1) : x);
}

static void read_doubles(DType from, const void *source, bool sticky, double *wide, size_t count) {
    switch (from) {
    case ONNXD_FLOAT: READ(float, x);
    case ONNXD_DOUBLE: READ(double, x);
    case ONNXD_FLOAT16:
    case ONNXD_BFLOAT16: READ(uint16_t, decode_float(&formats[from], x));
    case ONNXD_FLOAT8E8M0: READ(uint8_t, x == E8M0_NAN ? NAN : power_of_two(x - E8M0_BIAS));
    case ONNXD_UINT64: READ(uint64_t, widen_magnitude(x, sticky));
    case ONNXD_INT64:
        READ(int64_t, x < 0 ? -widen_magnitude(-(uint64_t)x, sticky) : widen_magnitude(x, sticky));
    default: break;
    }
    if (dtype_table[from].is_float) {
        READ(uint8_t, decode_float(&formats[from], x));
    }
    int64_t integers[BLOCK];
    read_integers(from, source, integers, count);
    for (size_t i = 0; i < count; i++)
        wide[i] = (double)integers[i];
}

static void write_doubles(ConvertOptions options, const double *wide, DType to, void *target, size_t count) {
    switch (to) {
    case ONNXD_FLOAT: WRITE(float, wide[i]);
    case ONNXD_DOUBLE: WRITE(double, wide[i]);
    case ONNXD_FLOAT16:
    case ONNXD_BFLOAT16: WRITE(uint16_t, encode_float(&formats[to], false, wide[i]));
    case ONNXD_FLOAT8E8M0: WRITE(uint8_t, encode_e8m0(options, wide[i]));
    case ONNXD_BOOL: WRITE(uint8_t, wide[i] != 0);
    case ONNXD_UINT32: WRITE(uint32_t, truncate_to_int64(wide[i]));
    case ONNXD_INT64: WRITE(int64_t, truncate_to_int64(wide[i]));
    case ONNXD_UINT64: WRITE(uint64_t, truncate_to_uint64(wide[i]));
    default: break;
    }
    if (dtype_table[to].is_float) {
        WRITE(uint8_t, encode_float(&formats[to], options.saturate, wide[i]));
    }
    const onnxd_dtype_info *info = &dtype_table[to];
    const int64_t span = (int64_t)1 << info->bits, low = info->is_signed ? -span / 2 : 0;
    int64_t integers[BLOCK];
    for (size_t i = 0; i < count; i++) {
        const int64_t x = truncate_to_int32(wide[i]);
        integers[i] = info->bits < 8 && (x < low || x >= low + span) ? 0 : x;
    }
    write_integers(integers, to, target, count);
}

/* ---- Choosing a route ---- */

static const FloatConversion *float_conversion(DType dtype) {
    const ConvertKernels *kernels = convert_kernels();
    switch (dtype) {
    case ONNXD_FLOAT16: return &kernels->f16;
    case ONNXD_BFLOAT16: return &kernels->bf16;
    case ONNXD_DOUBLE: return &kernels->f64;
    case ONNXD_BOOL: return &kernels->boolean;
    case ONNXD_INT8: return &kernels->i8;
    case ONNXD_UINT8: return &kernels->u8;
    case ONNXD_INT16: return &kernels->i16;
    case ONNXD_UINT16: return &kernels->u16;
    case ONNXD_INT32: return &kernels->i32;
    case ONNXD_INT64: return &kernels->i64;
    default: return NULL;
    }
}

static void convert_block(ConvertOptions options, DType from, const void *source, DType to, void *target,
                          size_t count) {
    union {
        int64_t integers[BLOCK];
        float floats[BLOCK];
        double doubles[BLOCK];
    } wide;
    if (!dtype_table[from].is_float && !dtype_table[to].is_float) {
        read_integers(from, source, wide.integers, count);
        write_integers(wide.integers, to, target, count);
    } else if (dtype_size(from) <= 2 && float_conversion(from) && float_conversion(to)) {
        float_conversion(from)->to_float(source, wide.floats, count);
        float_conversion(to)->from_float(wide.floats, target, count);
    } else {
        read_doubles(from, source, to != ONNXD_DOUBLE, wide.doubles, count);
        write_doubles(options, wide.doubles, to, target, count);
    }
}

static bool is_convertible(DType dtype) {
    const onnxd_dtype_info *info = onnxd_dtype_describe(dtype);
    return info && dtype != ONNXD_STRING && dtype != ONNXD_COMPLEX64 && dtype != ONNXD_COMPLEX128;
}

void convert_with(ConvertOptions options, DType from, const void *source, DType to, void *target,
                  size_t count) {
    if (count == 0 || !is_convertible(from) || !is_convertible(to))
        return;
    if (from == to)
        memmove(target, source, count * dtype_size(from));
    else if (from == ONNXD_FLOAT && float_conversion(to))
        float_conversion(to)->from_float(source, target, count);
    else if (to == ONNXD_FLOAT && float_conversion(from))
        float_conversion(from)->to_float(source, target, count);
    else
        for (size_t done = 0; done < count; done += BLOCK)
            convert_block(options, from, (const char *)source + done * dtype_size(from), to,
                          (char *)target + done * dtype_size(to), MIN(count - done, BLOCK));
}

void onnxd_convert(DType from, const void *source, DType to, void *target, size_t count) {
    convert_with(CONVERT_DEFAULTS, from, source, to, target, count);
}
