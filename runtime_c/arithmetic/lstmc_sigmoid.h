/* lstmc runtime: tanh and the logistic function, left as fractions so that callers can share a
 * division. No path depends on the data.
 *
 * Both come from e^x = 2^n 2^u with a whole n and |u| <= 1/2, and
 *     2^u = (r^2 + r + c) / (r^2 - r + c),  r = LSTMC_OCTAVE * u,
 * a minimax fit of degree 2/2 with a relative error of 4.3e-7. In that unit the fit needs no
 * multiplier, and its numerator stays within [1/4, 1/2), so that writing n into the exponent
 * field scales it. scripts/fit_activations.py derives the constants.
 *
 * With a true division, fused or not, the worst errors over all floats are 2.9e-7 for tanh (at
 * 0x1.a9c9fap-3) and 1.9e-7 for the logistic function (at 0x1.97e152p-1). ARMv7 NEON and
 * Helium have no division, and their quotient may be one more bit off, which adds 6e-8.
 */
#ifndef LSTMC_SIGMOID_H
#define LSTMC_SIGMOID_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER
#include "lstmc_math.h"

#define LSTMC_OCTAVE 0x1.d801bep-4f

/* What the functions below want their argument multiplied by. An LSTM's weights hold it already. */
#define LSTMC_SIGMOID_SCALE 0x1.547b1ep-3f
#define LSTMC_TANH_SCALE (2.0f * LSTMC_SIGMOID_SCALE)

typedef struct {
    lstmc_vec top, bottom;
} lstmc_fraction;

/* Beyond 2^26 both functions have rounded to their limits, and three bottoms still multiply. */
LSTMC_INLINE lstmc_fraction lstmc_exp_fraction(lstmc_vec scaled)
{
    /* Adding 1.5 * 2^23 rounds to n, and 125 makes the low bits the exponent field of 2^n / 4. */
    const float rounder = 0x1.8p23f + 125.0f;
    LSTMC_ADDEND(round_up, 0x1.8p23f + 125.0f);
    LSTMC_ADDEND(c, 0x1.547baap-2f);
    const lstmc_vec z = lstmc_clip(scaled, 26.0f * LSTMC_OCTAVE);
    const lstmc_vec field = lstmc_fma(round_up, z, lstmc_splat(1.0f / LSTMC_OCTAVE));
    const lstmc_vec n = lstmc_subtract(field, lstmc_splat(rounder));
    const lstmc_vec r = lstmc_fms(z, n, lstmc_splat(LSTMC_OCTAVE));
    const lstmc_vec even = lstmc_fma(c, r, r);
    const lstmc_fraction e = {lstmc_with_exponent(lstmc_add(even, r), field), lstmc_subtract(even, r)};
    return e;
}

LSTMC_INLINE lstmc_fraction lstmc_sigmoid_fraction(lstmc_vec scaled)
{
    const lstmc_fraction e = lstmc_exp_fraction(scaled);
    const lstmc_fraction sigmoid = {e.top, lstmc_add(e.top, e.bottom)};
    return sigmoid;
}

LSTMC_INLINE lstmc_fraction lstmc_tanh_fraction(lstmc_vec scaled)
{
    const lstmc_fraction e = lstmc_exp_fraction(scaled);
    const lstmc_fraction tangent = {lstmc_subtract(e.top, e.bottom), lstmc_add(e.top, e.bottom)};
    return tangent;
}

#endif
