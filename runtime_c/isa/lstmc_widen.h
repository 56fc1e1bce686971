/* lstmc runtime: loads that widen a vector of 16-bit floating-point weights, given as their bits. */
#ifndef LSTMC_WIDEN_H
#define LSTMC_WIDEN_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

LSTMC_INLINE float lstmc_scalar_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

LSTMC_INLINE float lstmc_scalar_from_bf16(uint32_t bits) { return lstmc_scalar_from_bits(bits << 16); }

/* For finite values only, which weights are. */
LSTMC_INLINE float lstmc_scalar_from_f16(uint32_t bits)
{
#ifdef LSTMC_VFP_H
    float wide;
    __asm__("vcvtb.f32.f16 %0, %1" : "=t"(wide) : "t"(lstmc_scalar_from_bits(bits)));
    return wide;
#else
    /* With the fields in their float32 places, only the exponent's bias is left to correct. */
    return lstmc_scalar_from_bits((bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13) * 0x1p112f;
#endif
}

#if defined(LSTMC_NEON_H)

LSTMC_INLINE lstmc_vec lstmc_load_bf16(const uint16_t *from) { return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from), 16)); }

LSTMC_INLINE lstmc_vec lstmc_load_f16(const uint16_t *from)
{
#ifdef __aarch64__
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    /* GCC hides this instruction's intrinsic behind a flag that changes the ABI's attributes. */
    lstmc_vec wide;
    __asm__("vcvt.f32.f16 %q0, %P1" : "=w"(wide) : "w"(vld1_u16(from)));
    return wide;
#endif
}

#elif defined(LSTMC_HELIUM_H)

LSTMC_INLINE lstmc_vec lstmc_load_bf16(const uint16_t *from) { return vreinterpretq_f32_u32(vshlq_n_u32(vldrhq_u32(from), 16)); }

/* Binutils 2.40 doubles the register numbers of a vector VCVTB, so only q0 is safe. */
LSTMC_INLINE lstmc_vec lstmc_load_f16(const uint16_t *from)
{
    register lstmc_vec wide __asm__("q0") = vreinterpretq_f32_u32(vldrhq_u32(from));
    __asm__("vcvtb.f32.f16 q0, q0" : "+w"(wide));
    return wide;
}

#else

LSTMC_INLINE lstmc_vec lstmc_load_bf16(const uint16_t *from) { LSTMC_EACH_LANE(lstmc_scalar_from_bf16(from[i])); }
LSTMC_INLINE lstmc_vec lstmc_load_f16(const uint16_t *from) { LSTMC_EACH_LANE(lstmc_scalar_from_f16(from[i])); }

#endif

#endif
