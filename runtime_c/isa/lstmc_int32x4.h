/* lstmc runtime: the part of lstmc_ints.h that NEON and Helium spell alike. */
#ifndef LSTMC_INT32X4_H
#define LSTMC_INT32X4_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

typedef int32x4_t lstmc_ints;

LSTMC_INLINE lstmc_ints lstmc_ints_splat(int32_t value) { return vdupq_n_s32(value); }
LSTMC_INLINE lstmc_ints lstmc_ints_add(lstmc_ints a, lstmc_ints b) { return vaddq_s32(a, b); }
LSTMC_INLINE lstmc_ints lstmc_ints_subtract(lstmc_ints a, lstmc_ints b) { return vsubq_s32(a, b); }
LSTMC_INLINE lstmc_ints lstmc_ints_multiply(lstmc_ints a, lstmc_ints b) { return vmulq_s32(a, b); }
LSTMC_INLINE lstmc_ints lstmc_ints_xor(lstmc_ints a, lstmc_ints b) { return veorq_s32(a, b); }
LSTMC_INLINE lstmc_ints lstmc_ints_min(lstmc_ints a, lstmc_ints b) { return vminq_s32(a, b); }
LSTMC_INLINE lstmc_ints lstmc_ints_max(lstmc_ints a, lstmc_ints b) { return vmaxq_s32(a, b); }
LSTMC_INLINE lstmc_ints lstmc_ints_abs(lstmc_ints v) { return vabsq_s32(v); }
LSTMC_INLINE lstmc_ints lstmc_ints_mask(lstmc_ints v, int32_t bits) { return vandq_s32(v, vdupq_n_s32(bits)); }
LSTMC_INLINE lstmc_ints lstmc_ints_from_floats(lstmc_vec v) { return vcvtq_s32_f32(v); }
LSTMC_INLINE lstmc_vec lstmc_ints_to_floats(lstmc_ints v) { return vcvtq_f32_s32(v); }
LSTMC_INLINE lstmc_ints lstmc_ints_multiply_high(lstmc_ints a, lstmc_ints b) { return vqrdmulhq_s32(a, b); }

/* The operators, since the intrinsics' shifts must be literals. */
LSTMC_INLINE lstmc_ints lstmc_ints_shift(lstmc_ints v, int bits) { return bits < 0 ? v >> -bits : v << bits; }

#endif
