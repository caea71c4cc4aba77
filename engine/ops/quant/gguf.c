/* Each format is one function from a block and a position to a value. The order of the multiplications is
 * part of the format, since each rounds. Weights are decoded once, at load, so brevity comes before speed. */
#include "engine/ops/quant/gguf.h"
#include "engine/ir/generated/codebooks.h"

#include <math.h>

struct GgufBlock {
    const uint8_t *bytes;
    float scale, second; /* the float16 at the format's scale_offset, and the one after it */
};

/* ---- Fields ---- */

static uint32_t word(const uint8_t *bytes, int size) {
    uint32_t value = 0;
    for (int i = 0; i < size; i++)
        value |= (uint32_t)bytes[i] << 8 * i;
    return value;
}

static float half_value(uint32_t bits) {
    float value;
    onnxd_convert(ONNXD_FLOAT16, &(uint16_t){(uint16_t)bits}, ONNXD_FLOAT, &value, 1);
    return value;
}

/* Field number `i`, where each `group` bytes hold `group` fields in their lowest bits, then in the next. */
static int field(const uint8_t *bytes, int bits, int group, int i) {
    const int planes = 8 / bits;
    return bytes[i / (group * planes) * group + i % group] >> i / group % planes * bits & ((1 << bits) - 1);
}

static const int8_t nonlinear_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};
/* Twice the values of float4e2m1. */
static const int8_t float4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* ---- One scale ---- */

static int five_bits(const uint8_t *bytes, int i) {
    return field(bytes + 4, 4, 16, i) | field(bytes, 1, 1, i) << 4;
}

static float q1_0(const GgufBlock *b, int i) {
    return field(b->bytes + 2, 1, 1, i) ? b->scale : -b->scale;
}

static float q2_0(const GgufBlock *b, int i) {
    return b->scale * (field(b->bytes + 2, 2, 1, i) - 1);
}

static float q4_0(const GgufBlock *b, int i) {
    return b->scale * (field(b->bytes + 2, 4, 16, i) - 8);
}

static float q4_1(const GgufBlock *b, int i) {
    return b->scale * field(b->bytes + 4, 4, 16, i) + b->second;
}

static float q5_0(const GgufBlock *b, int i) {
    return b->scale * (five_bits(b->bytes + 2, i) - 16);
}

static float q5_1(const GgufBlock *b, int i) {
    return b->scale * five_bits(b->bytes + 4, i) + b->second;
}

static float q8_0(const GgufBlock *b, int i) {
    return b->scale * (int8_t)b->bytes[2 + i];
}

static float q8_1(const GgufBlock *b, int i) {
    return b->scale * (int8_t)b->bytes[4 + i];
}

static float q8_k(const GgufBlock *b, int i) {
    float scale;
    memcpy(&scale, &(uint32_t){word(b->bytes, 4)}, sizeof scale);
    return scale * (int8_t)b->bytes[4 + i];
}

static float iq4_nl(const GgufBlock *b, int i) {
    return b->scale * nonlinear_levels[field(b->bytes + 2, 4, 16, i)];
}

/* A byte is a fraction whose digits in base 3 are the values: runs of 32, 16 and 4 bytes hold 5, 5 and 4
 * each. */
static float tq1_0(const GgufBlock *b, int i) {
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    const int first = i < 160 ? 0 : i < 240 ? 32 : 48, width = i < 160 ? 32 : i < 240 ? 16 : 4;
    const int position = i - 5 * first;
    const uint8_t fraction = (uint8_t)(b->bytes[first + position % width] * powers[position / width]);
    return b->scale * ((fraction * 3 >> 8) - 1);
}

static float tq2_0(const GgufBlock *b, int i) {
    return b->scale * (field(b->bytes, 2, 32, i) - 1);
}

static float mxfp4(const GgufBlock *b, int i) {
    return ldexpf(1, b->bytes[0] - 128) * float4_levels[field(b->bytes + 1, 4, 16, i)];
}

/* ---- A further scale for each 16 or 32 elements ---- */

static float nvfp4(const GgufBlock *b, int i) {
    const int code = b->bytes[i / 16], exponent = code >> 3 & 15, mantissa = code & 7;
    const float scale = code == 127 ? 0
                        : exponent  ? ldexpf(8 + mantissa, exponent - 11)
                                    : ldexpf(mantissa, -10);
    return scale * float4_levels[field(b->bytes + 4, 4, 8, i)];
}

