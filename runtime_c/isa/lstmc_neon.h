/* lstmc runtime: the part of the vector layer that NEON has on both ARMv7 and AArch64. */
#ifndef LSTMC_NEON_H
#define LSTMC_NEON_H

#include "lstmc_base.h"

#include <arm_neon.h>

#include "lstmc_float32x4.h"

LSTMC_INLINE lstmc_vec lstmc_load(const float *from) { return vld1q_f32(from); }
LSTMC_INLINE void lstmc_store(float *to, lstmc_vec v) { vst1q_f32(to, v); }

LSTMC_INLINE lstmc_vec lstmc_load_first(const float *from, int count)
{
    if (count == 1)
        return vld1q_lane_f32(from, vdupq_n_f32(0.0f), 0);
    const lstmc_vec pair = vcombine_f32(vld1_f32(from), vdup_n_f32(0.0f));
    return count == 2 ? pair : vld1q_lane_f32(from + 2, pair, 2);
}

LSTMC_INLINE void lstmc_store_first(float *to, lstmc_vec v, int count)
{
    if (count >= 2)
        vst1_f32(to, vget_low_f32(v));
    else
        vst1q_lane_f32(to, v, 0);
    if (count == 3)
        vst1q_lane_f32(to + 2, v, 2);
}

LSTMC_INLINE lstmc_vec lstmc_keep_first(lstmc_vec v, int count, float fill)
{
    static const int32_t lanes[4] = {0, 1, 2, 3};
    return vbslq_f32(vcltq_s32(vld1q_s32(lanes), vdupq_n_s32(count)), v, vdupq_n_f32(fill));
}

/* NEON's minimum and maximum pass on a NaN in either operand. */
#define LSTMC_SYMMETRIC_MAX
LSTMC_INLINE lstmc_vec lstmc_min(lstmc_vec a, lstmc_vec b) { return vminq_f32(a, b); }
LSTMC_INLINE lstmc_vec lstmc_max(lstmc_vec a, lstmc_vec b) { return vmaxq_f32(a, b); }

LSTMC_INLINE lstmc_vec lstmc_if_at_most(lstmc_vec a, lstmc_vec b, lstmc_vec then, lstmc_vec otherwise)
{
    return vbslq_f32(vcleq_f32(a, b), then, otherwise);
}

typedef float32x4_t lstmc_quad;
LSTMC_INLINE lstmc_quad lstmc_load_quad(const float *from) { return vld1q_f32(from); }

#endif
