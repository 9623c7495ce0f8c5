/* Following the path from knot to knot. Ties are taken one at a time, as steps of length zero. */

#include "lars/state.h"

/* A correlation within this share of its threshold has reached it. */
static const double TIE = 1e-12;

/* Rounding must not let features trade places for ever, so each may enter only a few times until
 * λ has fallen by this share. */
static const double PROGRESS = 1e-9;
enum { MOST_ENTRIES = 16 };

/* Steps of iterative refinement on LAR's last piece. */
enum { REFINEMENTS = 3 };

/* Correlations are computed afresh before their error reaches this many roundings. */
static const double MOST_DRIFT = 16;

/* Where the present piece ends, and the feature that enters there, if any. */
typedef struct {
    double odds;
    sp_index entering;
    bool is_last;
} piece_end;

/* A resting feature reaches its threshold only if least squares would leave it correlated. Then
 * `gap` is its distance from the threshold now, and the result is its excess at λ = 0. */
static inline double overshoot(const sp_homotopy *h, sp_index j, double *gap) {
    double last = sp_final_correlation(h, j);
    double magnitude = sp_magnitude(h, last);
    if (h->sign[j] || !(magnitude > h->tolerance) || h->n_entries[j] >= MOST_ENTRIES) return 0;
    *gap = h->lambda * h->data->factor[j] - copysign(1, last) * h->correlation[j];
    return magnitude;
}

static void find_entry(const sp_homotopy *h, piece_end *end) {
    const sp_working_set *set = &h->set;
    const double *factor = h->data->factor;
    double noise = sp_correlation_noise(h->data, h->l1_norm);
    double gap = 0;
    for (sp_index c = 0; c < set->size; c++) {
        sp_index j = set->features[c];
        double excess = overshoot(h, j, &gap);
        if (excess == 0) continue;
        if (gap <= TIE * h->lambda * factor[j] + noise) gap = 0;
        if (gap < end->odds * excess) *end = (piece_end){gap / excess, j, false};
    }
    /* Of the features that arrive together, the lowest goes first. */
    double share = sp_share(end->odds);
    double rest = 1 / (1 + end->odds);
    for (sp_index c = 0; c < set->size; c++) {
        sp_index j = set->features[c];
        double excess = j < end->entering ? overshoot(h, j, &gap) : 0;
        if (excess > 0 && rest * gap - share * excess <= TIE * rest * h->lambda * factor[j] + noise)
            end->entering = j;
    }
}

static void find_drop(const sp_homotopy *h, piece_end *end) {
    for (sp_index a = 0; a < h->active.size; a++) {
        sp_index j = h->active.features[a];
        double beyond = -h->sign[j] * (h->beta[j] + h->active.delta[a]);
        double gap = fabs(h->beta[j]);
        if (beyond > h->tolerance && gap < end->odds * beyond)
            *end = (piece_end){gap / beyond, SP_NO_FEATURE, false};
    }
}

static piece_end find_end(const sp_homotopy *h) {
    double last = h->options.lambda_min;
    piece_end end = {last > 0 ? (h->lambda - last) / last : INFINITY, SP_NO_FEATURE, true};
    if (h->options.method == SP_LASSO) find_drop(h, &end);
    if (!sp_active_is_saturated(h)) find_entry(h, &end);
    return end;
}

/* The end of the piece among all features. One that enters there is in the factor already. */
static piece_end find_proved_end(sp_homotopy *h) {
    while (true) {
        piece_end end = find_end(h);
        if (h->ctx->status) return end;
        if (!sp_working_set_covers(h, end.odds)) continue;
        if (end.entering == SP_NO_FEATURE || sp_active_stage(h, end.entering)) return end;
        /* That shows how much error there is in this piece. */
        h->tolerance = 2 * fabs(sp_final_correlation(h, end.entering));
    }
}

