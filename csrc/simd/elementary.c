/* exp and log of arrays, to about one unit in the last place. */
#include "simd/vector.h"

static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;

/* Adding this rounds to an integer and leaves it in the lowest bits. */
static const double ROUNDER = 0x1.8p52;

/* exp(x) = 2^k·exp(t) with |t| ≤ ln(2)/2, where thirteen Taylor terms suffice. */
INLINE vec vec_exp(vec x) {
    /* clang-format off */
    static const double INVERSE_FACTORIAL[] = {
        1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
        1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    /* clang-format on */
    x = vec_min(vec_max(x, vec_all(-SP_EXP_LIMIT)), vec_all(SP_EXP_LIMIT));
    vec biased = vec_fma(x, vec_all(1.4426950408889634), vec_all(ROUNDER + 1023));
    vec k = vec_sub(biased, vec_all(ROUNDER + 1023));
    vec t = vec_fma(k, vec_all(-LN2_LOW), vec_fma(k, vec_all(-LN2_HIGH), x));
    vec square = vec_mul(t, t);
    vec even = vec_all(INVERSE_FACTORIAL[12]);
    vec odd = vec_all(INVERSE_FACTORIAL[13]);
    for (int i = 10; i >= 2; i -= 2) {
        even = vec_fma(even, square, vec_all(INVERSE_FACTORIAL[i]));
        odd = vec_fma(odd, square, vec_all(INVERSE_FACTORIAL[i + 1]));
    }
    vec series = vec_add(vec_fma(vec_fma(odd, t, even), square, t), vec_all(1));
    return vec_mul(series, bits_left(biased, 52));
}

/* log(2^k·m) = k·ln 2 + 2·atanh(s), with s = (m − 1)/(m + 1) and m within √2 of 1. */
INLINE vec vec_log(vec x) {
    vec exponent = bits_right(vec_mul(x, vec_all(1.4142135623730951)), 52);
    vec k = vec_sub(bits_or(exponent, vec_all(0x1p52)), vec_all(0x1p52 + 1023));
    vec m = vec_mul(x, bits_left(vec_sub(vec_all(ROUNDER + 1023), k), 52));
    vec s = vec_div(vec_sub(m, vec_all(1)), vec_add(m, vec_all(1)));
    vec square = vec_mul(s, s);
    vec series = vec_all(2. / 21);
    for (int i = 19; i >= 1; i -= 2) series = vec_fma(series, square, vec_all(2. / i));
    return vec_fma(k, vec_all(LN2_HIGH), vec_fma(k, vec_all(LN2_LOW), vec_mul(s, series)));
}

void KERNEL(exp)(sp_index n, const double *x, double *out) {
    FOR_LANES(i, lanes, n, vec_put(out + i, vec_exp(vec_get(x + i, lanes)), lanes););
}

void KERNEL(log)(sp_index n, const double *x, double *out) {
    FOR_LANES(i, lanes, n, vec_put(out + i, vec_log(vec_get(x + i, lanes)), lanes););
}

double KERNEL(logistic)(sp_index n, const double *eta, const double *y, const double *w,
                        double *residual, double *curvature) {
    const vec zero = vec_all(0);
    const vec one = vec_all(1);
    /* Rows of equal weight share one logarithm. Each factor is at least 1/2. */
    enum { MOST_FACTORS = 256 };
    vec total = zero;
    vec product = one;
    vec product_weight = zero;
    FOR_LANES(i, lanes, n, {
        vec x = vec_get(eta + i, lanes);
        vec weight = vec_get(w + i, lanes);
        vec odds = vec_exp(vec_sub(zero, vec_abs(x)));
        vec likely = vec_div(one, vec_add(one, odds));
        vec unlikely = vec_mul(odds, likely);
        /* Measured against the likelier class, so that a tiny residual keeps its digits. */
        vec sign = bits_or(bits_and(x, vec_all(-0.0)), one);
        vec miss = vec_sub(vec_get(y + i, lanes), vec_max(sign, zero));
        vec_put(residual + i, vec_mul(weight, vec_fma(sign, unlikely, miss)), lanes);
        vec_put(curvature + i, vec_mul(weight, vec_mul(likely, unlikely)), lanes);
        total = vec_fma(weight, vec_mul(miss, x), total);
        bool differs = vec_greater(vec_abs(vec_sub(weight, product_weight)), zero);
        if (differs || i % (MOST_FACTORS * LANES) == 0) {
            total = vec_fma(product_weight, vec_log(product), total);
            product = one;
            product_weight = weight;
        }
        product = vec_mul(product, likely);
    });
    return -vec_sum(vec_fma(product_weight, vec_log(product), total));
}
