/* lstmc runtime: the arithmetic of recurrent cells with logistic gates and tanh.
 *
 * The gates stay fractions and meet over a common denominator, so that five activations cost two
 * divisions. The cell state must stay below 2^54, or its numerator overflows.
 */
#ifndef LSTMC_CELL_H
#define LSTMC_CELL_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER
#include LSTMC_SIGMOID_HEADER
#include "lstmc_math.h"

/* f c + i g */
LSTMC_INLINE lstmc_vec lstmc_next_cell(lstmc_vec c, lstmc_fraction i, lstmc_fraction f, lstmc_fraction g)
{
    const lstmc_vec ig_top = lstmc_multiply(i.top, g.top);
    const lstmc_vec ig_bottom = lstmc_multiply(i.bottom, g.bottom);
    const lstmc_vec kept = lstmc_multiply(lstmc_multiply(f.top, c), ig_bottom);
    return lstmc_ratio(lstmc_fma(kept, ig_top, f.bottom), lstmc_multiply(f.bottom, ig_bottom));
}

/* f c + (1 - f) g: the cell state of an LSTM with coupled gates, and a GRU's state. */
LSTMC_INLINE lstmc_vec lstmc_next_coupled_cell(lstmc_vec c, lstmc_fraction f, lstmc_fraction g)
{
    const lstmc_vec kept = lstmc_multiply(lstmc_multiply(f.top, c), g.bottom);
    const lstmc_vec top = lstmc_fma(kept, lstmc_subtract(f.bottom, f.top), g.top);
    return lstmc_ratio(top, lstmc_multiply(f.bottom, g.bottom));
}

/* The same, of gates that are no fractions. */
LSTMC_INLINE lstmc_vec lstmc_blend(lstmc_vec c, lstmc_vec f, lstmc_vec g)
{
    return lstmc_fma(lstmc_multiply(f, c), lstmc_subtract(lstmc_splat(1.0f), f), g);
}

/* o tanh(c) */
LSTMC_INLINE lstmc_vec lstmc_cell_output(lstmc_vec c, lstmc_fraction o)
{
    const lstmc_fraction t = lstmc_tanh_fraction(lstmc_scale(c, LSTMC_TANH_SCALE));
    return lstmc_ratio(lstmc_multiply(o.top, t.top), lstmc_multiply(o.bottom, t.bottom));
}

#endif
