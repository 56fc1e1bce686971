/* lstmc runtime: the comparisons of NAME_self_test. They are scalar, and so share nothing with
 * the code that they judge. */
#ifndef LSTMC_SELF_TEST_H
#define LSTMC_SELF_TEST_H

#include "lstmc_base.h"

/* The factor is odd, so a change to any one byte changes the sum. Reading through volatile makes
 * it a sum of what the memory holds, and not of what the compiler knows. */
LSTMC_INLINE uint32_t lstmc_checksum(uint32_t sum, const volatile void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        sum = (sum + ((const volatile uint8_t *)bytes)[i]) * 0x9e3779b1u;
    return sum;
}

/* By the bits, since -ffast-math folds every other test for NaN or infinity. */
LSTMC_INLINE uint32_t lstmc_magnitude_bits(const float *value)
{
    uint32_t bits;
    memcpy(&bits, value, sizeof bits);
    return bits & 0x7fffffffu;
}

/* The rule of `lstmc verify`: NaN matches NaN, and an infinity its like. */
LSTMC_INLINE int lstmc_all_close(const float *got, const float *wanted, size_t count, float atol, float rtol)
{
    const uint32_t infinity = 0x7f800000u;
    int close = 1;
    for (size_t i = 0; i < count; i++) {
        const uint32_t got_bits = lstmc_magnitude_bits(got + i), wanted_bits = lstmc_magnitude_bits(wanted + i);
        const float allowed = atol + rtol * (wanted[i] < 0.0f ? -wanted[i] : wanted[i]);
        if (got_bits > infinity || wanted_bits > infinity)
            close &= got_bits > infinity && wanted_bits > infinity;
        else if (got_bits == infinity || wanted_bits == infinity)
            close &= got_bits == wanted_bits && (got[i] < 0.0f) == (wanted[i] < 0.0f);
        else
            close &= got[i] - wanted[i] <= allowed && wanted[i] - got[i] <= allowed;
    }
    return close;
}

LSTMC_INLINE int lstmc_all_equal(const void *got, const void *wanted, size_t size)
{
    int equal = 1;
    for (size_t i = 0; i < size; i++)
        equal &= ((const uint8_t *)got)[i] == ((const uint8_t *)wanted)[i];
    return equal;
}

#endif
