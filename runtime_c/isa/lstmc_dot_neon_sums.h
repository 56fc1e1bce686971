/* lstmc runtime: the part of lstmc_dot.h that NEON has with and without a dot product instruction. */
#ifndef LSTMC_DOT_NEON_SUMS_H
#define LSTMC_DOT_NEON_SUMS_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

typedef int32x4_t lstmc_int8_vec;
typedef int8x16_t lstmc_int8_quad;

LSTMC_INLINE lstmc_int8_vec lstmc_int8_zero(void) { return vdupq_n_s32(0); }
LSTMC_INLINE lstmc_int8_quad lstmc_int8_load_quad(const int8_t *from) { return vld1q_s8(from); }
LSTMC_INLINE void lstmc_int8_store_sums(int32_t *to, lstmc_int8_vec sum) { vst1q_s32(to, sum); }
LSTMC_INLINE lstmc_vec lstmc_int8_widen(lstmc_int8_vec sum) { return vcvtq_f32_s32(sum); }

/* One step's operands, as the first of a quad. */
LSTMC_INLINE lstmc_int8_quad lstmc_int8_load_step(const int8_t *from)
{
    int32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return vreinterpretq_s8_s32(vdupq_n_s32(bytes));
}

#define lstmc_int8_fma(sum, w, x) LSTMC_INT8_FMA_QUAD(sum, w, lstmc_int8_load_step(x), 0)

LSTMC_INLINE void lstmc_store_low_bytes(int8_t *to, lstmc_vec v)
{
#ifdef __aarch64__
    const int8x8_t low = vqtbl1_s8(vreinterpretq_s8_f32(v), vcreate_u8(0x0c080400u));
#else
    const int16x4_t halves = vmovn_s32(vreinterpretq_s32_f32(v));
    const int8x8_t low = vmovn_s16(vcombine_s16(halves, halves));
#endif
    const int32_t bytes = vget_lane_s32(vreinterpret_s32_s8(low), 0);
    memcpy(to, &bytes, sizeof bytes);
}

#ifdef __aarch64__
/* lstmc_store_low_bytes of four vectors at once. */
#define LSTMC_LOW_HALVES(a, b) vreinterpretq_s8_s16(vuzp1q_s16(vreinterpretq_s16_f32(a), vreinterpretq_s16_f32(b)))
#define LSTMC_STORE_BLOCK_OF_BYTES(to, a, b, c, d) vst1q_s8(to, vuzp1q_s8(LSTMC_LOW_HALVES(a, b), LSTMC_LOW_HALVES(c, d)))
#endif

#endif
