/* lstmc runtime: the arithmetic of recurrent cells in integers. A gate has 15 fraction bits, and is
 * from 0 to 1. */
#ifndef LSTMC_FIXED_CELL_H
#define LSTMC_FIXED_CELL_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER
#include LSTMC_INTS_HEADER
#include "lstmc_fixed_vectors.h"
#include "lstmc_sweep.h"

/* gate * state, for a state of 16 bits or the difference of two */
LSTMC_INLINE lstmc_ints lstmc_fixed_gated_state(lstmc_ints gate, lstmc_ints state)
{
    return lstmc_ints_round(lstmc_ints_multiply(gate, state), 15);
}

/* gate * sum, for a sum of 31 bits. The gate alone cannot move up by 16, since it may be 1. */
LSTMC_INLINE lstmc_ints lstmc_fixed_gated_sum(lstmc_ints gate, lstmc_ints sum)
{
    return lstmc_ints_multiply_high(lstmc_ints_shift(sum, 1), lstmc_ints_shift(gate, 15));
}

/* gate * old + (1 - gate) * fresh */
LSTMC_INLINE lstmc_ints lstmc_fixed_blend(lstmc_ints old, lstmc_ints gate, lstmc_ints fresh)
{
    return lstmc_ints_add(fresh, lstmc_fixed_gated_state(gate, lstmc_ints_subtract(old, fresh)));
}

/* A 16-bit state in 8 bits: lstmc_ints_gain, then lstmc_ints_narrow. */
LSTMC_INLINE void lstmc_rescale_row(int8_t *to, const int16_t *from, ptrdiff_t count, int32_t factor, int gain_shift,
                                    int shift, int32_t zero_point, int32_t low, int32_t high)
{
    LSTMC_SWEEP(count, {
        const lstmc_ints scaled = lstmc_ints_gain(lstmc_ints_load_int16(from + i, n), factor, gain_shift);
        lstmc_ints_store_int8(to + i, lstmc_ints_narrow(scaled, shift, zero_point, low, high), n);
    });
}

#endif