static float q2_k(const GgufBlock *b, int i) {
    const int scales = b->bytes[i / 16];
    return b->scale * (scales & 15) * field(b->bytes + 16, 2, 32, i) - b->second * (scales >> 4);
}

static float q3_k(const GgufBlock *b, int i) {
    const int scale = (field(b->bytes + 96, 4, 8, i / 16) | field(b->bytes + 104, 2, 4, i / 16) << 4) - 32;
    return b->scale * scale * ((field(b->bytes + 32, 2, 32, i) | field(b->bytes, 1, 32, i) << 2) - 4);
}

/* Twelve bytes hold eight scales (which = 0) and eight minimums (which = 1) of six bits. */
static int six_bits(const uint8_t *bytes, int which, int group) {
    const int first = bytes[4 * which + group % 4];
    return group < 4 ? first & 63 : (bytes[4 + group] >> 4 * which & 15) | first >> 6 << 4;
}

static float affine_k(const GgufBlock *b, int i, int level) {
    return b->scale * six_bits(b->bytes + 4, 0, i / 32) * level -
           b->second * six_bits(b->bytes + 4, 1, i / 32);
}

static float q4_k(const GgufBlock *b, int i) {
    return affine_k(b, i, field(b->bytes + 16, 4, 32, i));
}

static float q5_k(const GgufBlock *b, int i) {
    return affine_k(b, i, field(b->bytes + 48, 4, 32, i) | field(b->bytes + 16, 1, 32, i) << 4);
}

static float q6_k(const GgufBlock *b, int i) {
    const int level = (field(b->bytes, 4, 64, i) | field(b->bytes + 128, 2, 32, i) << 4) - 32;
    return b->scale * (int8_t)b->bytes[192 + i / 16] * level;
}

static float iq4_xs(const GgufBlock *b, int i) {
    const int scale = (field(b->bytes + 4, 4, 1, i / 32) | field(b->bytes + 2, 2, 1, i / 32) << 4) - 32;
    return b->scale * scale * nonlinear_levels[field(b->bytes + 8, 4, 16, i)];
}

/* ---- Codebooks, whose entries are 8 values of 2 bits or 4 of 4 ---- */

#define OF_EIGHT(book, entry, i) book##_levels[book##_entries[entry] >> (i) % 8 * 2 & 3]
#define OF_FOUR(book, entry, i) book##_levels[book##_entries[entry] >> (i) % 4 * 4 & 15]

static float with_sign(float value, uint32_t signs, int i) {
    return signs >> i % 8 & 1 ? -value : value;
}

/* Seven signs, and an eighth that makes their number even. */
static uint32_t even_signs(uint32_t bits) {
    return (bits & 127) | (uint32_t)__builtin_parity(bits & 127) << 7;
}

static float iq2_xxs(const GgufBlock *b, int i) {
    const uint8_t *group = b->bytes + 2 + i / 32 * 8;
    const uint32_t extra = word(group + 4, 4);
    const float scale = b->scale * (0.5f + (extra >> 28)) * 0.25f;
    return with_sign(scale * OF_EIGHT(iq2xxs, group[i / 8 % 4], i), even_signs(extra >> i / 8 % 4 * 7), i);
}

static float iq2_xs(const GgufBlock *b, int i) {
    const uint32_t code = word(b->bytes + 2 + i / 8 * 2, 2);
    const float scale = b->scale * (0.5f + field(b->bytes + 66, 4, 1, i / 16)) * 0.25f;
    return with_sign(scale * OF_EIGHT(iq2xs, code & 511, i), even_signs(code >> 9), i);
}

static float iq2_s(const GgufBlock *b, int i) {
    const int entry = b->bytes[2 + i / 8] | field(b->bytes + 66, 2, 1, i / 8) << 8;
    const float scale = b->scale * (0.5f + field(b->bytes + 74, 4, 1, i / 16)) * 0.25f;
    return with_sign(scale * OF_EIGHT(iq2s, entry, i), b->bytes[34 + i / 8], i);
}

