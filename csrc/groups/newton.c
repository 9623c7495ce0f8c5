/* Newton's method on the nonzero groups, where the penalty is smooth.
 *
 * A group's penalty has the Hessian diag(stiffness) − radial·radialᵀ, which changes with every
 * step. So conjugate gradients solve each system, and the face's factor only preconditions them
 * until that has cost as much as a new one. With several targets the factor leaves out the radial
 * terms, so that one serves them all. */
#include <string.h>

#include "groups/groups.h"

static const double DAMPING = 1e-14;

typedef struct {
    double *stiffness, *radial, *step, *trial;
    double *r, *z, *direction, *product;
} newton;

static bool is_smooth(const sp_solver *s, sp_run run) {
    return sp_group_threshold(s, run) == 0 || sp_group_norm(s, run, s->set.beta) > 0;
}

/* Takes the groups that are zero out of the face. */
void sp_group_trim_face(sp_solver *s) {
    if (s->face.size == 0) return;
    SP_FOR_RUNS(s, run) {
        if (!s->set.variables[run.first].in_face || is_smooth(s, run)) continue;
        for (sp_index e = 0; e < run.size; e++) s->set.variables[run.first + e].in_face = false;
    }
    sp_face_drop_marked(s);
}

static double factoring_cost(double order) { return order * order * (order / 18 + 4); }

static bool is_worn(const sp_solver *s) {
    return s->face.stale_work > factoring_cost((double)s->face.size);
}

double sp_group_factor_cost(const sp_solver *s) {
    sp_index size = 0;
    SP_FOR_RUNS(s, run) size += is_smooth(s, run) * run.size / s->groups->tied;
    sp_index kept = is_worn(s) ? 0 : SP_MIN(s->face.size, size);
    return factoring_cost((double)size) - factoring_cost((double)kept);
}

/* Sets the penalty's Hessian, and r to minus the objective's derivative. Returns the worst excess
 * of the smooth groups. */
static double linearize(sp_solver *s, const newton *w) {
    const sp_working_set *set = &s->set;
    double worst = 0;
    sp_group_read_slacks(s, sp_rounding_noise(s) / 2);
    SP_FOR_RUNS(s, run) {
        double norm = sp_group_norm(s, run, set->beta), smooth = is_smooth(s, run);
        double tension = norm > 0 ? sp_group_threshold(s, run) / norm : 0;
        double scale = norm > 0 ? sqrt(tension) / norm : 0;
        for (sp_index i = run.first; i < run.first + run.size; i++) {
            const sp_variable *v = &set->variables[i];
            double square = v->l1_factor * v->l1_factor;
            w->stiffness[i] = v->l2 + tension * square;
            w->radial[i] = scale * square * set->beta[i];
            w->r[i] = smooth * (set->gradient[i] - w->stiffness[i] * set->beta[i]);
            sp_index row = i / s->groups->tied;
            w->stiffness[i] +=
                DAMPING * (w->stiffness[i] + sp_symmetric_entry(sp_group_hessian(s), row, row));
        }
        double excess = smooth * sp_group_excess(s, run, set->gradient + run.first, norm);
        worst = SP_MAX(worst, excess);
    }
    return worst;
}

static void fill_factor_row(const sp_solver *s, const newton *w, sp_index place, double *row) {
    const sp_index *slots = s->face.slots, *group = s->problem.penalty.groups.of_feature;
    const sp_variable *variables = s->set.variables;
    const double *hessian = sp_group_hessian(s);
    sp_index tied = s->groups->tied, i = slots[place];
    for (sp_index f = 0; f <= place; f++)
        row[f] = sp_symmetric_entry(hessian, i / tied, slots[f] / tied);
    row[place] += w->stiffness[i];
    for (sp_index f = place; tied == 1 && w->radial[i] != 0 && f >= 0; f--) {
        sp_index feature = variables[slots[f]].feature;
        if (feature == SP_INTERCEPT || group[feature] != group[variables[i].feature]) break;
        row[f] -= w->radial[i] * w->radial[slots[f]];
    }
}

/* Returns whether the factor is all new. */
static bool update_factor(sp_solver *s, const newton *w) {
    sp_face *face = &s->face;
    if (is_worn(s)) sp_face_clear(s);
    sp_group_trim_face(s);
    bool is_new = face->size == 0;
    SP_FOR_RUNS(s, run) {
        if (s->set.variables[run.first].in_face || !is_smooth(s, run)) continue;
        for (sp_index i = run.first; i < run.first + run.size; i += s->groups->tied)
            face->slots[face->size++] = i, s->set.variables[i].in_face = true;
    }
    while (face->factor.size < face->size) {
        sp_index first = face->factor.size, count = SP_MIN(face->size - first, SP_CHOLESKY_BLOCK);
        double *rows[SP_CHOLESKY_BLOCK], pivots[SP_CHOLESKY_BLOCK];
        if (!sp_cholesky_stage(s->ctx, &face->factor, count, rows)) break;
        for (sp_index r = 0; r < count; r++) fill_factor_row(s, w, first + r, rows[r]);
        sp_cholesky_append(s->ctx, &face->factor, count, -INFINITY, DAMPING, pivots);
    }
    return is_new;
}

