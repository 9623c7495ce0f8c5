/* The active-set method. Given the free variables and their signs, the minimum of the model is one
 * linear solve. Each round corrects that guess: the violators join as a block, and the variables
 * that reach zero or a bound on the way to the new solution leave. The model falls in every round,
 * so the rounds cannot cycle. */
#include "penalty/l1/l1.h"

/* Brings the face and its factor in line with a point that something else moved. */
void sp_active_set_resume(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_system_prepare(s);
    if (s->ctx->status) return;
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        v->is_blocked = false;
        v->in_face &= sp_is_interior(v, set->beta[i]);
        v->sign = 1 - 2 * (set->beta[i] < 0);
    }
    sp_system_drop_marked(s);
    sp_index count = 0;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        if (!v->in_face && sp_is_interior(v, set->beta[i])) s->slots[count++] = i;
    }
    sp_system_add(s, s->slots, count, false);
}

/* The first solve of a new λ ends at the same point from any start on the face, so the guess
 * matters only for whom it pushed off the face. Taking the rest back to the last solution, where
 * the gradient is known, saves a pass over the Hessian. Returns whether it did. */
static bool retract_guess(sp_solver *s) {
    sp_working_set *set = &s->set;
    if (!sp_l1(s)->has_expectations || !s->is_quadratic || sp_l1(s)->last_rounds < 2) return false;
    sp_index n_pushed = 0;
    for (sp_index i = 0; i < set->size; i++)
        n_pushed += !set->variables[i].in_face && set->beta[i] != set->variables[i].past[0];
    if (!sp_tracks_gradient(s, n_pushed)) return false;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        if (v->in_face) set->beta[i] = v->past[0];
        if (set->beta[i] != v->past[0]) sp_track_gradient(s, i, set->beta[i] - v->past[0]);
    }
    return true;
}

bool sp_face_is_stationary(const sp_solver *s) {
    for (sp_index f = 0; f < s->face.size; f++) {
        sp_index slot = s->face.slots[f];
        if (!(fabs(sp_face_residual(&s->set, slot)) <= s->set.variables[slot].tolerance))
            return false;
    }
    return true;
}

/* Lists the violators outside the face in s->slots, worst first, and gives each its sign. At the
 * start of a λ, the gradient extrapolated along the path is the better guide to who will enter. */
sp_index sp_find_violators(sp_solver *s, bool by_expectation) {
    sp_working_set *set = &s->set;
    sp_candidate *candidates = sp_l1(s)->candidates;
    sp_index count = 0;
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        if (v->in_face || v->is_blocked) continue;
        double gradient = by_expectation ? v->expected_gradient : set->gradient[i];
        double violation = sp_signed_violation(v, set->beta[i], gradient);
        if (violation <= v->tolerance) continue;
        double side = set->beta[i] != 0 ? set->beta[i] : gradient - v->reaction;
        v->sign = side < 0 ? -1 : 1;
        sp_index position = v->feature * s->n_outputs + v->output;
        candidates[count++] = (sp_candidate){violation, position, i};
    }
    sp_sort_candidates(candidates, count);
    for (sp_index c = 0; c < count; c++) s->slots[c] = candidates[c].slot;
    return count;
}

/* Solves for a correction from the present gradient, so error in the factor cannot build up. */
static void find_step(sp_solver *s, bool roughly, double noise) {
    double largest = 0, least = INFINITY, *step = s->set.step;
    for (sp_index f = 0; f < s->face.size; f++) {
        step[f] = sp_face_residual(&s->set, s->face.slots[f]);
        largest = SP_MAX(largest, fabs(step[f]));
        least = SP_MIN(least, s->set.variables[s->face.slots[f]].tolerance);
    }
    /* Zeros for what the last round settled make half of the solve free. */
    double settled = SP_MIN(SP_MAX(least / 100, noise), largest / 1e3);
    for (sp_index f = 0; f < s->face.size && fabs(step[f]) <= settled; f++) step[f] = 0;
    double tolerance = roughly ? SP_MAX(least / 2, largest / ROUGH_GAIN) : least / 2;
    if (s->face.size) sp_system_solve(s, step, tolerance);
}