static float iq3_xxs(const GgufBlock *b, int i) {
    const uint32_t extra = word(b->bytes + 66 + i / 32 * 4, 4);
    const float scale = b->scale * (0.5f + (extra >> 28)) * 0.5f;
    return with_sign(scale * OF_FOUR(iq3xxs, b->bytes[2 + i / 4], i), even_signs(extra >> i / 8 % 4 * 7), i);
}

static float iq3_s(const GgufBlock *b, int i) {
    const int entry = b->bytes[2 + i / 4] | field(b->bytes + 66, 1, 1, i / 4) << 8;
    const float scale = b->scale * (1 + 2 * field(b->bytes + 106, 4, 1, i / 32));
    return with_sign(scale * OF_FOUR(iq3s, entry, i), b->bytes[74 + i / 8], i);
}

static float iq1_s(const GgufBlock *b, int i) {
    const uint32_t extra = word(b->bytes + 34 + i / 32 * 2, 2);
    const uint32_t entry = b->bytes[2 + i / 8] | (extra >> i / 8 % 4 * 3 & 7) << 8;
    return b->scale * (2 * (extra >> 12 & 7) + 1) *
           (OF_EIGHT(iq1s, entry, i) + (extra >> 15 ? -0.125f : 0.125f));
}

/* Its float16 scale is spread over the top four bits of four words. */
static float iq1_m(const GgufBlock *b, int i) {
    uint32_t scale_bits = 0;
    for (int part = 0; part < 4; part++)
        scale_bits |= (uint32_t)(b->bytes[49 + 2 * part] >> 4) << 4 * part;
    const uint32_t small_scale = word(b->bytes + 48 + i / 64 * 2, 2) >> i / 16 % 4 * 3 & 7;
    const int extra = field(b->bytes + 32, 4, 1, i / 8), entry = b->bytes[i / 8] | (extra & 7) << 8;
    return half_value(scale_bits) * (2 * small_scale + 1) *
           (OF_EIGHT(iq1s, entry, i) + (extra & 8 ? -0.125f : 0.125f));
}

#define FORMAT(name, elements, bytes, scale_offset) \
    { "gguf:" #name, elements, bytes, scale_offset, name }

static const GgufFormat formats[] = {
    FORMAT(q1_0, 128, 18, 0),    FORMAT(q2_0, 64, 18, 0),     FORMAT(q4_0, 32, 18, 0),
    FORMAT(q4_1, 32, 20, 0),     FORMAT(q5_0, 32, 22, 0),     FORMAT(q5_1, 32, 24, 0),
    FORMAT(q8_0, 32, 34, 0),     FORMAT(q8_1, 32, 36, 0),     FORMAT(q2_k, 256, 84, 80),
    FORMAT(q3_k, 256, 110, 108), FORMAT(q4_k, 256, 144, 0),   FORMAT(q5_k, 256, 176, 0),
    FORMAT(q6_k, 256, 210, 208), FORMAT(q8_k, 256, 292, 0),   FORMAT(iq1_s, 256, 50, 0),
    FORMAT(iq1_m, 256, 56, 0),   FORMAT(iq2_xxs, 256, 66, 0), FORMAT(iq2_xs, 256, 74, 0),
    FORMAT(iq2_s, 256, 82, 0),   FORMAT(iq3_xxs, 256, 98, 0), FORMAT(iq3_s, 256, 110, 0),
    FORMAT(iq4_nl, 32, 18, 0),   FORMAT(iq4_xs, 256, 136, 0), FORMAT(tq1_0, 256, 54, 52),
    FORMAT(tq2_0, 256, 66, 64),  FORMAT(mxfp4, 32, 17, 0),    FORMAT(nvfp4, 64, 36, 0),
};

const GgufFormat *gguf_format(String name) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (string_is(name, formats[i].name))
            return &formats[i];
    return NULL;
}

void gguf_decode(const GgufFormat *format, const uint8_t *block, float *elements) {
    const uint32_t halves = word(block + format->scale_offset, MIN(format->bytes - format->scale_offset, 4));
    const GgufBlock opened = {block, half_value(halves), half_value(halves >> 16)};
    for (int i = 0; i < format->elements; i++)
        elements[i] = format->element(&opened, i);
}
