/* Second and fourth moments of held-out errors, a few rows at a time. */
#include "linalg/mixtures.h"

void sp_mixture_moments(sp_context *ctx, const sp_mixtures *mixtures, const double *weights,
                        const double *scale, double *second, double *fourth) {
    enum { ROWS = 16 }; /* whose shares stay in cache while all the targets pass by */
    sp_mixtures part = *mixtures;
    double *strip = SP_NEW(ctx, double, (ROWS * part.n_terms * SP_MIXTURE_STRIP));
    for (sp_index first = 0; first < mixtures->n_rows && !ctx->status; first += ROWS) {
        part.n_rows = SP_MIN(ROWS, mixtures->n_rows - first);
        part.shares = mixtures->shares + first * part.n_points * part.n_terms;
        part.terms = mixtures->terms + first * part.n_terms * part.n_targets;
        ctx->simd->mixture_moments(&part, weights + first, scale, strip, second, fourth);
        sp_poll(ctx, (double)(part.n_rows * part.n_points * part.n_terms * part.n_targets));
    }
    sp_free(ctx, strip);
}
