/* A bound on how far the objective is above its minimum.
 *
 * A small gradient proves that only together with something that holds each variable in place. With
 * u the variable's violation plus the rounding noise, each is held by the first of these that
 * serves:
 *
 *   an ℓ1 threshold l ≫ u   scaling the residual by 1 − κ, for κ = max u/l, gives a dual point
 *                           whose gap is at most κ²·loss + 2κ·penalty;
 *   a ridge m               it adds at most u²/2m;
 *   the loss's curvature    it adds at most u²·tr(H⁻¹)/2, which bounds the Newton decrement. */
#include <float.h>

#include "descent/solver.h"
#include "design/rounding.h"
#include "groups/groups.h"

/* Beyond this u/l, the first bound is no use at the default tolerance. */
static const double FIRM_SHARE = 1e-3;

/* A factor errs by about ε·tr(H⁻¹), so it is trusted while that is tiny. The margin covers the
 * chance that the estimate of the trace falls short. */
static const double TRUSTED_INFLATION = 1e10;

/* Cross-products cannot tell a column that the others explain to within this share of its length
 * from one that they explain exactly. */
static const double DEPENDENCE = 1e-9;

/* Where rounding hides the violations of a ridge, its β must still be known to this share. */
static const double RIDGE_DRIFT = 1e-4;

/* No objective is resolved further than the square of this share of the response's size. */
static const double RESOLUTION = 1e-11;

/* Mean 0 and variance 1, and with no pattern that a polynomial contrast could cancel. */
static double scrambled(sp_index position) {
    uint64_t bits = (uint64_t)(position + 1000) * 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 31) * 0xBF58476D1CE4E5B9u;
    bits ^= bits >> 29;
    return ((double)(bits >> 11) * 0x1p-53 - 0.5) * sqrt(12);
}

static bool has_classes(const sp_solver *s) { return s->n_outputs > 1 && !s->is_quadratic; }

/* Classes have no gradient along their common shift, so the probe has no part along it either. */
static double probe(const sp_solver *s, const sp_variable *v) {
    sp_index first = v->feature * s->n_outputs;
    double value = scrambled(first + v->output);
    if (!has_classes(s)) return value;
    return (value - scrambled(first + (v->output + 1) % s->n_outputs)) / sqrt(2);
}

/* An estimate of tr(H⁻¹) on the face, as ‖L⁻¹x‖² for a random x, or infinity if the factor is not
 * to be trusted. */
static double inverse_trace(sp_solver *s) {
    const sp_face *face = &s->face;
    double *x = s->set.step, from_pivots = 0;
    if (face->is_singular || s->ctx->status) return INFINITY;
    for (sp_index f = 0; f < face->size; f++) {
        x[f] = probe(s, &s->set.variables[face->slots[f]]);
        from_pivots += face->factor.inverse_diagonal[f] * face->factor.inverse_diagonal[f];
    }
    sp_cholesky_forward(s->ctx, &face->factor, x);
    double trace = s->ctx->simd->dot(face->size, x, x);
    if (!has_classes(s)) trace = SP_MAX(trace, from_pivots);
    trace = SP_MAX(trace, 1 / s->mean_curvature);
    double inflation = trace * s->mean_curvature;
    /* Damping hides any curvature below its own. */
    bool is_damped = inflation * s->hessian_damping > 1e-3;
    return inflation <= TRUSTED_INFLATION && !is_damped ? trace : INFINITY;
}

/* What the variables add up to. */
typedef struct {
    double noise, firm_share;
    double trace;     /* tr(H⁻¹) of those that the curvature holds */
    double kappa;     /* the largest u/l of those that a threshold holds */
    double quadratic; /* twice the terms of those that a ridge or the curvature holds */
    double unheld;    /* the largest u of the rest */
    double seen;      /* their largest violation, without the noise */
    double inverse;   /* the largest inverse curvature in `quadratic` */
    double ridge;     /* the largest ridge there */
} terms;

