/* What counts as optimal: each violation is small beside its scale or lost in rounding, and gap.c
 * proves the objective close to its minimum. */
#include <float.h>
#include <stdlib.h>

#include "descent/solver.h"
#include "design/rounding.h"
#include "groups/groups.h"

/* Without a margin above the threshold, tied columns would swap places for ever. */
static const double TIE_MARGIN = 1e-10;

sp_variable sp_variable_new(const sp_solver *s, sp_index feature, sp_index output) {
    const sp_penalty *penalty = &s->problem.penalty;
    sp_variable v = {
        .feature = feature, .output = output, .lower = -INFINITY, .upper = INFINITY, .spread = 1};
    v.is_grouped = s->groups != NULL;
    if (feature == SP_INTERCEPT) return v;
    v.l1_factor = penalty->l1_factor[feature], v.l2_factor = penalty->l2_factor[feature];
    v.spread = penalty->spread[feature];
    if (penalty->lower) v.lower = penalty->lower[feature], v.upper = penalty->upper[feature];
    return v;
}

/* The size of the numbers that a residual is the difference of. */
static double residual_terms(const sp_solver *s) {
    double norm = 0;
    for (sp_index i = 0; i < s->set.size; i++) norm += fabs(s->set.beta[i]);
    return s->problem.response_size + s->mean_curvature * norm;
}

double sp_rounding_noise(const sp_solver *s) { return sp_gradient_noise(residual_terms(s)); }

double sp_rounding_floor(const sp_solver *s) { return sp_gradient_floor(residual_terms(s)); }

/* The pull of the variable's penalty, or of the residual if that is less or there is no penalty. */
double sp_certificate_scale(const sp_solver *s, const sp_variable *v) {
    double scale = v->spread * s->sigma;
    if (v->l1 > 0) {
        scale = SP_MIN(scale, v->l1);
    } else if (v->l2 > 0) {
        scale = SP_MIN(scale, sqrt(v->l2) * s->ridge_pull);
    }
    return SP_MAX(scale, DBL_MIN);
}

/* The error in β is at most the violations over the ridge, which must be small beside β itself. A
 * step along each coordinate stands in for the β of a point that is still far off. */
static double ridge_pull(const sp_solver *s) {
    const sp_working_set *set = &s->set;
    double squares = 0;
    for (sp_index i = s->n_free; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        double ridge = s->l2 * v->l2_factor;
        double pull = set->gradient[i] + s->mean_curvature * set->beta[i];
        double beta = sp_shrink(pull, 0, 1 / (s->mean_curvature + ridge), v->lower, v->upper);
        squares += ridge * beta * beta;
    }
    return sqrt(squares / (double)SP_MAX(set->size - s->n_free, 1));
}

/* Sets a variable's penalty and slack for the present λ and accuracy. */
void sp_variable_price(const sp_solver *s, sp_variable *v, double noise) {
    v->l1 = s->l1 * v->l1_factor, v->l2 = s->l2 * v->l2_factor;
    double scale = sp_certificate_scale(s, v);
    if (s->accuracy > 0) {
        v->slack = s->accuracy * scale + noise;
    } else {
        v->slack =
            (v->l1 > 0 ? SP_MIN(TIE_MARGIN, s->problem.tol / (double)(s->n_outputs + 1)) * scale
                       : 0) +
            noise;
    }
}

void sp_set_price(sp_solver *s) {
    double noise = sp_rounding_noise(s);
    double least = INFINITY;
    if (s->l1 == 0 && s->l2 > 0) s->ridge_pull = ridge_pull(s);
    for (sp_index i = 0; i < s->set.size; i++) {
        sp_variable_price(s, &s->set.variables[i], noise);
        least = SP_MIN(least, s->set.variables[i].slack);
    }
    /* An error in an intercept shows in the gradient of a sparse column, which is not centred. */
    if (s->n_rows && s->problem.design.matrix->starts) least = (least - noise) / 6 + noise;
    /* Collinearity inflates an error in the unpenalized variables, and it shows in all others. */
    if (s->free_inflation > 1 && s->free_inflation < INFINITY)
        least = (least - noise) / sqrt(s->free_inflation) + noise;
    for (sp_index i = 0; i < s->n_free; i++) s->set.variables[i].slack = least;
}

