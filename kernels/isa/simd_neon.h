/* simd.h for 64-bit Arm, with or without the dot-product instructions. */
#ifndef KERNELS_ISA_SIMD_NEON_H
#define KERNELS_ISA_SIMD_NEON_H

#define LANES 4
#define REGISTERS 32
#define DOT_SATURATES 0
#define DOT_OFFSET 128
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7

#include "kernels/isa/simd_types.h"

#include <arm_neon.h>

INLINE Vec vec_in_register(Vec v) {
    return v;
}

INLINE Vec vec_load_first(const float *source, size_t count) {
    return (Vec){count > 0 ? source[0] : 0, count > 1 ? source[1] : 0, count > 2 ? source[2] : 0,
                 count > 3 ? source[3] : 0};
}

INLINE void vec_store_first(float *target, Vec v, size_t count) {
    for (size_t i = 0; i < count; i++)
        target[i] = v[i];
}

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return (Vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE Vec vec_accumulate(Vec sum, Vec a, Vec b) {
    return vec_fma(a, b, sum);
}

INLINE Vec vec_select(VecI mask, Vec yes, Vec no) {
    return (Vec)vbslq_f32((uint32x4_t)mask, (float32x4_t)yes, (float32x4_t)no);
}

INLINE bool vec_any(VecI mask) {
    return vmaxvq_u32((uint32x4_t)mask);
}

/* NEON's own maximum and minimum treat NaN otherwise. */
INLINE Vec vec_max(Vec a, Vec b) {
    return vec_select(a > b, a, b);
}

INLINE Vec vec_min(Vec a, Vec b) {
    return vec_select(a < b, a, b);
}

INLINE Vec vec_sqrt(Vec v) {
    return (Vec)vsqrtq_f32((float32x4_t)v);
}

INLINE float vec_sum(Vec v) {
    return vaddvq_f32((float32x4_t)v);
}

INLINE float vec_largest(Vec v) {
    return vmaxnmvq_f32((float32x4_t)v);
}

INLINE VecI vec_round(Vec v) {
    return (VecI)vcvtnq_s32_f32((float32x4_t)v);
}

INLINE Vec vec_scale_by_power(Vec v, Vec n) {
    return scale_by_two_powers(v, vec_round(n));
}

INLINE Wide wide_load(const float *source) {
    return (Wide)vcvt_f64_f32(vld1_f32(source));
}

INLINE Vec vec_load_halves(const uint16_t *source) {
    return (Vec)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(source)));
}

INLINE void vec_store_halves(uint16_t *target, Vec v) {
    vst1_u16(target, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)v)));
}

INLINE VecI vec_load_shorts(const uint16_t *source) {
    return (VecI)vmovl_u16(vld1_u16(source));
}

INLINE VecI vec_load_bytes(const uint8_t *source) {
    return (VecI)vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8((uint8x16_t)int_broadcast(source)))));
}

INLINE VecI vec_load_first_bytes(const uint8_t *source, size_t count) {
    return count == LANES ? vec_load_bytes(source) : load_bytes_singly(source, count);
}

INLINE VecI vec_look_up_bytes(const uint8_t table[256], VecI bytes) {
    uint8x16_t found = vdupq_n_u8(0), indices = (uint8x16_t)bytes;
    UNROLL
    for (int first = 0; first < 256; first += 64, indices -= 64)
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + first), indices);
    return (VecI)found;
}

INLINE void vec_store_bytes(uint8_t *target, VecI v, size_t count) {
    for (size_t i = 0; i < count; i++)
        target[i] = (uint8_t)v[i];
}

INLINE void vec_store_first_bytes(uint8_t *target, VecI bytes, size_t count) {
    memcpy(target, &bytes, count);
}

INLINE VecI vec_pack_bytes(VecI a, VecI b, VecI c, VecI d) {
    return (VecI)vqmovun_high_s16(vqmovun_s16(vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b)),
                                  vqmovn_high_s32(vqmovn_s32((int32x4_t)c), (int32x4_t)d));
}

INLINE VecI vec_dot_pairs(VecI a, VecI b) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (VecI)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

INLINE VecI vec_dot_quads(VecI sum, VecI u, VecI s) {
    const int8x16_t x = (int8x16_t)u, y = (int8x16_t)s;
#ifdef SIMD_DOT
    return (VecI)vdotq_s32((int32x4_t)sum, x, y);
#else
    return sum + (VecI)vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y))),
                                  vpaddlq_s16(vmull_high_s8(x, y)));
#endif
}

#endif
