/* lstmc runtime: lstmc_dot.h for the DSP extension, which multiplies two 16-bit pairs at once. */
#ifndef LSTMC_DOT_DSP_H
#define LSTMC_DOT_DSP_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER

#ifndef LSTMC_PORTABLE
#define LSTMC_DOT_NATIVE
#endif
#include "lstmc_dot.h"

#ifdef LSTMC_DOT_NATIVE
/* Bytes 0 and 2, or 1 and 3, each widened to 16 bits. */
LSTMC_INLINE int32_t lstmc_byte_pair(const int8_t *from, int odd)
{
    int32_t bytes, pair;
    memcpy(&bytes, from, sizeof bytes);
    if (odd)
        __asm__("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(bytes));
    else
        __asm__("sxtb16 %0, %1" : "=r"(pair) : "r"(bytes));
    return pair;
}

LSTMC_INLINE lstmc_int8_vec lstmc_int8_fma(lstmc_int8_vec sum, const int8_t *w, const int8_t *x)
{
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum.lane[0]) : "r"(lstmc_byte_pair(w, 0)), "r"(lstmc_byte_pair(x, 0)));
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum.lane[0]) : "r"(lstmc_byte_pair(w, 1)), "r"(lstmc_byte_pair(x, 1)));
    return sum;
}
#endif

#endif
