/* A primal active set over the knots. Each round adds a knot at the peak of every run where the
 * dual exceeds λ, and then drops knots until all jumps have their knots' signs. */

#include "trend/spline.h"

static const double OVERSHOOT = 1e-12; /* the share of λ by which |u| must exceed it */

enum {
    PATIENCE = 3, /* rounds without progress before only line searches are taken, */
    GIVE_UP = 12, /* and before rounding is blamed */
    WINDOW = 2,   /* knots further apart than this may be dropped together */
};

typedef struct {
    sp_spline *spline;
    double lam;
    double *feasible; /* |jump| at each knot, of the last spline whose jumps had the right signs */
    double *to_zero;  /* the share of the step from there at which each jump vanishes */
    double *jump, *u, *noise;
    sp_index *old_start;
    double *old_sign;
} search;

/* Moves from the feasible jumps toward the solved ones. A knot is dropped if it is the first to
 * reach zero among the `window` knots on either side. With a window that spans all knots this is
 * a line search, and lowers the objective; a narrow one lets distant knots go at the same time. */
static bool drop_knots(search *a, sp_index window) {
    sp_spline *spline = a->spline;
    sp_index count = spline->n_knots, kept = 0;
    double shortest = INFINITY;
    for (sp_index s = 0; s < count; s++) {
        a->jump[s] *= spline->sign[s];
        double from = a->feasible[s], to = a->jump[s];
        a->to_zero[s] = to > 0 ? INFINITY : 0;
        if (!(to > 0) && from > 0) a->to_zero[s] = from / (from - to);
        shortest = SP_MIN(shortest, a->to_zero[s]);
    }
    for (sp_index s = 0; s < count; s++) {
        double step = shortest;
        if (window < count && shortest <= 1) {
            step = INFINITY;
            for (sp_index t = SP_MAX(s - window, 0); t <= SP_MIN(s + window, count - 1); t++) {
                step = SP_MIN(step, a->to_zero[t]);
            }
        }
        if (a->to_zero[s] <= SP_MIN(step, 1)) continue;
        double feasible =
            step > 1 ? a->jump[s] : a->feasible[s] + step * (a->jump[s] - a->feasible[s]);
        a->feasible[kept] = SP_MAX(feasible, 0);
        spline->sign[kept] = spline->sign[s];
        spline->start[++kept] = spline->start[s + 1];
    }
    spline->n_knots = kept;
    return kept < count;
}

static void append_knot(search *a, sp_index point, double sign, double feasible) {
    sp_spline *spline = a->spline;
    a->feasible[spline->n_knots] = feasible;
    spline->sign[spline->n_knots] = sign;
    spline->start[++spline->n_knots] = point;
}

/* Returns the largest excess of |u| over λ, beyond rounding. Adds knots only if `adds`. */
static double add_knots(search *a, bool adds) {
    sp_spline *spline = a->spline;
    sp_index count = spline->n_knots;
    double worst = 0;
    memcpy(a->old_start, spline->start, (size_t)(count + 2) * sizeof *a->old_start);
    sp_assign(a->old_sign, spline->sign, count);
    spline->n_knots = 0;
    for (sp_index s = 0; s <= count; s++) {
        if (s > 0) append_knot(a, a->old_start[s], a->old_sign[s - 1], a->jump[s - 1]);
        double limit = a->lam * (1 + OVERSHOOT) + a->noise[s];
        sp_index end = a->old_start[s + 1];
        for (sp_index i = s > 0 ? a->old_start[s] + 1 : spline->degree + 1; i < end; i++) {
            if (!(fabs(a->u[i]) > limit)) continue;
            double sign = copysign(1, a->u[i]);
            sp_index peak = i;
            for (; i + 1 < end && sign * a->u[i + 1] > limit; i++) {
                if (sign * a->u[i + 1] > sign * a->u[peak]) peak = i + 1;
            }
            worst = SP_MAX(worst, fabs(a->u[peak]) - limit);
            if (adds) append_knot(a, peak, sign, 0);
        }
    }
    return worst;
}

sp_trend_summary sp_trend_solve(sp_context *ctx, sp_spline *spline, double lam, double *beta,
                                int8_t *state) {
    sp_index n = spline->n, lead = spline->degree + 1;
    search a = {.spline = spline, .lam = lam, .old_start = SP_NEW(ctx, sp_index, n + 1)};
    double **vectors[] = {&a.feasible, &a.to_zero, &a.jump, &a.u, &a.noise, &a.old_sign};
    for (size_t v = 0; v < sizeof vectors / sizeof *vectors; v++) {
        *vectors[v] = SP_NEW(ctx, double, n);
    }
    sp_trend_summary summary = {NAN, NAN, NAN};
    double least_objective = INFINITY, least_excess = INFINITY, previous = INFINITY;
    for (int stalls = 0; !ctx->status;) {
        do {
            sp_spline_factor(ctx, spline);
            sp_spline_solve(spline, 1, lam, a.jump);
        } while (drop_knots(&a, stalls < PATIENCE ? WINDOW : n) && !ctx->status);
        if (ctx->status) break;
        sp_spline_check check = sp_spline_dual(spline, 1, lam, beta, a.u, a.noise);
        summary = (sp_trend_summary){check.squared_error, 0, 0};
        for (sp_index s = 0; s < spline->n_knots; s++) summary.variation += a.jump[s];
        double objective = summary.squared_error / 2 + lam * summary.variation;
        double excess = add_knots(&a, stalls < GIVE_UP);
        summary.overshoot = SP_MAX(excess, check.defect) / lam;
        if (excess == 0 || stalls == GIVE_UP) break;
        bool is_record = objective < least_objective || excess < least_excess;
        bool is_recovering = stalls >= PATIENCE && objective < previous * (1 - 1e-14);
        stalls = is_recovering ? PATIENCE : stalls + 1;
        if (is_record) stalls = 0;
        previous = objective;
        least_objective = SP_MIN(least_objective, objective);
        least_excess = SP_MIN(least_excess, excess);
    }
    if (ctx->status) return summary;
    for (sp_index i = 0; i < n; i++) beta[i] += spline->polynomial[i];
    for (sp_index s = 0; s < spline->n_knots; s++) {
        state[spline->start[s + 1] - lead] = (int8_t)spline->sign[s];
    }
    return summary;
}
