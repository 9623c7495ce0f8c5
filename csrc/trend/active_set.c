/* A primal active set over the knots. Each round adds a knot at the peak of every run where the
 * dual exceeds λ, and then drops knots until all jumps have their knots' signs. */
#include <math.h>
#include <string.h>

#include "trend/spline.h"

static const double OVERSHOOT = 1e-12;

/* Rounds without progress before only safe steps are taken, and before rounding is blamed. */
enum { PATIENCE = 3, GIVE_UP = 12 };

/* Knots further apart than this may be dropped together. */
enum { WINDOW = 2 };

typedef struct {
    sp_spline *spline;
    double lam;
    double *held; /* |jump| at each knot, of the last spline whose jumps all had the right signs */
    double *jump, *reach, *u, *noise;
    sp_index *old_start;
    double *old_sign;
} search;

/* Moves from the held jumps toward the solved ones. A knot is dropped if it is the first to reach
 * zero among the `window` knots on either side. With a window that spans all knots this is a line
 * search, and lowers the objective; a narrow one lets distant knots go at the same time. */
static bool drop_knots(search *a, sp_index window) {
    sp_spline *spline = a->spline;
    sp_index count = spline->n_knots, kept = 0;
    double shortest = INFINITY;
    for (sp_index s = 0; s < count; s++) {
        double size = a->jump[s] *= spline->sign[s], held = a->held[s];
        a->reach[s] = size > 0 ? INFINITY : held > 0 ? held / (held - size) : 0;
        shortest = SP_MIN(shortest, a->reach[s]);
    }
    for (sp_index s = 0; s < count; s++) {
        double step = shortest;
        if (window < count && shortest <= 1) {
            step = INFINITY;
            for (sp_index t = SP_MAX(s - window, 0); t <= SP_MIN(s + window, count - 1); t++) {
                step = SP_MIN(step, a->reach[t]);
            }
        }
        if (a->reach[s] <= SP_MIN(step, 1)) continue;
        double held = step > 1 ? a->jump[s] : a->held[s] + step * (a->jump[s] - a->held[s]);
        a->held[kept] = SP_MAX(held, 0);
        spline->sign[kept] = spline->sign[s];
        spline->start[++kept] = spline->start[s + 1];
    }
    spline->n_knots = kept;
    return kept < count;
}

static void append_knot(search *a, sp_index point, double sign, double held) {
    sp_spline *spline = a->spline;
    a->held[spline->n_knots] = held;
    spline->sign[spline->n_knots] = sign;
    spline->start[++spline->n_knots] = point;
}

/* Returns the largest excess of |u| over λ, beyond rounding. Adds knots only if `adds`. */
static double add_knots(search *a, bool adds) {
    sp_spline *spline = a->spline;
    sp_index count = spline->n_knots;
    double worst = 0;
    memcpy(a->old_start, spline->start, (size_t)(count + 2) * sizeof *a->old_start);
    memcpy(a->old_sign, spline->sign, (size_t)count * sizeof *a->old_sign);
    spline->n_knots = 0;
    for (sp_index s = 0; s <= count; s++) {
        if (s > 0) append_knot(a, a->old_start[s], a->old_sign[s - 1], a->jump[s - 1]);
        double limit = a->lam * (1 + OVERSHOOT) + a->noise[s];
        sp_index end = a->old_start[s + 1];
        for (sp_index i = s > 0 ? a->old_start[s] + 1 : spline->degree + 1; i < end; i++) {
            if (!(fabs(a->u[i]) > limit)) continue;
            double sign = copysign(1, a->u[i]);
            sp_index peak = i;
            while (i + 1 < end && sign * a->u[i + 1] > limit) {
                if (sign * a->u[++i] > sign * a->u[peak]) peak = i;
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
    search a = {spline,
                lam,
                SP_NEW(ctx, double, n),
                SP_NEW(ctx, double, n),
                SP_NEW(ctx, double, n),
                SP_NEW(ctx, double, n),
                SP_NEW(ctx, double, n),
                SP_NEW(ctx, sp_index, n + 1),
                SP_NEW(ctx, double, n)};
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
        stalls = is_record ? 0 : is_recovering ? PATIENCE : stalls + 1;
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
