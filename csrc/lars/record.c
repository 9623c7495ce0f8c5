/* What is kept of each knot, and its certificate: the optimality conditions hold, and the squared
 * error is within `tol` of its optimum. */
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
    double c = h->correlation[j];
    double beta = h->beta[j];
    int sign = h->options.method == SP_LASSO ? (beta > 0) - (beta < 0) : h->reported_sign[j];
    return sign ? fabs(c - sign * threshold) : sp_magnitude(h, c) - threshold;
}

static double mean_squared_residual(const sp_homotopy *h) {
    if (h->n_rows) {
        sp_regression_weigh(h->data, h->residual, h->weighted);
        return h->ctx->simd->dot(h->n_rows, h->residual, h->weighted);
    }
    double explained = 0;
    for (sp_index c = 0; c < h->set.size; c++) {
        sp_index j = h->set.features[c];
        explained += h->beta[j] * (sp_gram_target(&h->data->design, j) + h->correlation[j]);
    }
    return h->data->sigma * h->data->sigma - explained;
}

/* The condition on feature c of the working set or, for c = its size, on all the others. */
typedef struct {
    double threshold, violation;
    bool moves;
} condition;

static inline condition condition_of(const sp_homotopy *h, sp_index c) {
    if (c == h->set.size) return (condition){h->lambda * h->least_factor, 0, false};
    const sp_active_set *active = &h->active;
    sp_index j = h->set.features[c];
    double threshold = h->lambda * h->data->factor[j];
    bool is_entering = active->size && j == active->features[active->size - 1];
    return (condition){threshold, violation(h, j, threshold), h->sign[j] || is_entering};
}

static sp_index count_conditions(const sp_homotopy *h) {
    return h->set.size + (h->set.size < h->n_usable);
}

static double likely_error(const sp_homotopy *h) {
    return sp_correlation_noise(h->data, h->l1_norm) / 8;
}

/* Whether the resting features stay at rest when their correlations change by up to `shift`.
 * A violation v also vanishes if its column moves by v / ‖r‖, so a tiny one proves nothing. */
static bool others_stay_at_rest(const sp_homotopy *h, double shift, double mean_square) {
    double error = likely_error(h);
    double negligible = COLUMN_ROUNDING * sqrt(mean_square);
    for (sp_index c = 0; c < count_conditions(h); c++) {
        condition own = condition_of(h, c);
        if (own.moves || fabs(own.violation) + error <= negligible) continue;
        if (own.violation + error + shift > h->options.tol * own.threshold) return false;
    }
    return true;
}

/* Whether the squared error is within `tol` of its optimum, although float64 cannot show every
 * violation to be a small share of its threshold. Mending those of the moving features, v, lowers
 * it by the Newton decrement vᵀG⁻¹v, and changes any correlation by up to the root of that. */
static bool is_near_optimum(sp_homotopy *h, double largest_moving, double mean_square,
                            double floor) {
    if (h->n_rows && mean_square <= floor * floor) return true; /* an exact fit */
    double inverse_norm = sp_active_inverse_norm(h);
    if (!(inverse_norm <= LARGEST_INVERSE)) return false;
    if (!h->n_rows) {
        /* The squared error is a difference of squares here. Only the rank shows an exact fit. */
        if (h->lambda == 0 && sp_active_is_saturated(h)) return true;
        mean_square -= floor * (h->data->sigma + h->l1_norm);
    }
    double decrement = (double)h->active.size * largest_moving * largest_moving * inverse_norm;
    return decrement <= h->options.tol * mean_square &&
           others_stay_at_rest(h, sqrt(decrement), mean_square);
}

static void certify(sp_homotopy *h, sp_knot *knot, double mean_square) {
    const sp_regression *data = h->data;
    double floor = SP_MIN(sp_gradient_floor(data->sigma + h->l1_norm), FLOOR_CAP * data->sigma);
    double error = likely_error(h);
    double largest_moving = 0;
    bool is_clear = true;
    knot->is_stationary = isfinite(h->l1_norm);
    for (sp_index c = 0, count = count_conditions(h); c < count; c++) {
        condition own = condition_of(h, c);
        double bound = own.violation + error;
        if (bound <= 0) continue;
        double unit = own.threshold > 0 ? SP_MIN(own.threshold, data->sigma) : data->sigma;
        if (own.violation > knot->kkt * unit) knot->kkt = own.violation / unit;
        if (own.violation > SP_MAX(floor, h->options.tol * unit)) knot->is_stationary = false;
        if (bound <= h->options.tol * own.threshold) continue;
        is_clear = false;
        if (own.moves) largest_moving = SP_MAX(largest_moving, bound);
    }
    knot->converged =
        knot->is_stationary && (is_clear || is_near_optimum(h, largest_moving, mean_square, floor));
}

void sp_record_knot(sp_homotopy *h) {
    sp_lars_path *path = &h->path;
    SP_RESERVE(h->ctx, path->knots, path->n_knots + 1);
    SP_RESERVE(h->ctx, path->features, path->n_values + h->set.size);
    SP_RESERVE(h->ctx, path->values, path->n_values + h->set.size);
    if (h->ctx->status) return;
    sp_knot knot = {.lambda = h->lambda, .end = path->n_values};
    for (sp_index c = 0; c < h->set.size; c++) {
        sp_index j = h->set.features[c];
        if (h->beta[j] == 0) continue;
        path->features[knot.end] = j;
        path->values[knot.end++] = h->beta[j];
        if (h->n_rows) knot.intercept -= h->beta[j] * h->data->mean[j];
    }
    double mean_square = mean_squared_residual(h);
    if (knot.end > path->n_values) knot.deviance_ratio = sp_deviance_ratio(h->data, mean_square);
    certify(h, &knot, mean_square);
    path->n_values = knot.end;
    path->knots[path->n_knots++] = knot;
}

void sp_record_events(sp_homotopy *h) {
    sp_lars_path *path = &h->path;
    for (sp_index c = 0; c < h->set.size; c++) {
        sp_index j = h->set.features[c];
        if (h->sign[j] == h->reported_sign[j]) continue;
        SP_RESERVE(h->ctx, path->events, path->n_events + 1);
        if (h->ctx->status) return;
        path->events[path->n_events++] = (sp_lars_event){path->n_knots - 1, j, h->sign[j]};
        h->reported_sign[j] = h->sign[j];
    }
}
