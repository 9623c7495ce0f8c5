/* The active-set method. Given the free variables and their signs, the minimum of the model is one
 * linear solve. Each round corrects that guess: the violators join as a block, and the variables
 * that reach zero or a bound on the way to the new solution leave. The model falls in every round,
 * so the rounds cannot cycle. */
#include "descent/solver.h"

/* After so many rounds, variables join only when the face is fully solved. */
enum { HASTY_ROUNDS = 20, MOST_REFINEMENTS = 3 };

void sp_active_set_resume(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_face_prepare(s);
    if (s->ctx->status) return;
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        v->blocked = false;
        v->in_face &= sp_is_interior(v, set->beta[i]);
        v->sign = 1 - 2 * (set->beta[i] < 0);
    }
    sp_face_drop_marked(s);
    sp_index count = 0;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        if (!v->in_face && sp_is_interior(v, set->beta[i])) s->slots[count++] = i;
    }
    sp_face_add(s, s->slots, count, false);
}

/* The first solve of a new λ ends at the same point from any start on the face, so the guess
 * matters only for whom it pushed off the face. Taking the rest back to the last solution, where
 * the gradient is known, saves a pass over the Hessian. Returns whether it did. */
static bool retract_guess(sp_solver *s) {
    sp_working_set *set = &s->set;
    if (!s->has_expectations || !s->is_quadratic || s->last_rounds < 2) return false;
    sp_index n_pushed = 0;
    for (sp_index i = 0; i < set->size; i++)
        n_pushed += !set->variables[i].in_face && set->beta[i] != set->variables[i].past[0];
    if (!sp_model_can_track(s, n_pushed)) return false;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        if (v->in_face) set->beta[i] = v->past[0];
        if (set->beta[i] != v->past[0]) sp_model_track(s, i, set->beta[i] - v->past[0]);
    }
    return true;
}

static bool is_stationary(const sp_solver *s) {
    for (sp_index f = 0; f < s->face.size; f++) {
        sp_index slot = s->face.slots[f];
        if (!(fabs(sp_face_residual(&s->set, slot)) <= s->set.variables[slot].slack)) return false;
    }
    return true;
}

/* Lists the violators outside the face in s->slots, worst first, and gives each its sign. At the
 * start of a λ, the gradient extrapolated along the path is the better guide to who will enter. */
static sp_index find_violators(sp_solver *s, bool by_expectation) {
    sp_working_set *set = &s->set;
    sp_index count = 0;
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        if (v->in_face || v->blocked) continue;
        double gradient = by_expectation ? v->expected_gradient : set->gradient[i];
        double violation = sp_violation(v, set->beta[i], gradient);
        if (fabs(violation) <= v->slack) continue;
        v->sign = (set->beta[i] != 0 ? set->beta[i] : violation) < 0 ? -1 : 1;
        sp_index position = v->feature * s->n_outputs + v->output;
        s->candidates[count++] = (sp_candidate){fabs(violation), position, i};
    }
    sp_sort_candidates(s->candidates, count);
    for (sp_index c = 0; c < count; c++) s->slots[c] = s->candidates[c].slot;
    return count;
}

/* Solves for a correction from the present gradient, so error in the factor cannot build up. */
static void find_step(sp_solver *s, bool roughly, double noise) {
    double largest = 0, least_slack = INFINITY, *step = s->set.step;
    for (sp_index f = 0; f < s->face.size; f++) {
        step[f] = sp_face_residual(&s->set, s->face.slots[f]);
        largest = SP_MAX(largest, fabs(step[f]));
        least_slack = SP_MIN(least_slack, s->set.variables[s->face.slots[f]].slack);
    }
    /* Zeros for what the last round settled make half of the solve free. */
    double settled = SP_MIN(SP_MAX(least_slack / 100, noise), largest / 1e3);
    for (sp_index f = 0; f < s->face.size && fabs(step[f]) <= settled; f++) step[f] = 0;
    if (s->face.size) sp_face_solve(s, step, SP_MAX(least_slack / 2, roughly ? largest / 25 : 0));
}

/* The noise grows with β, and on a nearly singular face β can grow by many orders. */
static void follow_noise(sp_solver *s, double *noise) {
    double now = sp_rounding_noise(s);
    if (now > *noise / 1.5 && now < *noise * 1.5) return;
    for (sp_index i = 0; i < s->set.size; i++) {
        s->set.variables[i].slack = SP_MAX(s->set.variables[i].slack - *noise, 0) + now;
    }
    *noise = now;
}

static sp_index count_departed(const sp_solver *s, const sp_index *slots, sp_index count) {
    sp_index departed = 0;
    for (sp_index c = 0; c < count; c++) departed += !s->set.variables[slots[c]].in_face;
    return departed;
}

bool sp_active_set_minimize(sp_solver *s) {
    enum { WATCHED = 32 };
    sp_active_set_resume(s);
    if (s->ctx->status) return false;
    sp_index block = s->set.size, n_dropped = 0, refinements = 0;
    sp_index most_rounds = s->method == SP_BY_DUAL_FACTOR ? 200 : 100 + 20 * s->set.size;
    double noise = sp_rounding_noise(s);
    /* A tracked gradient is good enough to step from, but not to stop at. */
    bool is_tracked = retract_guess(s);

    for (sp_index round = 0; round < most_rounds && !s->ctx->status; round++, s->rounds++) {
        if (!is_tracked) sp_model_gradient(s);
        bool hasty = round < HASTY_ROUNDS;
        bool stationary = !is_tracked && (refinements > MOST_REFINEMENTS || is_stationary(s));
        bool may_add = stationary || (hasty && !n_dropped);
        sp_index n_violators = may_add ? find_violators(s, s->has_expectations && !stationary) : 0;
        s->has_expectations = false;
        if (stationary && n_violators == 0) return true;

        sp_index n_added = sp_face_add(s, s->slots, SP_MIN(block, n_violators), false);
        if (stationary && n_added == 0) n_added = sp_face_add(s, s->slots, 1, true);
        if (s->ctx->status) return false;
        sp_index newest[WATCHED], n_watched = SP_MIN(n_added, WATCHED);
        for (sp_index c = 0; c < n_watched; c++) newest[c] = s->face.slots[s->face.size - 1 - c];
        double before = n_added ? s->set.beta[newest[0]] : 0;

        find_step(s, hasty && n_added + n_dropped > 2, noise);
        n_dropped = sp_take_projected_step(s);
        is_tracked = hasty && n_dropped && sp_model_can_track(s, n_dropped);
        refinements = n_added || n_dropped ? 0 : refinements + 1;
        sp_index n_rejected = count_departed(s, newest, n_watched);
        /* In exact arithmetic a lone newcomer moves inward, so its violation was only noise. */
        if (stationary && n_added == 1 && n_rejected && s->set.beta[newest[0]] == before) {
            s->set.variables[newest[0]].blocked = true;
        }
        /* Collinear newcomers push one another out, so fewer are let in at a time. */
        if (n_added) {
            block = 2 * n_rejected >= n_watched ? (n_added + 1) / 2 : SP_MAX(block, 2 * n_added);
        }
        follow_noise(s, &noise);
    }
    return false;
}
