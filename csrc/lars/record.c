/* What is kept of each knot, with its certificate. */
#include "lars/state.h"

/* A violation of this share of σ is never put down to rounding. */
static const double FLOOR_CAP = 1e-6;

/* Up to this ‖G⁻¹‖, a solve with the factor keeps about eight digits. */
static const double LARGEST_INVERSE = 1e8;

/* A column that is this close to the span of the active ones counts as dependent on them. */
static const double COLUMN_ROUNDING = 1e-13;

/* All three methods keep |cⱼ| ≤ λ·factorⱼ. Equality holds, with the right sign, for the lasso's
 * nonzero coefficients and for the features that the other two have been moving. */
static double violation(const sp_homotopy *h, sp_index j, double threshold) {
    double c = h->correlation[j], beta = h->beta[j];
    int sign = h->options.method == SP_LASSO ? (beta > 0) - (beta < 0) : h->reported_sign[j];
    return sign ? fabs(c - sign * threshold) : sp_pull(h, c) - threshold;
}

static double mean_squared_residual(const sp_homotopy *h) {
    if (h->n_rows) {
        sp_regression_weigh(h->data, h->residual, h->weighted);
        return h->ctx->simd->dot(h->n_rows, h->residual, h->weighted);
    }
    double explained = 0;
    for (sp_index c = 0; c < h->watch.size; c++) {
        sp_index j = h->watch.features[c];
        explained += h->beta[j] * (sp_gram_target(&h->data->design, j) + h->correlation[j]);
    }
    return h->data->sigma * h->data->sigma - explained;
}

/* The largest violations that float64 cannot show to be a small share of their thresholds. */
typedef struct {
    double moving, resting;
    bool exist;
} open_violations;

/* Whether they still leave the squared error within `tol` of its optimum. Those of the moving
 * features, v, could lower it by the Newton decrement vᵀG⁻¹v. That of a resting feature vanishes if
 * its column moves by violation / ‖r‖. */
static bool are_harmless(sp_homotopy *h, open_violations open, double mean_square, double floor) {
    if (h->n_rows && mean_square <= floor * floor) return true; /* an exact fit */
    double inverse_norm = sp_active_inverse_norm(h);
    if (!(inverse_norm <= LARGEST_INVERSE)) return false;
    if (!h->n_rows) {
        /* The squared error is a difference of squares here. Only the rank shows an exact fit. */
        if (h->lambda == 0 && sp_active_is_saturated(h)) return true;
        mean_square -= floor * (h->data->sigma + h->norm);
    }
    double decrement = (double)h->active.size * open.moving * open.moving * inverse_norm;
    return decrement <= h->options.tol * mean_square &&
           open.resting <= COLUMN_ROUNDING * sqrt(mean_square);
}

static void certify(sp_homotopy *h, sp_knot *knot, double mean_square) {
    const sp_regression *data = h->data;
    double noise = sp_correlation_noise(data, h->norm);
    double floor = SP_MIN(sp_gradient_floor(data->sigma + h->norm), FLOOR_CAP * data->sigma);
    double likely_error = noise / 8;
    sp_index newest = h->active.size ? h->active.features[h->active.size - 1] : SP_NO_FEATURE;
    open_violations open = {0};
    knot->is_stationary = isfinite(h->norm);
    for (sp_index c = 0; c <= h->watch.size; c++) {
        bool is_watched = c < h->watch.size;
        sp_index j = is_watched ? h->watch.features[c] : SP_NO_FEATURE;
        double threshold = h->lambda * (is_watched ? data->factor[j] : h->least_factor);
        double excess = is_watched ? violation(h, j, threshold) : h->watch.excess;
        double bound = excess + likely_error;
        if (bound <= 0) continue;
        double scale = sp_certificate_unit(h, threshold);
        if (excess > knot->kkt * scale) knot->kkt = excess / scale;
        if (excess > floor && excess > h->options.tol * scale) knot->is_stationary = false;

        if (bound <= h->options.tol * threshold) continue;
        if (!is_watched && h->watch.size == h->n_usable) continue;
        bool moves = is_watched && (h->sign[j] || j == newest);
        double *largest = moves ? &open.moving : &open.resting;
        *largest = SP_MAX(*largest, bound);
        open.exist = true;
    }
    knot->converged =
        knot->is_stationary && (!open.exist || are_harmless(h, open, mean_square, floor));
}

void sp_record_knot(sp_homotopy *h) {
    sp_lars_path *path = &h->path;
    SP_RESERVE(h->ctx, path->knots, path->n_knots + 1);
    SP_RESERVE(h->ctx, path->features, path->n_values + h->watch.size);
    SP_RESERVE(h->ctx, path->values, path->n_values + h->watch.size);
    if (h->ctx->status) return;
    sp_knot knot = {.lambda = h->lambda, .end = path->n_values};
    for (sp_index c = 0; c < h->watch.size; c++) {
        sp_index j = h->watch.features[c];
        if (h->beta[j] == 0) continue;
        path->features[knot.end] = j, path->values[knot.end++] = h->beta[j];
        if (h->n_rows) knot.intercept -= h->beta[j] * h->data->mean[j];
    }
    double mean_square = mean_squared_residual(h);
    if (knot.end > path->n_values) knot.deviance_ratio = sp_deviance_ratio(h->data, mean_square);
    certify(h, &knot, mean_square);
    path->n_values = knot.end, path->knots[path->n_knots++] = knot;
}

void sp_record_events(sp_homotopy *h) {
    sp_lars_path *path = &h->path;
    for (sp_index c = 0; c < h->watch.size; c++) {
        sp_index j = h->watch.features[c];
        if (h->sign[j] == h->reported_sign[j]) continue;
        SP_RESERVE(h->ctx, path->events, path->n_events + 1);
        if (h->ctx->status) return;
        path->events[path->n_events++] = (sp_lars_event){path->n_knots - 1, j, h->sign[j]};
        h->reported_sign[j] = h->sign[j];
    }
}