/* Adds a variable with this signed violation, and returns its u/l if a threshold holds it. */
static inline double add_variable(terms *t, const sp_variable *v, double violation,
                                  bool has_curvature) {
    double u = SP_MAX(violation, 0) + t->noise;
    if (u <= t->firm_share * v->l1) return violation + t->noise > 0 ? u / v->l1 : 0;
    /* Solving exactly for the others would move this gradient by about the root of their terms. */
    if (violation + t->noise + sqrt(t->quadratic) < 0 && !has_curvature) return 0;
    double inverse = SP_MIN(has_curvature ? t->trace : INFINITY, v->l2 > 0 ? 1 / v->l2 : INFINITY);
    if (inverse < 1 / (DEPENDENCE * DEPENDENCE)) {
        t->quadratic += inverse * u * u;
        t->ridge = SP_MAX(t->ridge, v->l2);
        t->inverse = SP_MAX(t->inverse, inverse);
    } else {
        t->unheld = SP_MAX(t->unheld, u);
        t->seen = SP_MAX(t->seen, violation);
    }
    return 0;
}

/* For each feature, how many of its classes are in the face. */
static const sp_index *count_classes_in_face(const sp_solver *s) {
    sp_index *counts = s->screen.flagged;
    for (sp_index j = 0; j < s->problem.design.n_features; j++) counts[j] = 0;
    for (sp_index f = 0; f < s->face.size; f++) {
        sp_index feature = s->set.variables[s->face.slots[f]].feature;
        if (feature != SP_INTERCEPT) counts[feature]++;
    }
    return counts;
}

/* The last class of a feature adds nothing to the others but their common shift. */
static bool is_last_class(const sp_solver *s, const sp_index *classes_in_face, sp_index feature) {
    return classes_in_face && classes_in_face[feature] == s->n_outputs - 1;
}

static void add_outsiders(sp_solver *s, const sp_index *classes_in_face, terms *t) {
    sp_index p = s->problem.design.n_features;
    double least_l1 = s->l1 > 0 ? s->l1 * s->screen.least_factor : 0;
    double kappa = s->screen.kkt + t->noise / SP_MAX(least_l1, DBL_MIN);
    t->kappa = SP_MAX(t->kappa, SP_MIN(kappa, least_l1 > 0 ? t->firm_share : 0));
    if (kappa <= t->firm_share) return;
    for (sp_index k = 0; k < s->n_outputs; k++) {
        sp_scan *scan = &s->screen.scans[k];
        bool is_exact = !s->n_rows;
        for (sp_index j = 0; j < p && !s->ctx->status; j++) {
            if (isinf(s->screen.threshold[k * p + j])) continue;
            sp_variable v = sp_variable_new(s, j, k);
            sp_variable_price(s, &v, t->noise);
            if (t->noise <= t->firm_share * v.l1) continue;
            /* A group's threshold is not one for each of its members. */
            if (s->groups) v.l1 = 0;
            double bound = sp_signed_violation(&v, 0, scan->gradient[j]) + sp_scan_radius(scan, j);
            if (bound > t->noise && !is_exact) {
                sp_scan_exact(s->ctx, scan, s->residual + k * s->n_rows, NULL);
                bound = sp_signed_violation(&v, 0, scan->gradient[j]);
                is_exact = true;
            }
            add_variable(t, &v, bound, is_last_class(s, classes_in_face, j));
        }
    }
}

/* Whether the factor speaks for this variable. */
static bool is_in_factor(const sp_solver *s, sp_index slot, const sp_index *classes_in_face) {
    /* Targets share their rows of a group's factor. */
    const sp_variable *v = &s->set.variables[s->groups ? slot - slot % s->groups->tied : slot];
    if (v->in_face) return true;
    /* An intercept stays out only at exactly 0, which is where centred data leaves it. */
    if (v->feature == SP_INTERCEPT) return s->set.beta[slot] == 0;
    return is_last_class(s, classes_in_face, v->feature);
}

