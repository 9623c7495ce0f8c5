/* What is kept of each knot, with its certificate. */
#include "lars/state.h"

/* The certificate forgives this many times the noise, but never more than this share of σ. */
static const double FLOOR_FACTOR = 8, FLOOR_CAP = 1e-6;

/* All three methods keep |cⱼ| ≤ λ·factorⱼ. Equality holds, with the right sign, for the lasso's
 * nonzero coefficients and for the features that the other two have been moving. */
static double violation(const sp_homotopy *h, sp_index j, double threshold) {
    double c = h->correlation[j], beta = h->beta[j];
    int sign = h->options.method == SP_LASSO ? (beta > 0) - (beta < 0) : h->reported_sign[j];
    return sign ? fabs(c - sign * threshold) : sp_pull(h, c) - threshold;
}

static void certify(const sp_homotopy *h, sp_knot *knot) {
    const sp_regression *data = h->data;
    double floor =
        SP_MIN(FLOOR_FACTOR * sp_correlation_noise(data, h->norm), FLOOR_CAP * data->sigma);
    knot->converged = isfinite(h->norm);
    for (sp_index c = 0; c <= h->watch.size; c++) {
        bool is_watched = c < h->watch.size;
        sp_index j = is_watched ? h->watch.features[c] : SP_NO_FEATURE;
        double threshold = h->lambda * (is_watched ? data->factor[j] : h->least_factor);
        double excess = is_watched ? violation(h, j, threshold) : h->watch.excess;
        double scale = sp_certificate_unit(h, threshold);
        if (excess > knot->kkt * scale) knot->kkt = excess / scale;
        if (excess > floor && excess > h->options.tol * scale) knot->converged = false;
    }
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
    if (knot.end > path->n_values)
        knot.deviance_ratio = sp_deviance_ratio(h->data, mean_squared_residual(h));
    certify(h, &knot);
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
