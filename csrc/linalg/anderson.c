/* Anderson extrapolation: Σ wᵢf(xᵢ) for the w with sum 1 that minimizes ‖Σ wᵢ(f(xᵢ) − xᵢ)‖. */
#include "linalg/anderson.h"

void sp_anderson_reset(sp_context *ctx, sp_anderson *anderson, sp_index size) {
    anderson->size = size;
    anderson->count = 0;
    SP_RESERVE(ctx, anderson->images, SP_ANDERSON_MEMORY * size);
    SP_RESERVE(ctx, anderson->steps, SP_ANDERSON_MEMORY * size);
}

void sp_anderson_record(sp_context *ctx, sp_anderson *anderson, const double *x,
                        const double *image) {
    sp_index first = anderson->n_carried;
    sp_index n = anderson->size - first;
    sp_index place = anderson->count % SP_ANDERSON_MEMORY;
    anderson->count++;
    double *step = anderson->steps + place * n;
    sp_assign(anderson->images + place * anderson->size, image, anderson->size);
    for (sp_index i = 0; i < n; i++) step[i] = image[first + i] - x[first + i];
    for (sp_index m = 0; m < SP_MIN(anderson->count, SP_ANDERSON_MEMORY); m++) {
        anderson->products[place][m] = anderson->products[m][place] =
            ctx->simd->dot(n, step, anderson->steps + m * n);
    }
}

bool sp_anderson_weights(const sp_anderson *anderson, double *weights) {
    int m = (int)SP_MIN(anderson->count, SP_ANDERSON_MEMORY);
    if (m < 2) return false;
    /* The weights are proportional to P⁻¹1, for P the Gram matrix of the steps. A relative ridge
     * keeps the elimination safe. */
    double p[SP_ANDERSON_MEMORY][SP_ANDERSON_MEMORY];
    double total = 0;
    memcpy(p, anderson->products, sizeof p);
    for (int i = 0; i < m; i++) {
        p[i][i] *= 1 + 1e-10;
        weights[i] = 1;
    }
    for (int i = 0; i < m; i++) {
        if (!(p[i][i] > 0)) return false;
        for (int below = i + 1; below < m; below++) {
            double ratio = p[below][i] / p[i][i];
            for (int j = i; j < m; j++) p[below][j] -= ratio * p[i][j];
            weights[below] -= ratio * weights[i];
        }
    }
    for (int i = m - 1; i >= 0; i--) {
        for (int j = i + 1; j < m; j++) weights[i] -= p[i][j] * weights[j];
        weights[i] /= p[i][i];
        total += weights[i];
    }
    if (!(total > 0) || !isfinite(total)) return false;
    for (int i = 0; i < m; i++) weights[i] /= total;
    return true;
}

bool sp_anderson_extrapolate(sp_context *ctx, const sp_anderson *anderson, double *out) {
    int m = (int)SP_MIN(anderson->count, SP_ANDERSON_MEMORY);
    double weights[SP_ANDERSON_MEMORY];
    if (!sp_anderson_weights(anderson, weights)) return false;
    const double *images[SP_ANDERSON_MEMORY];
    for (int i = 0; i < m; i++) images[i] = anderson->images + i * anderson->size;
    sp_zero(out, anderson->size);
    ctx->simd->combine(anderson->size, images, m, weights, out);
    return true;
}
