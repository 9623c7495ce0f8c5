/* Coordinate descent finds the signs, and conjugate gradients speed it up where it is slow. */
#include "simd/vector.h"

/* Conjugate gradients take over after a pass whose step is above this share of the last. Without
 * them, the graphical lasso took 3.6 times as long on equicorrelated columns. */
static const double SLOW_CONTRACTION = 0.5;

/* Passes and products in all, which lets each coefficient cross zero a few times. */
static sp_index most_passes(sp_index n) { return 40 + 4 * n; }

INLINE void multiply_strip(sp_index n, const double *columns, const int width, const double *x,
                           double *out) {
    vec even[4], odd[4];
    for (int u = 0; u < width; u++) even[u] = odd[u] = vec_all(0);
    for (sp_index r = 0; r < n; r += 2, columns += 2 * n) {
        for (int u = 0; u < width; u++) {
            even[u] = vec_fma(vec_all(x[r]), vec_load(columns + u * LANES), even[u]);
            odd[u] = vec_fma(vec_all(x[r + 1]), vec_load(columns + n + u * LANES), odd[u]);
        }
    }
    for (int u = 0; u < width; u++) vec_store(out + u * LANES, vec_add(even[u], odd[u]));
}

/* out = G·x */
static void multiply(const sp_small_lasso *lasso, const double *x, double *out) {
    sp_index n = lasso->n;
    sp_index c = 0;
    for (; c + 4 * LANES <= n; c += 4 * LANES) multiply_strip(n, lasso->gram + c, 4, x, out + c);
    if (n - c == 3 * LANES) multiply_strip(n, lasso->gram + c, 3, x, out + c);
    if (n - c == 2 * LANES) multiply_strip(n, lasso->gram + c, 2, x, out + c);
    if (n - c == LANES) multiply_strip(n, lasso->gram + c, 1, x, out + c);
}

/* One step in each coordinate. Returns the largest. `gradient` is t − Gβ. */
static double descend(const sp_small_lasso *lasso, double *gradient) {
    sp_index n = lasso->n;
    double largest = 0;
    for (sp_index first = 0; first < n; first += 4) {
        /* Four steps in registers, and then one update of the gradient. */
        const double *rows[4];
        double steps[4];
        vec factors[4];
        for (int r = 0; r < 4; r++) {
            sp_index c = first + r;
            rows[r] = lasso->gram + c * n;
            double unpenalized = lasso->coef[c] + gradient[c];
            for (int q = 0; q < r; q++) unpenalized -= steps[q] * rows[q][c];
            double capped = SP_MIN(unpenalized, lasso->bound[c]);
            double value = unpenalized - SP_MAX(capped, -lasso->bound[c]);
            steps[r] = value - lasso->coef[c];
            lasso->coef[c] = value;
            factors[r] = vec_all(-steps[r]);
            largest = SP_MAX(largest, fabs(steps[r]));
        }
        for (sp_index i = 0; i < n; i += LANES) {
            vec sum = vec_load(gradient + i);
            for (int r = 0; r < 4; r++) sum = vec_fma(factors[r], vec_load(rows[r] + i), sum);
            vec_store(gradient + i, sum);
        }
    }
    return largest;
}

/* Shortens the step to where a first coefficient reaches zero. Returns which, or −1. */
static sp_index first_to_cross(const sp_small_lasso *lasso, const double *direction,
                               double *length) {
    const double *coef = lasso->coef;
    sp_index first = -1;
    for (sp_index i = 0; i < lasso->n; i += LANES) {
        vec now = vec_load(coef + i);
        vec next = vec_fma(vec_all(*length), vec_load(direction + i), now);
        if (!vec_greater(vec_all(0), vec_mul(now, next))) continue;
        for (sp_index c = i; c < i + LANES; c++) {
            if (!(coef[c] * (coef[c] + *length * direction[c]) < 0)) continue;
            *length = -coef[c] / direction[c];
            first = c;
        }
    }
    return first;
}

/* Conjugate gradients on the nonzero coefficients, until their slopes are at most `enough`. One
 * that reaches zero stays there, and they restart. Returns the number of products. */
static sp_index conjugate(sp_context *ctx, const sp_small_lasso *lasso, double *gradient,
                          double enough, sp_index most) {
    sp_index n = lasso->n;
    double *coef = lasso->coef;
    double *product = gradient + n;
    double *direction = product + n;
    double *is_free = direction + n;
    double *penalty = is_free + n; /* its derivative */
    for (sp_index c = 0; c < n; c++) {
        is_free[c] = coef[c] != 0;
        penalty[c] = coef[c] != 0 ? copysign(lasso->bound[c], coef[c]) : 0;
        direction[c] = 0;
    }
    double previous = INFINITY;
    for (sp_index count = 0; count < most; count++) {
        vec largest = vec_all(0);
        vec squares = vec_all(0);
        for (sp_index i = 0; i < n; i += LANES) {
            vec slope = vec_sub(vec_load(gradient + i), vec_load(penalty + i));
            slope = vec_mul(slope, vec_load(is_free + i));
            vec_store(product + i, slope);
            largest = vec_max(largest, vec_abs(slope));
            squares = vec_fma(slope, slope, squares);
        }
        if (vec_largest(largest) <= enough || sp_poll(ctx, (double)(n * n))) return count;
        double square = vec_sum(squares);
        vec memory = vec_all(square / previous);
        for (sp_index i = 0; i < n; i += LANES) {
            vec_store(direction + i,
                      vec_fma(memory, vec_load(direction + i), vec_load(product + i)));
        }
        multiply(lasso, direction, product);
        double curvature = KERNEL(dot)(n, direction, product);
        if (!(curvature > 0)) break;
        double length = square / curvature;
        sp_index crossing = first_to_cross(lasso, direction, &length);
        for (sp_index i = 0; i < n; i += LANES) {
            vec_store(coef + i,
                      vec_fma(vec_all(length), vec_load(direction + i), vec_load(coef + i)));
            vec_store(gradient + i,
                      vec_fma(vec_all(-length), vec_load(product + i), vec_load(gradient + i)));
        }
        previous = square;
        if (crossing >= 0) {
            coef[crossing] = 0;
            is_free[crossing] = 0;
            previous = INFINITY;
        }
    }
    return most;
}

bool KERNEL(small_lasso)(sp_context *ctx, const sp_small_lasso *lasso, sp_tolerance *tolerance) {
    sp_index n = lasso->n;
    double *gradient = lasso->scratch;
    multiply(lasso, lasso->coef, gradient);
    for (sp_index c = 0; c < n; c++) gradient[c] = lasso->target[c] - gradient[c];
    double previous = INFINITY;
    for (sp_index left = most_passes(n); left > 0 && !sp_poll(ctx, (double)(n * n)); left--) {
        double step = descend(lasso, gradient);
        double enough = sp_negligible_step(tolerance, step);
        if (step <= enough) return true;
        if (step > SLOW_CONTRACTION * previous)
            left -= conjugate(ctx, lasso, gradient, enough, left);
        previous = step;
    }
    return false;
}
