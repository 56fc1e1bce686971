/* lstmc runtime: walks a row of any length in vectors. Counts are constants at each call. */
#ifndef LSTMC_SWEEP_H
#define LSTMC_SWEEP_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

/* Runs `step` with i at each whole vector of a row, then once more for the rest if there is one.
 * Within it, n is the number of lanes that lie inside the row. */
#define LSTMC_SWEEP(count, step)                                       \
    do {                                                               \
        ptrdiff_t i = 0;                                               \
        for (; i + LSTMC_LANES <= (count); i += LSTMC_LANES) {         \
            const int n = LSTMC_LANES;                                 \
            step;                                                      \
        }                                                              \
        if ((count) % LSTMC_LANES != 0) {                              \
            const int n = (int)((count) % LSTMC_LANES);                \
            step;                                                      \
        }                                                              \
    } while (0)

LSTMC_INLINE lstmc_vec lstmc_load_some(const float *from, int n)
{
    return n == LSTMC_LANES ? lstmc_load(from) : lstmc_load_first(from, n);
}

LSTMC_INLINE void lstmc_store_some(float *to, lstmc_vec v, int n)
{
    if (n == LSTMC_LANES)
        lstmc_store(to, v);
    else
        lstmc_store_first(to, v, n);
}

LSTMC_INLINE lstmc_vec lstmc_keep_some(lstmc_vec v, int n, float fill)
{
    return n == LSTMC_LANES ? v : lstmc_keep_first(v, n, fill);
}

#endif
