/* lstmc runtime: products in half precision, two vectors' columns to a sum. Halves are held as
 * their bits. The plain C version holds its sums in floats, and rounds them as the cores do.
 */
#ifndef LSTMC_HALF_H
#define LSTMC_HALF_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER
#include "lstmc_math.h"
#include "lstmc_row_range.h"
#include "lstmc_sweep.h"
#include "lstmc_widen.h"

#if defined(LSTMC_PORTABLE_H)

typedef struct {
    lstmc_vec part[2];
} lstmc_half_vec;
typedef const uint16_t *lstmc_half_quad;

LSTMC_INLINE lstmc_half_vec lstmc_half_zero(void)
{
    const lstmc_half_vec zero = {{lstmc_splat(0.0f), lstmc_splat(0.0f)}};
    return zero;
}

/* To 11 bits, or to a multiple of 2^-24 where halves are subnormal. */
LSTMC_INLINE float lstmc_half_rounded(double exact)
{
    const double magnitude = exact < 0.0 ? -exact : exact;
    double rounder = 0x1.8p28;
    for (double next = 0x1p-13; next <= magnitude && next < 0x1p16; next *= 2.0)
        rounder *= 2.0;
    const volatile double shifted = exact + rounder;
    return (float)(shifted - rounder);
}

LSTMC_INLINE lstmc_half_vec lstmc_half_fma(lstmc_half_vec sum, const uint16_t *w, const uint16_t *x)
{
    for (int part = 0; part < 2; part++) {
        const lstmc_vec product = lstmc_scale(lstmc_load_f16(w + part * LSTMC_LANES), lstmc_scalar_from_f16(*x));
        for (int i = 0; i < LSTMC_LANES; i++)
            sum.part[part].lane[i] = lstmc_half_rounded((double)sum.part[part].lane[i] + (double)product.lane[i]);
    }
    return sum;
}

LSTMC_INLINE lstmc_half_quad lstmc_half_load_quad(const uint16_t *from) { return from; }
#define LSTMC_HALF_FMA_QUAD(sum, w, quad, index) lstmc_half_fma(sum, w, (quad) + (index))
LSTMC_INLINE lstmc_vec lstmc_half_widen(lstmc_half_vec sum, int part) { return sum.part[part]; }

/* For magnitudes up to 1. */
LSTMC_INLINE void lstmc_half_store(uint16_t *to, lstmc_vec v)
{
    for (int i = 0; i < LSTMC_LANES; i++) {
        const uint32_t bits = lstmc_float_to_bits(v.lane[i] * 0x1p-112f);
        to[i] = (uint16_t)((bits >> 16 & 0x8000u) | ((bits + 0x1000u) >> 13 & 0x7fffu));
    }
}

#elif defined(LSTMC_HELIUM_H)

typedef float16x8_t lstmc_half_vec;
typedef const uint16_t *lstmc_half_quad;

LSTMC_INLINE lstmc_half_vec lstmc_half_zero(void) { return vreinterpretq_f16_u16(vdupq_n_u16(0)); }

LSTMC_INLINE lstmc_half_vec lstmc_half_fma(lstmc_half_vec sum, const uint16_t *w, const uint16_t *x)
{
    /* The intrinsic takes the scalar as a half, which compilers route through the FPU. */
    __asm__("vfma.f16 %q0, %q1, %2" : "+w"(sum) : "w"(vld1q_u16(w)), "r"((uint32_t)*x));
    return sum;
}

LSTMC_INLINE lstmc_half_quad lstmc_half_load_quad(const uint16_t *from) { return from; }
#define LSTMC_HALF_FMA_QUAD(sum, w, quad, index) lstmc_half_fma(sum, w, (quad) + (index))

/* Helium widens even or odd lanes; only a load spreads neighbouring ones. */
LSTMC_INLINE lstmc_vec lstmc_half_widen(lstmc_half_vec sum, int part)
{
    uint16_t lanes[2 * LSTMC_LANES];
    vst1q_u16(lanes, vreinterpretq_u16_f16(sum));
    lstmc_fence();
    const lstmc_vec wide = lstmc_load_f16(lanes + part * LSTMC_LANES);
    lstmc_fence();
    return wide;
}

LSTMC_INLINE void lstmc_half_store(uint16_t *to, lstmc_vec v)
{
    /* In q0, as lstmc_widen.h explains. */
    register lstmc_vec narrow __asm__("q0") = v;
    __asm__("vcvtb.f16.f32 q0, q0" : "+w"(narrow));
    const lstmc_vec halves = narrow; /* before a call can overwrite q0 */
    vstrhq_u32(to, vreinterpretq_u32_f32(halves));
    lstmc_fence();
}

#elif defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)

typedef float16x8_t lstmc_half_vec;
typedef float16x4_t lstmc_half_quad;

LSTMC_INLINE lstmc_half_vec lstmc_half_zero(void) { return vreinterpretq_f16_u16(vdupq_n_u16(0)); }

LSTMC_INLINE lstmc_half_vec lstmc_half_fma(lstmc_half_vec sum, const uint16_t *w, const uint16_t *x)
{
    return vfmaq_f16(sum, vreinterpretq_f16_u16(vld1q_u16(w)), vreinterpretq_f16_u16(vld1q_dup_u16(x)));
}

LSTMC_INLINE lstmc_half_quad lstmc_half_load_quad(const uint16_t *from) { return vreinterpret_f16_u16(vld1_u16(from)); }
#define LSTMC_HALF_FMA_QUAD(sum, w, quad, index) vfmaq_lane_f16(sum, vreinterpretq_f16_u16(vld1q_u16(w)), quad, index)

LSTMC_INLINE lstmc_vec lstmc_half_widen(lstmc_half_vec sum, int part)
{
    return part ? vcvt_high_f32_f16(sum) : vcvt_f32_f16(vget_low_f16(sum));
}

LSTMC_INLINE void lstmc_half_store(uint16_t *to, lstmc_vec v) { vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(v))); }

#else
#error "This model needs half-precision arithmetic: compile it with -mcpu=cortex-a55 or -mcpu=cortex-a76, or define LSTMC_PORTABLE for plain C"
#endif

/* Rounds a row to halves, from = range[0] * to. Dividing by the largest magnitude first lets
 * inputs of any size through. `to` has room for whole vectors. */
LSTMC_INLINE void lstmc_half_round_row(uint16_t *to, float *range, const float *from, ptrdiff_t count)
{
    const float reach = lstmc_row_reach(from, count), gain = 1.0f / reach;
    LSTMC_SWEEP(count, lstmc_half_store(to + i, lstmc_scale(lstmc_load_some(from + i, n), gain)));
    range[0] = reach;
}

#endif
