/* lstmc runtime: the range of a row that is about to be rounded to a narrower type. */
#ifndef LSTMC_ROW_RANGE_H
#define LSTMC_ROW_RANGE_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER
#include "lstmc_sweep.h"

/* Keeps a row of zeros from dividing by zero, and its products from being subnormal. */
#define LSTMC_LEAST_REACH 0x1p-80f

/* The greater of two vectors, or a NaN in either. */
LSTMC_INLINE lstmc_vec lstmc_peak(lstmc_vec a, lstmc_vec b)
{
#ifdef LSTMC_SYMMETRIC_MAX
    return lstmc_max(a, b);
#else
    return lstmc_if_at_most(b, b, lstmc_max(a, b), b);
#endif
}

/* Rows go four vectors at a time, so that little waits for the vector before. */
#define LSTMC_BLOCK (4 * LSTMC_LANES)

LSTMC_INLINE lstmc_vec lstmc_pair_reach(const float *from)
{
    return lstmc_peak(lstmc_abs(lstmc_load(from)), lstmc_abs(lstmc_load(from + LSTMC_LANES)));
}

/* The largest magnitude, or NaN. */
LSTMC_INLINE float lstmc_row_reach(const float *row, ptrdiff_t count)
{
    lstmc_vec most = lstmc_splat(LSTMC_LEAST_REACH);
    for (ptrdiff_t block = 0; block < count / LSTMC_BLOCK; block++, row += LSTMC_BLOCK)
        most = lstmc_peak(most, lstmc_peak(lstmc_pair_reach(row), lstmc_pair_reach(row + LSTMC_BLOCK / 2)));
    LSTMC_SWEEP(count % LSTMC_BLOCK, most = lstmc_peak(most, lstmc_abs(lstmc_load_some(row + i, n))));
    return lstmc_max_lane(most);
}

#endif
