/* lstmc runtime: the activation functions. Each passes a NaN on. */
#ifndef LSTMC_ACTIVATIONS_H
#define LSTMC_ACTIVATIONS_H

#include "lstmc_base.h"
#include LSTMC_VECTOR_HEADER
#include LSTMC_SIGMOID_HEADER
#include "lstmc_math.h"

LSTMC_INLINE lstmc_vec lstmc_value(lstmc_fraction f) { return lstmc_ratio(f.top, f.bottom); }

LSTMC_INLINE lstmc_vec lstmc_sigmoid(lstmc_vec x)
{
    return lstmc_value(lstmc_sigmoid_fraction(lstmc_scale(x, LSTMC_SIGMOID_SCALE)));
}

LSTMC_INLINE lstmc_vec lstmc_tanh(lstmc_vec x)
{
    return lstmc_value(lstmc_tanh_fraction(lstmc_scale(x, LSTMC_TANH_SCALE)));
}

LSTMC_INLINE lstmc_vec lstmc_relu(lstmc_vec x) { return lstmc_max(x, lstmc_splat(0.0f)); }
LSTMC_INLINE lstmc_vec lstmc_relu1(lstmc_vec x) { return lstmc_clip(x, 1.0f); }
LSTMC_INLINE lstmc_vec lstmc_relu6(lstmc_vec x) { return lstmc_clamp(x, 0.0f, 6.0f); }

LSTMC_INLINE lstmc_vec lstmc_affine(lstmc_vec x, float alpha, float beta)
{
    return lstmc_fma_scalar(lstmc_splat(beta), x, alpha);
}

LSTMC_INLINE lstmc_vec lstmc_hard_sigmoid(lstmc_vec x, float alpha, float beta)
{
    return lstmc_clamp(lstmc_affine(x, alpha, beta), 0.0f, 1.0f);
}

LSTMC_INLINE lstmc_vec lstmc_leaky_relu(lstmc_vec x, float alpha)
{
    return lstmc_if_at_most(x, lstmc_splat(0.0f), lstmc_scale(x, alpha), x);
}

LSTMC_INLINE lstmc_vec lstmc_thresholded_relu(lstmc_vec x, float alpha)
{
    return lstmc_if_at_most(x, lstmc_splat(alpha), lstmc_splat(0.0f), x);
}

LSTMC_INLINE lstmc_vec lstmc_scaled_tanh(lstmc_vec x, float alpha, float beta)
{
    return lstmc_scale(lstmc_tanh(lstmc_scale(x, beta)), alpha);
}

LSTMC_INLINE lstmc_vec lstmc_elu(lstmc_vec x, float alpha)
{
    return lstmc_if_at_most(x, lstmc_splat(0.0f), lstmc_affine(lstmc_exp(x), alpha, -alpha), x);
}

LSTMC_INLINE lstmc_vec lstmc_softsign(lstmc_vec x)
{
    /* The result has rounded to 1 long before, and infinity over infinity is NaN. */
    x = lstmc_clip(x, 0x1p30f);
    return lstmc_ratio(x, lstmc_add(lstmc_abs(x), lstmc_splat(1.0f)));
}

LSTMC_INLINE lstmc_vec lstmc_softplus(lstmc_vec x)
{
    return lstmc_add(lstmc_relu(x), lstmc_log1p_unit(lstmc_exp(lstmc_negate(lstmc_abs(x)))));
}

LSTMC_INLINE lstmc_vec lstmc_selu(lstmc_vec x, float alpha, float beta) { return lstmc_scale(lstmc_elu(x, alpha), beta); }
LSTMC_INLINE lstmc_vec lstmc_exponential(lstmc_vec x) { return lstmc_exp(x); }
LSTMC_INLINE lstmc_vec lstmc_log_sigmoid(lstmc_vec x) { return lstmc_negate(lstmc_softplus(lstmc_negate(x))); }
LSTMC_INLINE lstmc_vec lstmc_tanh_shrink(lstmc_vec x) { return lstmc_subtract(x, lstmc_tanh(x)); }