static void move(sp_homotopy *h, piece_end end) {
    sp_active_set *active = &h->active;
    double share = sp_share(end.odds);
    double rest = 1 / (1 + end.odds);
    double travel = 0;
    for (sp_index a = 0; a < active->size; a++) {
        h->beta[active->features[a]] += share * active->delta[a];
        travel += share * fabs(active->delta[a]);
    }
    h->l1_norm = 0;
    for (sp_index c = 0; c < h->set.size; c++) {
        sp_index j = h->set.features[c];
        h->correlation[j] -= share * h->gram_delta[j];
        h->l1_norm += fabs(h->beta[j]);
    }
    for (sp_index i = 0; i < h->n_rows; i++) h->residual[i] -= share * h->fit_delta[i];
    h->drift += 1 + 4 * travel / (h->data->sigma + h->l1_norm);

    double noise = sp_correlation_noise(h->data, h->l1_norm + travel);
    for (sp_index a = active->size - 1; a >= 0; a--) {
        sp_index j = active->features[a];
        bool shrinks = h->options.method == SP_LASSO && h->sign[j] * active->delta[a] < 0;
        active->delta[a] *= rest;
        if (!shrinks || h->sign[j] * h->beta[j] > noise) continue;
        h->beta[j] = 0;
        sp_active_remove(h, a);
    }
    /* Once every threshold is lost in rounding, what is left of the path is noise. */
    double lambda = SP_MIN(rest * h->lambda, nextafter(h->lambda, 0));
    if (end.is_last || lambda * h->largest_factor <= noise) lambda = 0;
    h->lambda = SP_MAX(lambda, h->options.lambda_min);
    if (h->drift > MOST_DRIFT || h->lambda == h->options.lambda_min) sp_working_set_refresh(h);
}

static void turn(sp_homotopy *h) {
    sp_active_solve(h);
    sp_working_set_turn(h);
    /* LAR cannot drop a near-duplicate, so its last piece may be very ill-conditioned. */
    bool is_delicate = h->options.method == SP_LAR && h->n_rows && sp_active_is_saturated(h);
    for (int round = 0; is_delicate && round < REFINEMENTS; round++) {
        sp_active_refine(h);
        sp_working_set_turn(h);
    }
    double length = 0;
    for (sp_index a = 0; a < h->active.size; a++) length += fabs(h->active.delta[a]);
    h->tolerance = sp_correlation_noise(h->data, h->l1_norm + length);
}

static void allocate(sp_homotopy *h) {
    sp_context *ctx = h->ctx;
    sp_index p = h->data->design.n_features;
    h->beta = SP_NEW(ctx, double, p);
    h->correlation = SP_NEW(ctx, double, p);
    h->gram_delta = SP_NEW(ctx, double, p);
    h->values = SP_NEW(ctx, double, p);
    h->residual = SP_NEW(ctx, double, h->n_rows);
    h->fit_delta = SP_NEW(ctx, double, h->n_rows);
    h->vector = SP_NEW(ctx, double, h->n_rows);
    h->weighted = SP_NEW(ctx, double, h->n_rows);
    h->sign = SP_NEW(ctx, int8_t, p);
    h->reported_sign = SP_NEW(ctx, int8_t, p);
    h->n_entries = SP_NEW(ctx, uint8_t, p);
    h->listed = SP_NEW(ctx, sp_index, p);
    h->set.features = SP_NEW(ctx, sp_index, p);
    h->set.flagged = SP_NEW(ctx, sp_index, p);
    h->active.features = SP_NEW(ctx, sp_index, p + 1);
    h->active.columns = SP_NEW(ctx, sp_column, p + 1);
    h->active.delta = SP_NEW(ctx, double, p + 1);
    h->active.trial = SP_NEW(ctx, double, p + 1);
}

sp_lars_path sp_lars(sp_context *ctx, const sp_regression *data, sp_lars_options options) {
    sp_homotopy state = {.ctx = ctx, .data = data, .options = options};
    sp_homotopy *h = &state;
    h->n_rows = data->design.matrix ? data->design.rows.count : 0;
    allocate(h);
    if (!ctx->status) sp_working_set_start(h);
    h->lambda = SP_MAX(h->lambda, options.lambda_min);
    sp_record_knot(h);

    double lambda_of_entries = h->lambda;
    while (h->lambda > options.lambda_min && h->path.n_knots <= options.max_steps) {
        piece_end end = find_proved_end(h);
        if (sp_poll(ctx, 16.0 * (double)(h->set.size + h->n_rows))) break;
        sp_index j = end.entering;
        int8_t sign = j != SP_NO_FEATURE && sp_final_correlation(h, j) < 0 ? -1 : 1;
        if (end.odds > 0) {
            sp_record_events(h);
            move(h, end);
            sp_record_knot(h);
        }
        if (h->lambda < (1 - PROGRESS) * lambda_of_entries) {
            memset(h->n_entries, 0, (size_t)data->design.n_features);
            lambda_of_entries = h->lambda;
        }
        if (j != SP_NO_FEATURE) {
            h->sign[j] = sign;
            h->n_entries[j]++;
        }
        turn(h);
    }
    return h->path;
}
