/* lstmc runtime: lstmc_dot.h for NEON without a dot product instruction. Two products fit 16 bits,
 * as one side is never -128, so sixteen take three instructions. */
#ifndef LSTMC_DOT_NEON_H
#define LSTMC_DOT_NEON_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

#define LSTMC_DOT_STEP 4
#define LSTMC_DOT_RUN 2

#ifdef LSTMC_PORTABLE
#include "lstmc_dot.h"
#else
#include "lstmc_dot_neon_sums.h"

/* Each half of w meets its own pair of operands, repeated for every sum. */
LSTMC_INLINE lstmc_int8_vec lstmc_int8_fma_pairs(lstmc_int8_vec sum, int8x16_t w, int16x4_t first, int16x8_t second)
{
    const int16x8_t products = vmull_s8(vget_low_s8(w), vreinterpret_s8_s16(first));
    return vpadalq_s16(sum, vmlal_s8(products, vget_high_s8(w), vget_high_s8(vreinterpretq_s8_s16(second))));
}

#define LSTMC_PAIRS_NEAR(quad, index) vreinterpret_s16_s8((index) < 2 ? vget_low_s8(quad) : vget_high_s8(quad))
#define LSTMC_INT8_FMA_QUAD(sum, w, quad, index)                                                    \
    lstmc_int8_fma_pairs(sum, vld1q_s8(w), vdup_lane_s16(LSTMC_PAIRS_NEAR(quad, index), (index) % 2 * 2), \
                         vdupq_lane_s16(LSTMC_PAIRS_NEAR(quad, index), (index) % 2 * 2 + 1))
#endif

#endif