LSTMC_INLINE lstmc_vec lstmc_celu(lstmc_vec x, float alpha)
{
    const lstmc_vec below = lstmc_affine(lstmc_exp(lstmc_scale(x, 1.0f / alpha)), alpha, -alpha);
    return lstmc_if_at_most(x, lstmc_splat(0.0f), below, x);
}

/* x times a gate that is as good as closed from `closed` down, where x would only scale its error. */
LSTMC_INLINE lstmc_vec lstmc_gated(lstmc_vec x, float closed, lstmc_vec gate)
{
    return lstmc_if_at_most(x, lstmc_splat(closed), lstmc_splat(0.0f), lstmc_multiply(x, gate));
}

LSTMC_INLINE lstmc_vec lstmc_silu(lstmc_vec x) { return lstmc_gated(x, -18.0f, lstmc_sigmoid(x)); }

LSTMC_INLINE lstmc_vec lstmc_hard_swish(lstmc_vec x)
{
    return lstmc_gated(x, -3.0f, lstmc_hard_sigmoid(x, 1.0f / 6.0f, 0.5f));
}

LSTMC_INLINE lstmc_vec lstmc_gelu(lstmc_vec x)
{
    return lstmc_gated(x, -5.5f, lstmc_affine(lstmc_erf(lstmc_scale(x, 0x1.6a09e6p-1f)), 0.5f, 0.5f));
}

/* (1 + tanh z) / 2 is the sigmoid of 2 z, here sqrt(8 / pi) (x + 0.044715 x^3). */
LSTMC_INLINE lstmc_vec lstmc_gelu_tanh(lstmc_vec x)
{
    const lstmc_vec slope = lstmc_affine(lstmc_square(x), 0x1.2444f2p-4f, 0x1.988454p+0f);
    return lstmc_gated(x, -5.5f, lstmc_sigmoid(lstmc_multiply(x, slope)));
}

/* tanh(log(1 + e)) = n / (n + 2) with n = e (e + 2). */
LSTMC_INLINE lstmc_vec lstmc_mish(lstmc_vec x)
{
    const lstmc_vec e = lstmc_exp(lstmc_min(x, lstmc_splat(20.0f))), two = lstmc_splat(2.0f);
    const lstmc_vec n = lstmc_multiply(e, lstmc_add(e, two));
    return lstmc_gated(x, -80.0f, lstmc_ratio(n, lstmc_add(n, two)));
}

LSTMC_INLINE lstmc_vec lstmc_shrink(lstmc_vec x, float alpha, float beta)
{
    const lstmc_vec nearer = lstmc_subtract(x, lstmc_with_sign_of(x, lstmc_splat(beta)));
    return lstmc_if_at_most(lstmc_abs(x), lstmc_splat(alpha), lstmc_splat(0.0f), nearer);
}

LSTMC_INLINE lstmc_vec lstmc_sparse_plus(lstmc_vec x)
{
    return lstmc_if_at_most(x, lstmc_splat(1.0f), lstmc_square(lstmc_relu(lstmc_affine(x, 0.5f, 0.5f))), x);
}

/* (x + sqrt(x^2 + alpha)) / 2, in a form in which nothing cancels or overflows. */
LSTMC_INLINE lstmc_vec lstmc_squareplus(lstmc_vec x, float alpha)
{
    const lstmc_vec magnitude = lstmc_clamp(lstmc_abs(x), 0x1p-60f, 0x1p60f);
    const lstmc_vec root = lstmc_sqrt(lstmc_horner(alpha, magnitude, magnitude));
    return lstmc_add(lstmc_relu(x), lstmc_ratio(lstmc_splat(0.5f * alpha), lstmc_add(root, magnitude)));
}

#endif
