/* lstmc runtime: dot products of 8-bit integers in plain C, which defines them for every core.
 *
 * One step multiplies LSTMC_DOT_STEP operands into each of LSTMC_LANES sums. Its weights lie in
 * runs of LSTMC_DOT_RUN for one sum after another. Weights or operands may be -128, but not both.
 * A core's own header sets the two numbers, and falls back on this one under LSTMC_PORTABLE.
 */
#ifndef LSTMC_DOT_H
#define LSTMC_DOT_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

#ifndef LSTMC_DOT_STEP
#define LSTMC_DOT_STEP 4
#define LSTMC_DOT_RUN 4
#endif

typedef struct {
    int32_t lane[LSTMC_LANES];
} lstmc_int8_vec;

LSTMC_INLINE lstmc_int8_vec lstmc_int8_zero(void)
{
    const lstmc_int8_vec zero = {{0}};
    return zero;
}

/* Cores whose sums live in core registers bring only this function. */
#ifndef LSTMC_DOT_NATIVE
LSTMC_INLINE lstmc_int8_vec lstmc_int8_fma(lstmc_int8_vec sum, const int8_t *w, const int8_t *x)
{
    for (int run = 0; run < LSTMC_DOT_STEP; run += LSTMC_DOT_RUN)
        for (int i = 0; i < LSTMC_LANES; i++)
            for (int k = 0; k < LSTMC_DOT_RUN; k++)
                sum.lane[i] += *w++ * x[run + k];
    return sum;
}
#endif

/* The operands of four steps. */
typedef const int8_t *lstmc_int8_quad;
LSTMC_INLINE lstmc_int8_quad lstmc_int8_load_quad(const int8_t *from) { return from; }
#define LSTMC_INT8_FMA_QUAD(sum, w, quad, index) lstmc_int8_fma(sum, w, (quad) + (index) * LSTMC_DOT_STEP)

LSTMC_INLINE void lstmc_int8_store_sums(int32_t *to, lstmc_int8_vec sum)
{
    for (int i = 0; i < LSTMC_LANES; i++)
        to[i] = sum.lane[i];
}

#ifdef LSTMC_PORTABLE_H
LSTMC_INLINE lstmc_vec lstmc_int8_widen(lstmc_int8_vec sum) { LSTMC_EACH_LANE((float)sum.lane[i]); }

/* The low byte of each lane's bits. */
LSTMC_INLINE void lstmc_store_low_bytes(int8_t *to, lstmc_vec v)
{
    for (int i = 0; i < LSTMC_LANES; i++)
        to[i] = (int8_t)lstmc_float_to_bits(v.lane[i]);
}
#endif

#endif