/* The curvature holds the variables of the face's factor, or else the unpenalized ones. */
static terms gather(sp_solver *s, double trace, bool by_face, double firm_share) {
    const sp_working_set *set = &s->set;
    terms t = {.noise = sp_rounding_noise(s), .firm_share = firm_share, .trace = trace};
    const sp_index *classes_in_face = by_face && has_classes(s) ? count_classes_in_face(s) : NULL;
    /* The factor's variables go first, since the others' margins must cover their terms. */
    for (sp_index i = 0; by_face && i < set->size; i++) {
        if (is_in_factor(s, i, classes_in_face))
            set->scratch[i] = add_variable(&t, &set->variables[i], set->violation[i], true);
    }
    double largest = 0;
    for (sp_index first = 0, run = 0, end; first < set->size; first = end, run++) {
        double squares = 0;
        end = first + (s->groups ? s->groups->runs[run].size : 1);
        for (sp_index i = first; i < end; i++) {
            const sp_variable *v = &set->variables[i];
            double share = by_face && is_in_factor(s, i, classes_in_face)
                               ? set->scratch[i]
                               : add_variable(&t, v, set->violation[i], !by_face && i < s->n_free);
            squares += share * share;
        }
        largest = SP_MAX(largest, squares);
    }
    t.kappa = sqrt(largest);
    if (!s->is_refitting && !isinf(s->lambda)) add_outsiders(s, classes_in_face, &t);
    return t;
}

typedef struct {
    double loss, penalty; /* the loss is counted from that of the saturated fit */
    double whole;         /* their sum, or the least that can be resolved */
} objective;

static objective objective_of(const sp_solver *s) {
    const sp_working_set *set = &s->set;
    double size = s->problem.response_size;
    objective o = {.loss = SP_MAX(s->value - s->problem.saturated_loss, 0)};
    for (sp_index i = 0; i < set->size; i++) {
        set->step[i] = 0;
        o.penalty += sp_penalty_change(&set->variables[i], 0, set->beta[i]);
    }
    if (s->groups) o.penalty = sp_group_penalty_change(s, set->step, set->beta);
    /* From cross-products, the loss is a difference of numbers as large as the null model's. */
    double rounding = DBL_EPSILON * (s->n_rows ? fabs(s->problem.saturated_loss) : size * size);
    o.whole = SP_MAX(o.loss + o.penalty, rounding + DBL_MIN);
    return o;
}

static double relative_gap(objective o, terms t, bool presumes) {
    double gap = t.kappa * (t.kappa * o.loss + 2 * o.penalty) + t.quadratic / 2;
    if (t.unheld > 0) gap += presumes ? pow(t.unheld / DEPENDENCE, 2) / 2 : INFINITY;
    return gap / o.whole;
}

/* Whether the objective is so flat in some direction that β may be far off all the same. */
static sp_doubt doubt_of(const sp_solver *s, objective o, terms t) {
    /* The ridge term of the error in β is a part of the gap, and a small one if H dwarfs it. */
    double drift = t.quadratic / 2 * SP_MIN(t.ridge * t.inverse, 1);
    bool has_drift = s->l1 == 0 && o.penalty > 0 && drift > RIDGE_DRIFT * RIDGE_DRIFT * o.penalty;
    if (has_drift || t.inverse * s->mean_curvature > TRUSTED_INFLATION) return SP_DOUBTED;
    if (t.unheld == 0) return SP_UNDOUBTED;
    /* A factor solves least squares to rounding, which leaves an exact copy no gradient. */
    bool is_solved = s->is_quadratic && s->method == SP_BY_FACTOR;
    bool is_near_copy = is_solved && t.seen > sp_gradient_floor(s->problem.response_size);
    return is_near_copy || s->lambda > 0 ? SP_DOUBTED : SP_PRESUMED;
}

/* The relative gap, by the curvature on the whole face. */
static sp_gap gap_by_face(sp_solver *s, objective o, double *trace) {
    double goal = sp_gap_tolerance(s);
    *trace = sp_complete_factor(s) ? inverse_trace(s) : INFINITY;
    terms t = gather(s, *trace, true, goal / 3);
    return (sp_gap){relative_gap(o, t, true), doubt_of(s, o, t)};
}