/* The largest violation on the working set, in slacks. */
double sp_worst_excess(const sp_solver *s) {
    if (s->groups) return sp_group_worst_excess(s);
    double worst = 0;
    for (sp_index i = 0; i < s->set.size; i++) {
        const sp_variable *v = &s->set.variables[i];
        double violation = fabs(sp_violation(v, s->set.beta[i], s->set.gradient[i]));
        if (violation > worst * v->slack) worst = violation / v->slack;
    }
    return worst;
}

void sp_read_violations(sp_solver *s) {
    sp_working_set *set = &s->set;
    if (s->groups) {
        sp_group_read_violations(s);
        return;
    }
    for (sp_index i = 0; i < set->size; i++)
        set->violation[i] = sp_signed_violation(&set->variables[i], set->beta[i], set->gradient[i]);
}

/* Counts one variable, or the length of a group's violations. Their scales can lie far apart, so
 * rounding in one must not count against another. */
void sp_kkt_add(const sp_solver *s, sp_kkt *kkt, const sp_variable *variables,
                const double *violations, sp_index count, double rounding_floor) {
    double all = 0, beyond_rounding = 0;
    for (sp_index i = 0; i < count; i++) {
        if (violations[i] <= 0) continue;
        double share = SP_MIN(violations[i] / sp_certificate_scale(s, &variables[i]), 1e150);
        all += share * share;
        if (violations[i] > rounding_floor || isinf(violations[i]))
            beyond_rounding += share * share;
    }
    if (all > kkt->all * kkt->all) kkt->all = sqrt(all);
    if (beyond_rounding > 0)
        kkt->beyond_rounding = SP_MAX(kkt->beyond_rounding, sqrt(beyond_rounding));
}

/* Over all features. The screen has admitted any that violates by more than `tol` and rounding. */
sp_kkt sp_measure_kkt(sp_solver *s) {
    const sp_working_set *set = &s->set;
    double rounding_floor = sp_rounding_floor(s);
    sp_kkt kkt = {s->screen.kkt, SP_MIN(s->screen.kkt, s->problem.tol)};
    sp_read_violations(s);
    for (sp_index first = 0, run = 0, count; first < set->size; first += count, run++) {
        count = s->groups ? s->groups->runs[run].size : 1;
        sp_kkt_add(s, &kkt, set->variables + first, set->violation + first, count, rounding_floor);
    }
    return kkt;
}

static bool has_independent_support(const sp_solver *s) {
    if (s->method != SP_BY_FACTOR || s->face.is_singular) return false;
    for (sp_index i = 0; i < s->set.size; i++) {
        const sp_variable *v = &s->set.variables[i];
        if (s->set.beta[i] != 0 && !v->in_face && v->feature != SP_INTERCEPT) return false;
    }
    return true;
}

sp_point sp_certify(sp_solver *s, sp_kkt kkt) {
    double tol = s->problem.tol;
    sp_point point = {.kkt = kkt.all, .separated = s->separated};
    if (kkt.beyond_rounding <= tol) {
        sp_gap gap = sp_bound_gap(s, kkt.all);
        point.converged = gap.relative <= sp_gap_tolerance(s);
        point.presumed = gap.doubt == SP_PRESUMED;
        point.doubted = gap.doubt == SP_DOUBTED;
        /* Where rounding swamps a threshold, the gap says more than the violations do. */
        if (point.converged && kkt.all > tol)
            point.kkt = SP_MAX(kkt.beyond_rounding, SP_MIN(gap.relative, tol));
        if (!point.converged && !s->separated) point.kkt = SP_MAX(kkt.all, SP_MIN(gap.relative, 1));
    }
    point.independent = has_independent_support(s);
    if (s->has_deviance) {
        double explained = (s->null_value - s->value) / (s->null_value - s->problem.saturated_loss);
        point.deviance_ratio = SP_MIN(explained, 1);
    }
    return point;
}

static int by_urgency(const void *left, const void *right) {
    const sp_candidate *a = left, *b = right;
    if (a->urgency != b->urgency) return a->urgency > b->urgency ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Most urgent first. Urgencies that differ only by rounding go by position. */
void sp_sort_candidates(sp_candidate *candidates, sp_index count) {
    for (sp_index c = 0; c < count; c++) {
        double split = candidates[c].urgency * 0x1p30;
        candidates[c].urgency = isfinite(split) ? split - (split - candidates[c].urgency) : DBL_MAX;
    }
    if (count > 1) qsort(candidates, (size_t)count, sizeof *candidates, by_urgency);
}
