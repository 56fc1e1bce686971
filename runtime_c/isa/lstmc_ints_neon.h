/* lstmc runtime: lstmc_ints.h for NEON. */
#ifndef LSTMC_INTS_NEON_H
#define LSTMC_INTS_NEON_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

#ifdef LSTMC_PORTABLE
#include "lstmc_ints.h"
#else
#include "lstmc_int32x4.h"

/* A copy of constant size is one load or store, or two for a tail. */
LSTMC_INLINE lstmc_ints lstmc_ints_load_int32(const int32_t *from, int count)
{
    lstmc_ints v = vdupq_n_s32(0);
    memcpy(&v, from, (size_t)count * sizeof *from);
    return count == 4 ? vld1q_s32(from) : v;
}

LSTMC_INLINE lstmc_ints lstmc_ints_load_int16(const int16_t *from, int count)
{
    int16x4_t v = vdup_n_s16(0);
    memcpy(&v, from, (size_t)count * sizeof *from);
    return vmovl_s16(count == 4 ? vld1_s16(from) : v);
}

LSTMC_INLINE lstmc_ints lstmc_ints_load_int8(const int8_t *from, int count)
{
    int32_t bytes = 0;
    memcpy(&bytes, from, (size_t)count);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(bytes)))));
}

LSTMC_INLINE void lstmc_ints_store_int32(int32_t *to, lstmc_ints v, int count)
{
    if (count == 4)
        vst1q_s32(to, v);
    else
        memcpy(to, &v, (size_t)count * sizeof *to);
}

LSTMC_INLINE void lstmc_ints_store_int16(int16_t *to, lstmc_ints v, int count)
{
    const int16x4_t halves = vmovn_s32(v);
    memcpy(to, &halves, (size_t)count * sizeof *to);
}

LSTMC_INLINE void lstmc_ints_store_int8(int8_t *to, lstmc_ints v, int count)
{
    const int32_t bytes = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(vmovn_s32(v), vmovn_s32(v)))), 0);
    memcpy(to, &bytes, (size_t)count);
}

/* NEON has no gather. Two indices cross to the core's registers at once. */
LSTMC_INLINE int32x2_t lstmc_gather_pair(const int32_t *table, int32x2_t index)
{
    const uint64_t both = vget_lane_u64(vreinterpret_u64_s32(index), 0);
    return vld1_lane_s32(table + (both >> 32), vld1_dup_s32(table + (uint32_t)both), 1);
}

LSTMC_INLINE lstmc_ints lstmc_ints_gather(const int32_t *table, lstmc_ints index)
{
    return vcombine_s32(lstmc_gather_pair(table, vget_low_s32(index)), lstmc_gather_pair(table, vget_high_s32(index)));
}

LSTMC_INLINE lstmc_ints lstmc_ints_round(lstmc_ints v, int bits) { return bits ? vrshlq_s32(v, vdupq_n_s32(-bits)) : v; }
#endif

#endif
