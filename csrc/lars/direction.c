/* The direction Δ = G⁻¹c on the active features, from an updated Cholesky factor of G. */

#include "lars/state.h"

/* A column with a pivot below this is tested for dependence on the others. */
static const double SMALL_PIVOT = 1e-7;

/* Near-duplicates must still be able to trade places, so a tiny pivot is raised, not refused. */
static const double PIVOT_FLOOR = 16 * DBL_EPSILON;

/* A correlation above this share of σ is never put down to rounding. */
static const double NEGLIGIBLE = 1e-10;

/* The products of the first `count` active columns with the last of them. */
static void fill_gram_row(sp_homotopy *h, sp_index count, double *row) {
    const sp_index *features = h->active.features;
    sp_index j = features[count - 1];
    if (!h->n_rows) {
        for (sp_index a = 0; a < count; a++)
            row[a] = sp_gram_entry(&h->data->design, j, features[a]);
        return;
    }
    const double one = 1;
    sp_regression_fit(h->ctx, h->data, &h->set.cache, &j, &one, 1, h->vector);
    sp_regression_weigh(h->data, h->vector, h->weighted);
    sp_columns_fetch(h->ctx, &h->set.cache, features, count, h->active.columns);
    sp_zero(row, count);
    if (h->ctx->status) return;
    sp_columns_dot(h->ctx, h->active.columns, count, 0, h->n_rows, h->weighted, row);
}

/* If zⱼ = Σ wₐzₐ, it inherits the active features' rounding errors, magnified by w. */
static bool is_rounding_artefact(sp_homotopy *h, sp_index j, double pivot) {
    sp_active_set *active = &h->active;
    double negligible = SP_MAX(NEGLIGIBLE * h->data->sigma, 4 * h->tolerance);
    if (fabs(sp_final_correlation(h, j)) > negligible) return false;
    sp_cholesky earlier = active->factor;
    earlier.size = active->size;
    double *w = active->trial;
    double magnification = 1;
    double own = sp_final_correlation(h, j);
    sp_assign(w, sp_triangle_row(earlier.lower, earlier.size), earlier.size);
    sp_cholesky_backward(h->ctx, &earlier, w);
    for (sp_index a = 0; a < active->size; a++) {
        magnification += fabs(w[a]);
        own -= w[a] * sp_final_correlation(h, active->features[a]);
    }
    return pivot <= PIVOT_FLOOR * magnification * magnification &&
           fabs(own) <= h->tolerance * magnification / 4;
}

bool sp_active_stage(sp_homotopy *h, sp_index feature) {
    sp_active_set *active = &h->active;
    double *row, pivot;
    if (!sp_cholesky_stage(h->ctx, &active->factor, 1, &row)) return false;
    active->features[active->size] = feature;
    active->delta[active->size] = 0;
    fill_gram_row(h, active->size + 1, row);
    sp_cholesky_append(h->ctx, &active->factor, 1, -INFINITY, PIVOT_FLOOR, &pivot);
    if (pivot < SMALL_PIVOT && is_rounding_artefact(h, feature, pivot)) {
        active->factor.size--;
        return false;
    }
    active->size++;
    return true;
}

void sp_active_remove(sp_homotopy *h, sp_index position) {
    sp_active_set *active = &h->active;
    h->sign[active->features[position]] = 0;
    sp_cholesky_delete_many(h->ctx, &active->factor, &position, 1);
    active->size--;
    for (sp_index a = position; a < active->size; a++) {
        active->features[a] = active->features[a + 1];
        active->delta[a] = active->delta[a + 1];
    }
}

static bool must_follow_sign(const sp_homotopy *h, sp_index j) {
    return h->options.method == SP_STAGEWISE || (h->options.method == SP_LASSO && h->beta[j] == 0);
}

/* Lawson and Hanson's inner loop: go from the last feasible Δ toward the unconstrained one, and
 * rest the first feature whose direction reaches zero. This settles any number of ties. */
void sp_active_solve(sp_homotopy *h) {
    sp_active_set *active = &h->active;
    double noise = sp_correlation_noise(h->data, h->l1_norm) / 2;
    while (!h->ctx->status) {
        double *delta = active->delta;
        double *trial = active->trial;
        double share = INFINITY;
        for (sp_index a = 0; a < active->size; a++) trial[a] = h->correlation[active->features[a]];
        sp_cholesky_solve(h->ctx, &active->factor, trial);
        sp_index blocker = SP_NO_FEATURE;
        for (sp_index a = 0; a < active->size; a++) {
            sp_index j = active->features[a];
            double from = h->sign[j] * delta[a];
            double to = h->sign[j] * trial[a];
            if (!must_follow_sign(h, j) || to > noise) continue;
            double reached = 1;
            if (to < 0) reached = from > 0 ? from / (from - to) : 0;
            if (reached < share) {
                share = reached;
                blocker = a;
            }
        }
        if (blocker == SP_NO_FEATURE) {
            active->delta = trial;
            active->trial = delta;
            return;
        }
        for (sp_index a = 0; a < active->size; a++) delta[a] += share * (trial[a] - delta[a]);
        sp_active_remove(h, blocker);
    }
}

/* A column whose pivot is near the floor adds no usable direction. */
bool sp_active_is_saturated(const sp_homotopy *h) {
    sp_index rank = h->active.size;
    for (sp_index a = 0; a < h->active.size && rank >= h->options.max_rank; a++) {
        double inverse = h->active.factor.inverse_diagonal[a];
        rank -= 8 * PIVOT_FLOOR * inverse * inverse > 1;
    }
    return rank >= h->options.max_rank;
}

void sp_active_refine(sp_homotopy *h) {
    sp_active_set *active = &h->active;
    for (sp_index a = 0; a < active->size; a++)
        active->trial[a] = sp_final_correlation(h, active->features[a]);
    sp_cholesky_solve(h->ctx, &active->factor, active->trial);
    for (sp_index a = 0; a < active->size; a++) active->delta[a] += active->trial[a];
}

/* Inverse iteration, from a start that no pattern of dependence is orthogonal to. */
double sp_active_inverse_norm(sp_homotopy *h) {
    enum { ITERATIONS = 3 };
    sp_active_set *active = &h->active;
    double *x = active->trial;
    double length = 0;
    for (sp_index a = 0; a < active->size; a++) x[a] = sin((double)(a + 1));
    for (int round = 0; round < ITERATIONS && active->size; round++) {
        sp_cholesky_solve(h->ctx, &active->factor, x);
        length = sqrt(h->ctx->simd->dot(active->size, x, x));
        for (sp_index a = 0; a < active->size; a++) x[a] /= length;
    }
    return length;
}