/* The noise grows with β, and on a nearly singular face β can grow by many orders. */
void sp_follow_noise(sp_solver *s, double *noise) {
    double now = sp_rounding_noise(s);
    if (now > *noise / NOISE_DRIFT && now < *noise * NOISE_DRIFT) return;
    for (sp_index i = 0; i < s->set.size; i++) {
        s->set.variables[i].tolerance = SP_MAX(s->set.variables[i].tolerance - *noise, 0) + now;
    }
    *noise = now;
}

/* Whether a step is exact on its face, and the pass over the rows that follows it tells who else
 * violates for little more than the model would. */
static bool is_checked_by_loss(const sp_solver *s) {
    bool is_exact = s->method == SP_BY_FACTOR && s->l2 == 0 && !s->face.is_singular;
    bool is_lasso = sp_is_l1_norm(s) && s->l1 > 0;
    return is_exact && is_lasso && !s->is_quadratic && s->set.pass_cost <= CHEAP_PASS;
}

bool sp_active_set_minimize(sp_solver *s) {
    enum { WATCHED = 32 };
    sp_record_route(s, s->method == SP_BY_DUAL_FACTOR ? L1_DUAL_FORM : L1_ACTIVE_SET);
    SP_RESERVE(s->ctx, sp_l1(s)->candidates, s->set.size);
    sp_active_set_resume(s);
    if (s->ctx->status) return false;
    sp_index block = s->set.size, n_dropped = 0, refinements = 0;
    sp_index most_rounds =
        s->method == SP_BY_DUAL_FACTOR ? MOST_DUAL_ROUNDS : 100 + 20 * s->set.size;
    double noise = sp_rounding_noise(s);
    /* A tracked gradient is good enough to step from, but not to stop at. */
    bool is_tracked = retract_guess(s);

    for (sp_index round = 0; round < most_rounds && !s->ctx->status; round++, s->rounds++) {
        if (!is_tracked) sp_model_gradient(s);
        bool hasty = round < HASTY_ROUNDS;
        bool stationary =
            !is_tracked && (refinements > MOST_FACE_REFINEMENTS || sp_face_is_stationary(s));
        bool may_add = stationary || (hasty && !n_dropped);
        bool by_expectation = sp_l1(s)->has_expectations && !stationary;
        sp_index n_violators = may_add ? sp_find_violators(s, by_expectation) : 0;
        sp_l1(s)->has_expectations = false;
        if (stationary && n_violators == 0) return true;

        sp_index n_added = sp_system_add(s, s->slots, SP_MIN(block, n_violators), false);
        if (stationary && n_added == 0) n_added = sp_system_add(s, s->slots, 1, true);
        if (s->ctx->status) return false;
        sp_index newest[WATCHED], n_watched = SP_MIN(n_added, WATCHED);
        for (sp_index c = 0; c < n_watched; c++) newest[c] = s->face.slots[s->face.size - 1 - c];
        double before = n_added ? s->set.beta[newest[0]] : 0;

        find_step(s, hasty && n_added + n_dropped > 2, noise);
        n_dropped = sp_take_projected_step(s);
        bool is_plain = round == 0 && !by_expectation && !n_violators && !n_dropped;
        if (is_plain && is_checked_by_loss(s)) return true;
        is_tracked = hasty && n_dropped && sp_tracks_gradient(s, n_dropped);
        refinements = n_added || n_dropped ? 0 : refinements + 1;
        sp_index n_rejected = 0;
        for (sp_index c = 0; c < n_watched; c++) n_rejected += !s->set.variables[newest[c]].in_face;
        /* In exact arithmetic a lone newcomer moves inward, so its violation was only noise. */
        if (stationary && n_added == 1 && n_rejected && s->set.beta[newest[0]] == before)
            s->set.variables[newest[0]].is_blocked = true;
        /* Collinear newcomers push one another out, so fewer are let in at a time. */
        if (n_added)
            block = 2 * n_rejected >= n_watched ? (n_added + 1) / 2 : SP_MAX(block, 2 * n_added);
        sp_follow_noise(s, &noise);
    }
    return false;
}
