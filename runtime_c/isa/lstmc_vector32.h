/* lstmc runtime: what both vector units of 32-bit Arm lack, and take lane by lane from the FPU.
 * The FPU's registers are the vectors' lanes, so nothing has to move. */
#ifndef LSTMC_VECTOR32_H
#define LSTMC_VECTOR32_H

#include "lstmc_base.h"
#include "lstmc_float32x4.h"
#include "lstmc_vfp.h"

LSTMC_INLINE lstmc_vec lstmc_from_lanes(float first, float second, float third, float fourth)
{
    const lstmc_vec v = {first, second, third, fourth};
    return v;
}

#define LSTMC_BY_LANE(function, v) \
    lstmc_from_lanes(function((v)[0]), function((v)[1]), function((v)[2]), function((v)[3]))

LSTMC_INLINE lstmc_vec lstmc_divide(lstmc_vec a, lstmc_vec b)
{
    return lstmc_from_lanes(a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3]);
}

LSTMC_INLINE lstmc_vec lstmc_rsqrt(lstmc_vec v) { return LSTMC_BY_LANE(lstmc_scalar_rsqrt, v); }
LSTMC_INLINE float lstmc_sum_lanes(lstmc_vec v) { return (v[0] + v[1]) + (v[2] + v[3]); }

/* a / b from an estimate of 1 / b. Correcting the quotient by its exact remainder squares the
 * estimate's error, and one below 1.7e-4 makes b / b exactly 1: the activations still saturate. */
LSTMC_INLINE lstmc_vec lstmc_corrected_ratio(lstmc_vec a, lstmc_vec b, lstmc_vec reciprocal)
{
    const lstmc_vec quotient = lstmc_multiply(a, reciprocal);
    return lstmc_fma(quotient, lstmc_fms(a, quotient, b), reciprocal);
}

#define LSTMC_ADDEND(name, value) const lstmc_vec name = lstmc_splat(value)

#endif