/* The same, with a new factor if descent has left none and the gradient alone does not serve. */
static sp_gap gap_by_any_face(sp_solver *s, objective o, double *trace) {
    sp_gap gap = gap_by_face(s, o, trace);
    if (gap.relative <= sp_gap_tolerance(s) || s->separated || sp_has_factor(s)) return gap;
    if (sp_adopt_factor(s)) return gap_by_face(s, o, trace);
    /* No factor fits in memory, so the columns are taken to be well conditioned. */
    terms t = gather(s, 0, true, sp_gap_tolerance(s) / 3);
    t.quadratic += pow((double)s->set.size * t.unheld, 2) / s->mean_curvature;
    t.unheld = 0;
    return (sp_gap){relative_gap(o, t, false), SP_PRESUMED};
}

/* A residual at rounding level leaves nothing to gain, however the columns are conditioned. */
static bool is_exact_fit(const sp_solver *s) {
    double level = SP_MIN(sp_rounding_floor(s), RESOLUTION * s->problem.response_size);
    return s->n_rows && sp_residual_rms(s) <= level;
}

/* Violations within `tol` of their thresholds leave a gap of up to twice that. */
double sp_gap_tolerance(const sp_solver *s) { return 3 * SP_MAX(s->problem.tol, 1e-9); }

/* The usual lasso needs no pass: `kkt` bounds κ, and only the intercepts are free. */
static bool is_plainly_close(const sp_solver *s, double kkt) {
    if (!(s->l1 > 0) || s->groups || s->has_unpenalized) return false;
    double noise = sp_rounding_noise(s), goal = sp_gap_tolerance(s) / 3;
    double kappa = kkt + noise / (s->l1 * s->screen.least_factor);
    double of_intercepts = (double)s->n_free * (kkt * s->sigma + noise);
    double loss = s->value - s->problem.saturated_loss;
    return kappa <= 1.2 * goal && of_intercepts * of_intercepts <= goal * loss * s->mean_curvature;
}

/* Needs the violations of the present point, and the largest of them as `kkt`. */
sp_gap sp_bound_gap(sp_solver *s, double kkt) {
    if (is_plainly_close(s, kkt)) return (sp_gap){sp_gap_tolerance(s), SP_UNDOUBTED};
    objective o = objective_of(s);
    double trace = s->free_inflation * (double)s->n_free / s->mean_curvature;
    if (s->is_refitting) {
        /* The gradient alone usually serves, which saves each support a solve with the factor. */
        terms t = gather(s, INFINITY, false, 0);
        sp_gap gap = {relative_gap(o, t, true), doubt_of(s, o, t)};
        if (gap.relative <= sp_gap_tolerance(s) && gap.doubt != SP_DOUBTED) return gap;
    }
    sp_gap by_penalty = {INFINITY, SP_UNDOUBTED};
    if (s->lambda > 0) {
        terms t = gather(s, trace, false, FIRM_SHARE);
        by_penalty = (sp_gap){relative_gap(o, t, false), doubt_of(s, o, t)};
    }
    if (by_penalty.relative <= sp_gap_tolerance(s) && by_penalty.doubt == SP_UNDOUBTED)
        return by_penalty;
    if (is_exact_fit(s)) return (sp_gap){0, SP_UNDOUBTED};
    sp_gap by_face = gap_by_any_face(s, o, &trace);
    bool is_better = by_face.relative <= SP_MAX(by_penalty.relative, sp_gap_tolerance(s));
    return is_better ? by_face : by_penalty;
}

/* Once the unpenalized part is fitted: how much its collinearity inflates an error, on average. */
double sp_measure_free_inflation(sp_solver *s) {
    double trace;
    sp_read_violations(s);
    sp_gap gap = gap_by_any_face(s, objective_of(s), &trace);
    if (!(gap.relative <= sp_gap_tolerance(s)) && !is_exact_fit(s)) return INFINITY;
    /* With no factor, the solver has still reached rounding level, so no weak direction matters. */
    return isinf(trace) ? 1 : SP_MAX(trace * s->mean_curvature / (double)s->n_free, 1);
}
