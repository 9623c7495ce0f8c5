/* The active-set method. Given the free variables and their signs, the minimum of the model is one
 * linear solve; each round corrects that guess.
 *
 * Bold rounds take the whole step and drop every variable that leaves its interval. They are fast
 * but can cycle, so after a few setbacks the rounds turn monotone and stop at the first one. */
#include "descent/solver.h"

enum { BOLD_SETBACKS = 6, MOST_REFINEMENTS = 3 };

static double face_residual(const sp_working_set *set, sp_index slot) {
    const sp_variable *v = &set->variables[slot];
    return set->gradient[slot] - v->l2 * set->beta[slot] - v->sign * v->l1;
}

/* Brings the face in line with a point that something else has moved. */
static void resume(sp_solver *s) {
    sp_working_set *set = &s->set;
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        v->blocked = false;
        v->in_face &= sp_is_interior(v, set->beta[i]);
        v->sign = set->beta[i] < 0 ? -1 : 1;
    }
    sp_face_drop_marked(s);
    sp_index count = 0;
    for (sp_index i = 0; i < set->size; i++) {
        if (!set->variables[i].in_face && sp_is_interior(&set->variables[i], set->beta[i]))
            s->slots[count++] = i;
    }
    sp_face_add(s, s->slots, count, false);
}

static bool is_stationary(const sp_solver *s) {
    for (sp_index f = 0; f < s->face.size; f++) {
        sp_index slot = s->face.slots[f];
        if (!(fabs(face_residual(&s->set, slot)) <= s->set.variables[slot].slack)) return false;
    }
    return true;
}

/* Lists the violators outside the face in s->slots, worst first, and gives each its sign. */
static sp_index find_violators(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_index count = 0;
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        if (v->in_face || v->blocked) continue;
        double violation = sp_violation(v, set->beta[i], set->gradient[i]);
        if (fabs(violation) <= v->slack) continue;
        v->sign = (set->beta[i] != 0 ? set->beta[i] : violation) < 0 ? -1 : 1;
        sp_index position = v->feature * s->n_outputs + v->output;
        s->candidates[count++] = (sp_candidate){fabs(violation), position, i};
    }
    sp_sort_candidates(s->candidates, count);
    for (sp_index c = 0; c < count; c++) s->slots[c] = s->candidates[c].slot;
    return count;
}

/* Solves for a correction from the present gradient, so that error in the factor cannot build up.
 */
static void find_step(sp_solver *s, bool roughly) {
    double largest = 0, least_slack = INFINITY, *step = s->set.step;
    for (sp_index f = 0; f < s->face.size; f++) {
        double residual = face_residual(&s->set, s->face.slots[f]);
        double slack = s->set.variables[s->face.slots[f]].slack;
        /* Zeros for what the last round settled make half of the solve free. */
        step[f] = fabs(residual) > 0.01 * slack ? residual : 0;
        largest = SP_MAX(largest, fabs(residual)), least_slack = SP_MIN(least_slack, slack);
    }
    if (s->face.size) sp_face_solve(s, step, SP_MAX(least_slack / 2, roughly ? largest / 50 : 0));
}

static double end_ahead(const sp_variable *v, double step) {
    return step < 0 ? sp_low_end(v, v->sign) : sp_high_end(v, v->sign);
}

/* Returns how many variables reached the end of their interval and were dropped. */
static sp_index take_step(sp_solver *s, bool monotone, double *length) {
    sp_working_set *set = &s->set;
    double *reach = set->scratch;
    *length = 1;
    for (sp_index f = 0; f < s->face.size; f++) {
        sp_index slot = s->face.slots[f];
        double step = set->step[f], room = end_ahead(&set->variables[slot], step) - set->beta[slot];
        reach[f] = step != 0 && fabs(room) <= fabs(step) ? room / step : INFINITY;
        if (monotone) *length = SP_MIN(*length, reach[f]);
    }
    sp_index n_dropped = 0;
    for (sp_index f = 0; f < s->face.size; f++) {
        sp_index slot = s->face.slots[f];
        sp_variable *v = &set->variables[slot];
        if (reach[f] <= *length * (1 + 1e-12)) {
            set->beta[slot] = end_ahead(v, set->step[f]);
            v->in_face = false, n_dropped++;
        } else {
            set->beta[slot] += *length * set->step[f];
        }
    }
    if (n_dropped) sp_face_drop_marked(s);
    return n_dropped;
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

bool sp_active_set_minimize(sp_solver *s) {
    sp_face_prepare(s);
    if (s->ctx->status) return false;
    resume(s);
    sp_index block = s->set.size, n_dropped = 0, last_added = 0, setbacks = 0, refinements = 0;
    sp_index most_rounds = s->method == SP_BY_DUAL_FACTOR ? 40 : 100 + 20 * s->set.size;
    double noise = sp_rounding_noise(s);

    for (sp_index round = 0; round < most_rounds && !s->ctx->status; round++, s->rounds++) {
        sp_model_gradient(s);
        bool monotone = setbacks >= BOLD_SETBACKS;
        bool stationary = refinements > MOST_REFINEMENTS || is_stationary(s);
        sp_index n_violators = stationary || !(monotone || n_dropped) ? find_violators(s) : 0;
        if (stationary && n_violators == 0) return true;

        sp_index n_added = sp_face_add(s, s->slots, SP_MIN(block, n_violators), false);
        if (stationary && n_added == 0) {
            n_added = sp_face_add(s, s->slots, 1, true);
            setbacks = BOLD_SETBACKS, monotone = true;
        }
        if (s->ctx->status) return false;
        sp_variable *newest = n_added ? &s->set.variables[s->face.slots[s->face.size - 1]] : NULL;
        if (n_added) last_added = n_added;

        double length;
        find_step(s, !monotone && n_added + n_dropped > 2);
        n_dropped = take_step(s, monotone, &length);
        /* In exact arithmetic a lone newcomer moves inward, so its violation was only noise. */
        if (length == 0 && last_added == 1 && newest && !newest->in_face) newest->blocked = true;
        refinements = n_added || n_dropped ? 0 : refinements + 1;
        setbacks += n_added && n_dropped;
        /* Collinear newcomers push one another out, so fewer are let in at a time. */
        if (n_added)
            block = 2 * n_dropped > n_added ? (n_added + 1) / 2 : SP_MAX(block, 2 * n_added);
        follow_noise(s, &noise);
    }
    return false;
}
