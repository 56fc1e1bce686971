/* lstmc runtime: four consecutive vectors of weights, held in whatever way is cheapest.
 * lstmc_next_burst takes them from *stream and moves it on; `place` is a constant below four. */
#ifndef LSTMC_BURST_H
#define LSTMC_BURST_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

#ifdef LSTMC_BURST_REGISTER
/* One instruction loads all four. It needs consecutive registers, which C can only get by name. */
typedef struct {
    lstmc_vec vector[4];
} lstmc_burst;

LSTMC_INLINE lstmc_burst lstmc_next_burst(const float **stream)
{
    const float *at = *stream;
    LSTMC_BURST_REGISTER(a, 12);
    LSTMC_BURST_REGISTER(b, 13);
    LSTMC_BURST_REGISTER(c, 14);
    LSTMC_BURST_REGISTER(d, 15);
    __asm__(LSTMC_BURST_LOAD : "+r"(at), "=w"(a), "=w"(b), "=w"(c), "=w"(d) : "m"(*(const float(*)[4 * LSTMC_LANES])at));
    /* Any call may overwrite a named register, so all four are copied out before the first. */
    const __typeof__(a) first = a, second = b, third = c, fourth = d;
    *stream = at;
    const lstmc_burst burst = {{LSTMC_AS_VECTOR(first), LSTMC_AS_VECTOR(second), LSTMC_AS_VECTOR(third), LSTMC_AS_VECTOR(fourth)}};
    return burst;
}

LSTMC_INLINE lstmc_vec lstmc_from_burst(lstmc_burst burst, int place) { return burst.vector[place]; }
#else
/* Each is loaded where it is used. */
typedef const float *lstmc_burst;

LSTMC_INLINE lstmc_burst lstmc_next_burst(const float **stream)
{
    const lstmc_burst burst = *stream;
    *stream += 4 * LSTMC_LANES;
    return burst;
}

LSTMC_INLINE lstmc_vec lstmc_from_burst(lstmc_burst burst, int place) { return lstmc_load(burst + place * LSTMC_LANES); }
#endif

#endif
