/* The next solution and its gradient, extrapolated together from the last few.
 *
 * That pair needs no pass, and is true to second order whatever the age of the table. A step from
 * it is short, so what the table lacks matters little. */
#include "levels/costs.h"
#include "levels/state.h"

void sp_levels_remember(sp_levels *s) {
    sp_index size = s->table.size;
    sp_level_past latest = s->past[LEVEL_HISTORY - 1];
    if (!latest.beta) latest.beta = SP_NEW(s->ctx, double, size);
    if (!latest.gradient) latest.gradient = SP_NEW(s->ctx, double, size);
    if (s->ctx->status) return;
    latest.lambda = s->lambda;
    latest.intercept = s->intercept;
    latest.total_gradient = s->margins.total.gradient;
    sp_assign(latest.beta, s->beta, size);
    for (sp_index j = 0; j < size; j++) latest.gradient[j] = s->margins.of_slot[j].gradient;
    memmove(s->past + 1, s->past, (LEVEL_HISTORY - 1) * sizeof latest);
    s->past[0] = latest;
}

/* Makes the present point, and its gradient, a mixture of the latest `count`. */
static void mix(sp_levels *s, const double *weights, int count) {
    s->intercept = s->margins.total.gradient = 0;
    for (sp_index j = 0; j < s->table.size; j++) s->beta[j] = s->margins.of_slot[j].gradient = 0;
    for (int k = 0; k < count; k++) {
        const sp_level_past *past = &s->past[k];
        s->intercept += weights[k] * past->intercept;
        s->margins.total.gradient += weights[k] * past->total_gradient;
        for (sp_index j = 0; j < s->table.size; j++) {
            s->beta[j] += weights[k] * past->beta[j];
            s->margins.of_slot[j].gradient += weights[k] * past->gradient[j];
        }
    }
}

bool sp_levels_look_ahead(sp_levels *s) {
    if (!s->past[LEVEL_HISTORY - 1].beta || s->loss.data.family->is_quadratic) return false;
    if (s->lambda < WIDEST_FORECAST * s->past[0].lambda) return false;
    double weights[LEVEL_HISTORY], total = 0;
    for (int k = 0; k < LEVEL_HISTORY; k++) {
        weights[k] = 1;
        for (int m = 0; m < LEVEL_HISTORY; m++) {
            double node = s->past[m].lambda;
            if (m != k) weights[k] *= (s->lambda - node) / (s->past[k].lambda - node);
        }
        total += fabs(weights[k]);
    }
    if (!(total <= MOST_FORECAST_WEIGHT)) return false;
    mix(s, weights, LEVEL_HISTORY);
    return true;
}

void sp_levels_look_back(sp_levels *s) {
    const double whole = 1;
    for (sp_index j = 0; j < s->table.size; j++)
        s->step[j] = (s->beta[j] + s->step[j]) - s->past[0].beta[j];
    s->intercept_step += s->intercept - s->past[0].intercept;
    mix(s, &whole, 1);
}
