/* What counts as optimal: the scale of each violation, and the limit that rounding sets. */
#include <float.h>
#include <stdlib.h>

#include "descent/solver.h"
#include "groups/groups.h"

/* Without a margin above the threshold, tied columns would swap places for ever. */
static const double TIE_MARGIN = 1e-10;

/* The certificate forgives this many times the noise, but never more than this share of σ. */
static const double FLOOR_FACTOR = 16, FLOOR_CAP = 1e-6;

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

/* The error that rounding leaves in a gradient. */
double sp_rounding_noise(const sp_solver *s) {
    double norm = 0;
    for (sp_index i = 0; i < s->set.size; i++) norm += fabs(s->set.beta[i]);
    return 4 * DBL_EPSILON * (s->problem.response_size + s->mean_curvature * norm);
}

double sp_certificate_scale(const sp_solver *s, const sp_variable *v) {
    /* A constant y leaves nothing but rounding in the null residual. */
    double size = s->problem.response_size,
           sigma = s->sigma > 16 * DBL_EPSILON * size ? s->sigma : size;
    double scale = SP_MAX(v->spread * sigma, DBL_MIN);
    return v->l1 > 0 ? SP_MIN(v->l1, scale) : scale;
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
    for (sp_index i = 0; i < s->set.size; i++) {
        sp_variable_price(s, &s->set.variables[i], noise);
        least = SP_MIN(least, s->set.variables[i].slack);
    }
    /* An error in an intercept shows in the gradient of a sparse column, which is not centred. */
    if (s->n_rows && s->problem.design.matrix->starts) least = (least - noise) / 6 + noise;
    for (sp_index i = 0; i < s->set.size && s->set.variables[i].feature == SP_INTERCEPT; i++)
        s->set.variables[i].slack = least;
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

/* The largest violation that the certificate puts down to rounding. */
double sp_forgiven_violation(const sp_solver *s, double noise) {
    double cap = SP_MAX(FLOOR_CAP * s->sigma, 1e3 * DBL_EPSILON * s->problem.response_size);
    return SP_MIN(FLOOR_FACTOR * noise, cap);
}

/* Counts a violation towards a point's certificate; `kkt` is its relative size. */
void sp_certify_violation(const sp_solver *s, double violation, double kkt, double noise,
                          sp_point *point) {
    bool fails = kkt > s->problem.tol && violation > sp_forgiven_violation(s, noise);
    if (fails && point->outcome == SP_CONVERGED) point->outcome = SP_NOT_CONVERGED;
    point->kkt = SP_MAX(point->kkt, kkt);
}

void sp_certify_variable(const sp_solver *s, const sp_variable *v, double beta, double gradient,
                         double noise, sp_point *point) {
    double violation = isfinite(beta + gradient) ? fabs(sp_violation(v, beta, gradient)) : INFINITY;
    sp_certify_violation(s, violation, violation / sp_certificate_scale(s, v), noise, point);
}

sp_point sp_certify(const sp_solver *s) {
    const sp_working_set *set = &s->set;
    double noise = sp_rounding_noise(s);
    sp_point point = {.kkt = s->screen.kkt, .outcome = SP_CONVERGED};
    point.independent = s->method == SP_BY_FACTOR && !s->face.is_singular;
    if (s->groups) sp_group_certify(s, noise, &point);
    for (sp_index i = 0; i < set->size && !s->groups; i++) {
        const sp_variable *v = &set->variables[i];
        sp_certify_variable(s, v, set->beta[i], set->gradient[i], noise, &point);
        if (set->beta[i] != 0 && !v->in_face && v->feature != SP_INTERCEPT)
            point.independent = false;
    }
    if (s->separated) point.outcome = SP_SEPARATED;
    double null_deviance = s->null_value - s->problem.saturated_loss;
    if (s->sigma > sp_rounding_noise(s) && null_deviance > 0) {
        point.deviance_ratio = SP_MIN((s->null_value - s->value) / null_deviance, 1);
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
