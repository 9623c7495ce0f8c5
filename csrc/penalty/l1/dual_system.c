/* The face's system when it has more variables than there are rows. With A = √H·Z, ridge μ and its
 * factors B, (AᵀA + μB)⁻¹b = (b − Aᵀt)/(μB), where (AB⁻¹Aᵀ + μI)·t = AB⁻¹b. */
#include "linalg/blas.h"
#include "penalty/l1/l1.h"

/* An unpenalized variable gets a slight ridge on its step; the next round corrects for it. */
static double ridge_factor(const sp_solver *s, sp_index slot) {
    double factor = s->set.variables[slot].l2_factor;
    return factor > 0 ? factor : sp_l1(s)->free_factor;
}

/* A bound on the condition number. */
double sp_dual_condition(const sp_solver *s) {
    double trace = 0;
    for (sp_index i = 0; i < s->set.size; i++) {
        if (s->set.variables[i].l2_factor > 0) trace += 1 / s->set.variables[i].l2_factor;
    }
    return 1 + trace * s->mean_curvature / s->l2;
}

/* √H, in the first row scratch. */
static const double *root_of_diagonal(sp_solver *s) {
    for (sp_index i = 0; i < s->n_rows; i++) s->row_scratch[0][i] = sqrt(s->loss.diagonal[i]);
    return s->row_scratch[0];
}

/* Adds (direction 1) or removes (−1) some variables' terms in the kernel AB⁻¹Aᵀ. */
void sp_dual_update(sp_solver *s, const sp_index *slots, sp_index count, double direction) {
    enum { DEPTH = 128 };
    sp_l1_state *state = sp_l1(s);
    sp_index n = s->n_rows;
    if (!state->kernel) {
        state->kernel = SP_NEW(s->ctx, double, (n + 1) * n);
        if (!state->kernel) return;
        state->diagonal = state->kernel + n * n;
        sp_assign(state->diagonal, s->loss.diagonal, n);
        state->free_factor = FREE_RIDGE * s->mean_curvature / (s->l2 * sp_dual_condition(s));
    }
    SP_RESERVE(s->ctx, s->block, SP_MIN(count, DEPTH) * n);
    const double *root = root_of_diagonal(s);
    for (sp_index first = 0; first < count && !s->ctx->status; first += DEPTH) {
        sp_index depth = SP_MIN(DEPTH, count - first);
        sp_zero(s->block, depth * n);
        for (sp_index c = 0; c < depth; c++) {
            sp_column z = s->set.variables[slots[first + c]].column;
            double gain = 1 / sqrt(ridge_factor(s, slots[first + c]));
            sp_column_add_weighted(s->ctx, z, gain, root, s->block + c * n);
        }
        sp_add_outer_products(s->ctx, direction, s->block, depth, n, n, state->kernel);
        state->kernel_changed = true;
    }
}

/* A new H only rescales the kernel's rows and columns. False if the old one had lost a row. */
bool sp_dual_reweigh(sp_solver *s) {
    sp_l1_state *state = sp_l1(s);
    sp_index n = s->n_rows;
    double *ratio = s->row_scratch[0];
    for (sp_index i = 0; i < n; i++) {
        if (!(state->diagonal[i] > 1e-100)) return false;
        ratio[i] = sqrt(s->loss.diagonal[i] / state->diagonal[i]);
    }
    for (sp_index i = 0; i < n; i++) {
        for (sp_index j = 0; j <= i; j++) state->kernel[i * n + j] *= ratio[i] * ratio[j];
    }
    sp_assign(state->diagonal, s->loss.diagonal, n);
    s->face.factor.size = 0;
    sp_poll(s->ctx, (double)(n * n));
    return true;
}

static void factorize(sp_solver *s) {
    sp_l1_state *state = sp_l1(s);
    sp_index n = s->n_rows;
    s->face.factor.size = 0;
    s->face.stale_work = 0;
    state->ridge = s->l2;
    state->kernel_changed = false;
    for (sp_index first = 0; first < n; first += SP_CHOLESKY_BLOCK) {
        double *rows[SP_CHOLESKY_BLOCK], pivots[SP_CHOLESKY_BLOCK];
        sp_index count = SP_MIN(SP_CHOLESKY_BLOCK, n - first);
        if (!sp_cholesky_stage(s->ctx, &s->face.factor, count, rows)) return;
        for (sp_index i = first; i < first + count; i++) {
            sp_assign(rows[i - first], state->kernel + i * n, i + 1);
            rows[i - first][i] += s->l2;
        }
        sp_cholesky_append(s->ctx, &s->face.factor, count, -INFINITY, FACTOR_DAMPING, pivots);
    }
}

static bool is_stale(const sp_solver *s) {
    return sp_l1(s)->kernel_changed || sp_l1(s)->ridge != s->l2;
}

void sp_dual_solve(sp_solver *s, double *x, double tolerance) {
    const sp_index n = s->n_rows, size = s->face.size, *slots = s->face.slots;
    if (s->face.factor.size == 0 || (is_stale(s) && sp_system_refactors(s))) factorize(s);
    SP_RESERVE(s->ctx, s->block, s->set.size);
    if (s->ctx->status) return;

    double *by_slot = s->block, *t = s->row_scratch[1];
    const double *root = root_of_diagonal(s);
    sp_zero(by_slot, s->set.size);
    for (sp_index f = 0; f < size; f++) by_slot[slots[f]] = x[f] / ridge_factor(s, slots[f]);
    sp_zero(t, n);
    sp_set_combine(s, 0, 0, n, by_slot, t);
    for (sp_index i = 0; i < n; i++) t[i] *= root[i];
    if (is_stale(s)) {
        /* A residual e here is Aᵀe/μ in the primal system. */
        sp_system_iterate(s, t, tolerance * s->l2 / sqrt(s->mean_curvature));
    } else {
        sp_cholesky_solve(s->ctx, &s->face.factor, t);
    }
    for (sp_index i = 0; i < n; i++) t[i] *= root[i];
    sp_zero(by_slot, s->set.size);
    sp_set_dots(s, 0, n, t, by_slot);
    for (sp_index f = 0; f < size; f++)
        x[f] = (x[f] - by_slot[slots[f]]) / (s->l2 * ridge_factor(s, slots[f]));
}
