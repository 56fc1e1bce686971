/* lstmc runtime: the stages around the dot product of bytes, in a layer that is integer throughout. */
#ifndef LSTMC_FIXED_PRODUCT_H
#define LSTMC_FIXED_PRODUCT_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER
#include LSTMC_DOT_HEADER
#include LSTMC_INTS_HEADER
#include "lstmc_fixed_vectors.h"
#include "lstmc_sweep.h"

/* A 16-bit row as two planes of bytes: from = 256 * high + low + 128. */
LSTMC_INLINE void lstmc_split_row(int8_t *high, int8_t *low, const int16_t *from, ptrdiff_t count)
{
    LSTMC_SWEEP(count, lstmc_split_bytes(high + i, low + i, from + i, n));
}

/* Both types are LSTMC_LANES integers of 32 bits, though not always in the same registers. */
LSTMC_INLINE lstmc_ints lstmc_int8_sums(lstmc_int8_vec sum)
{
    lstmc_ints sums;
    memcpy(&sums, &sum, sizeof sums);
    return sums;
}

/* The dot products with an 8-bit row, and with a 16-bit one, times 2^shift. */
LSTMC_INLINE lstmc_ints lstmc_shift_plane(lstmc_int8_vec sum, int shift) { return lstmc_ints_shift(lstmc_int8_sums(sum), shift); }

LSTMC_INLINE lstmc_ints lstmc_join_planes(lstmc_int8_vec high, lstmc_int8_vec low, const int32_t *totals, int shift)
{
    return lstmc_join_bytes(lstmc_int8_sums(high), lstmc_int8_sums(low), lstmc_ints_load_int32(totals, LSTMC_LANES), shift);
}

/* v * factors / 2^31 + bias */
LSTMC_INLINE lstmc_ints lstmc_rescale(lstmc_ints v, const int32_t *factors, const int32_t *bias)
{
    const lstmc_ints scaled = lstmc_ints_multiply_high(v, lstmc_ints_load_int32(factors, LSTMC_LANES));
    return lstmc_ints_add(scaled, lstmc_ints_load_int32(bias, LSTMC_LANES));
}

#endif
