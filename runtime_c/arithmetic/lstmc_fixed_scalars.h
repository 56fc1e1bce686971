/* lstmc runtime: the fixed-point arithmetic that goes one element at a time.
 *
 * Shifting a negative number right must keep its sign, as it does with GCC and Clang.
 */
#ifndef LSTMC_FIXED_SCALARS_H
#define LSTMC_FIXED_SCALARS_H

#include "lstmc_base.h"

/* value / 2^shift, with halves rounded up. */
LSTMC_INLINE int64_t lstmc_shift_rounding(int64_t value, int shift) { return (value + ((int64_t)1 << shift >> 1)) >> shift; }

/* A table's entries lie 2^shift apart. */
LSTMC_INLINE int32_t lstmc_interpolate(const int16_t *table, int32_t place, int shift)
{
    const int16_t *const below = table + (place >> shift);
    return below[0] + (((below[1] - below[0]) * (place & ((1 << shift) - 1)) + (1 << shift >> 1)) >> shift);
}

/* Rounded down, of a value below 2^60. */
LSTMC_INLINE int32_t lstmc_integer_root(int64_t square)
{
    int32_t root = 0;
    for (int32_t bit = 1 << 29; bit; bit >>= 1)
        root |= (int64_t)(root | bit) * (root | bit) <= square ? bit : 0;
    return root;
}

/* Layer normalisation in place, of sums within 24 bits. The rest has 16 fraction bits. */
LSTMC_INLINE void lstmc_fixed_normalize(int32_t *sums, const int32_t *weights, const int32_t *bias, ptrdiff_t count, int64_t epsilon)
{
    int64_t total = 0, squares = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        total += sums[i];
    const int32_t mean = (int32_t)(total / count);
    for (ptrdiff_t i = 0; i < count; i++)
        squares += (int64_t)(sums[i] - mean) * (sums[i] - mean);
    const int64_t gain = ((int64_t)1 << 44) / lstmc_integer_root(squares / count * 256 + epsilon);
    for (ptrdiff_t i = 0; i < count; i++) {
        const int64_t unit = lstmc_shift_rounding((sums[i] - mean) * gain, 24);
        const int64_t result = lstmc_shift_rounding(unit * weights[i], 16) + bias[i];
        sums[i] = (int32_t)(result < -(1 << 30) ? -(1 << 30) : result > 1 << 30 ? 1 << 30 : result);
    }
}

#endif
