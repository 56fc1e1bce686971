/* lstmc runtime: what pools, reductions and resizing combine elements with. */
#ifndef LSTMC_FOLD_H
#define LSTMC_FOLD_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER
#include "lstmc_math.h"

/* How many of a window's taps, which lie `dilation` apart from `origin` on, are below `edge`. */
LSTMC_INLINE ptrdiff_t lstmc_taps_below(ptrdiff_t edge, ptrdiff_t origin, ptrdiff_t taps, ptrdiff_t dilation)
{
    const ptrdiff_t below = origin < edge ? (edge - origin + dilation - 1) / dilation : 0;
    return below < taps ? below : taps;
}

LSTMC_INLINE lstmc_vec lstmc_add_square(lstmc_vec sum, lstmc_vec x) { return lstmc_fma(sum, x, x); }
LSTMC_INLINE lstmc_vec lstmc_mean(lstmc_vec sum, ptrdiff_t count) { return lstmc_scale(sum, 1.0f / (float)count); }

/* From a at a share of 0 to b at a share of 1. */
LSTMC_INLINE lstmc_vec lstmc_lerp(lstmc_vec a, lstmc_vec b, float share)
{
    return lstmc_fma_scalar(lstmc_scale(a, 1.0f - share), b, share);
}

/* Leaves in the first lane of `total` what `combine` makes of all its lanes. */
#define LSTMC_COMBINE_LANES(total, combine)                   \
    do {                                                      \
        float lanes[LSTMC_LANES];                             \
        lstmc_store(lanes, total);                            \
        for (int lane = 1; lane < LSTMC_LANES; lane++)        \
            total = combine(total, lstmc_splat(lanes[lane])); \
    } while (0)

#endif
