/* lstmc runtime: the multiply-add of a tile in float32. lstmc_half.h and lstmc_dot.h offer the same
 * names with their own prefixes, but take the address of their weights and not a vector. */
#ifndef LSTMC_F32_H
#define LSTMC_F32_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

typedef lstmc_vec lstmc_f32_vec;
typedef lstmc_quad lstmc_f32_quad;

LSTMC_INLINE lstmc_f32_vec lstmc_f32_zero(void) { return lstmc_splat(0.0f); }
LSTMC_INLINE lstmc_f32_vec lstmc_f32_fma(lstmc_f32_vec sum, lstmc_vec w, const float *x) { return lstmc_fma_scalar(sum, w, *x); }
LSTMC_INLINE lstmc_f32_quad lstmc_f32_load_quad(const float *from) { return lstmc_load_quad(from); }
#define LSTMC_F32_FMA_QUAD LSTMC_FMA_QUAD

#endif
