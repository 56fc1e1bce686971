/* lstmc runtime: the vector layer for ARMv7 NEON with VFPv4. lstmc_portable.h gives each function's
 * meaning. This NEON always flushes subnormal numbers to zero. */
#ifndef LSTMC_NEON32_H
#define LSTMC_NEON32_H

#include "lstmc_neon.h"
#include "lstmc_vector32.h"

/* The estimate has 8 bits, and one step of Newton's makes them 16. */
LSTMC_INLINE lstmc_vec lstmc_ratio(lstmc_vec a, lstmc_vec b)
{
    const lstmc_vec estimate = vrecpeq_f32(b);
    return lstmc_corrected_ratio(a, b, vmulq_f32(estimate, vrecpsq_f32(b, estimate)));
}

LSTMC_INLINE lstmc_vec lstmc_fma_scalar(lstmc_vec sum, lstmc_vec a, float b) { return vfmaq_f32(sum, a, vdupq_n_f32(b)); }

/* Only the unfused multiply-add takes a lane, and only from half a vector. Clang would split the
 * intrinsic in two and reorder the halves until they spill. */
LSTMC_INLINE lstmc_vec lstmc_add_times_lane(lstmc_vec sum, lstmc_vec a, float32x2_t pair, int lane)
{
#ifdef __clang__
    if (lane)
        __asm__ volatile("vmla.f32 %q0, %q1, %P2[1]" : "+w"(sum) : "w"(a), "t"(pair));
    else
        __asm__ volatile("vmla.f32 %q0, %q1, %P2[0]" : "+w"(sum) : "w"(a), "t"(pair));
    return sum;
#else
    return lane ? vmlaq_lane_f32(sum, a, pair, 1) : vmlaq_lane_f32(sum, a, pair, 0);
#endif
}

#define LSTMC_FMA_QUAD(sum, a, quad, index) \
    lstmc_add_times_lane(sum, a, (index) < 2 ? vget_low_f32(quad) : vget_high_f32(quad), (index) % 2)

LSTMC_INLINE float lstmc_max_lane(lstmc_vec v)
{
    const float32x2_t pair = vmax_f32(vget_low_f32(v), vget_high_f32(v));
    return vget_lane_f32(vpmax_f32(pair, pair), 0);
}

/* For lstmc_burst.h. */
#define LSTMC_BURST_REGISTER(name, number) register lstmc_vec name __asm__("q" #number)
#define LSTMC_BURST_LOAD "vldmia %0!, {d24-d31}"
#define LSTMC_AS_VECTOR(name) name

#endif