static void precondition(sp_solver *s, const newton *w) {
    const sp_face *face = &s->face;
    double *own = s->set.scratch;
    memset(w->z, 0, (size_t)s->set.size * sizeof *w->z);
    for (sp_index k = 0; k < s->groups->tied; k++) {
        for (sp_index f = 0; f < face->size; f++) own[f] = w->r[face->slots[f] + k];
        sp_cholesky_solve(s->ctx, &face->factor, own);
        for (sp_index f = 0; f < face->size; f++) w->z[face->slots[f] + k] = own[f];
    }
}

static void multiply(sp_solver *s, const newton *w) {
    sp_group_multiply(s, w->direction, w->product);
    SP_FOR_RUNS(s, run) {
        double along = 0;
        for (sp_index i = run.first; i < run.first + run.size; i++)
            along += w->radial[i] * w->direction[i];
        for (sp_index i = run.first; i < run.first + run.size; i++)
            w->product[i] += w->stiffness[i] * w->direction[i] - along * w->radial[i];
    }
}

/* Conjugate gradients, until the residual has fallen to `share` of what it was. */
static void find_step(sp_solver *s, const newton *w, bool is_new, double share) {
    sp_index n = s->set.size;
    double energy = 1, goal = 0;
    memset(w->step, 0, (size_t)n * sizeof *w->step);
    memset(w->direction, 0, (size_t)n * sizeof *w->direction);
    for (sp_index iteration = 0; iteration < 20 + s->face.size && !s->ctx->status; iteration++) {
        double work_before = s->ctx->work;
        precondition(s, w);
        double new_energy = s->ctx->simd->dot(n, w->r, w->z), keep = new_energy / energy;
        if (iteration == 0) goal = share * share * new_energy;
        if (!((energy = new_energy) > goal)) return;
        for (sp_index i = 0; i < n; i++) w->direction[i] = w->z[i] + keep * w->direction[i];
        multiply(s, w);
        double curvature = s->ctx->simd->dot(n, w->direction, w->product);
        if (!(curvature > 0) && iteration > 0) return;
        double length = curvature > 0 ? energy / curvature : 1;
        for (sp_index i = 0; i < n; i++)
            w->step[i] += length * w->direction[i], w->r[i] -= length * w->product[i];
        if (!is_new && iteration > 0) s->face.stale_work += s->ctx->work - work_before;
        if (!is_new && s->groups->tied == 1 && is_worn(s)) return;
    }
}

/* The share of the step at which a group's length, to first order, reaches zero. */
static double crossing(const sp_solver *s, const newton *w, sp_run run) {
    double length = 0, rate = 0;
    for (sp_index i = run.first; i < run.first + run.size; i++)
        length += w->radial[i] * s->set.beta[i], rate -= w->radial[i] * w->step[i];
    return rate > 0 ? length / rate : INFINITY;
}

/* Takes a share of the step if the model falls. Groups that would pass zero stop there. */
static bool try_step(sp_solver *s, const newton *w, double share) {
    sp_working_set *set = &s->set;
    SP_FOR_RUNS(s, run) {
        bool stops = crossing(s, w, run) <= share;
        for (sp_index i = run.first; i < run.first + run.size; i++) {
            w->trial[i] = stops ? 0 : set->beta[i] + share * w->step[i];
            w->direction[i] = w->trial[i] - set->beta[i];
        }
    }
    sp_group_multiply(s, w->direction, w->product);
    double change = sp_group_penalty_change(s, set->beta, w->trial);
    for (sp_index i = 0; i < set->size; i++)
        change += w->direction[i] * (w->product[i] / 2 - set->gradient[i]);
    if (!(change < 0)) return false;
    for (sp_index i = 0; i < set->size; i++)
        set->beta[i] = w->trial[i], set->gradient[i] -= w->product[i];
    return true;
}

static bool search(sp_solver *s, const newton *w) {
    enum { MOST_TRIALS = 16 };
    double share = 1, first = INFINITY;
    SP_FOR_RUNS(s, run) {
        double own = crossing(s, w, run);
        first = SP_MIN(first, own);
    }
    for (int trial = 0; trial < MOST_TRIALS && !s->ctx->status; trial++) {
        if (try_step(s, w, share)) return true;
        bool goes_to_first = first < share && (trial >= 2 || first > share / 3);
        share = goes_to_first ? first : share / 3;
    }
    return false;
}

/* Readies the Hessian and the vectors. False on failure. */
static bool prepare(sp_solver *s, newton *w) {
    sp_index n = s->set.size;
    SP_RESERVE(s->ctx, s->groups->newton_memory, 8 * n);
    sp_group_extend_hessian(s);
    if (s->ctx->status) return false;
    double *m = s->groups->newton_memory;
    *w = (newton){m, m + n, m + 2 * n, m + 3 * n, m + 4 * n, m + 5 * n, m + 6 * n, m + 7 * n};
    return true;
}

void sp_group_factorize(sp_solver *s) {
    newton w;
    if (!prepare(s, &w)) return;
    sp_face_clear(s);
    linearize(s, &w);
    update_factor(s, &w);
}

void sp_group_newton(sp_solver *s) {
    enum { MOST_STEPS = 30 };
    newton w;
    if (!prepare(s, &w)) return;
    sp_group_gradient(s);
    for (int step = 0; step < MOST_STEPS; step++) {
        double excess = linearize(s, &w);
        if (excess <= 0.3) return;
        bool is_new = update_factor(s, &w);
        if (s->ctx->status) return;
        find_step(s, &w, is_new, SP_MAX(0.1 / excess, 3e-3));
        if (search(s, &w)) continue;
        if (is_new) return;
        sp_face_clear(s);
    }
}
