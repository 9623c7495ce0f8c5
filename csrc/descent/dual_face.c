/* The face's system when it has more variables than there are rows. With A = √H·Z, ridge μ and its
 * factors B, (AᵀA + μB)⁻¹b = (b − Aᵀt)/(μB), where (AB⁻¹Aᵀ + μI)·t = AB⁻¹b. */
#include <string.h>

#include "descent/solver.h"
#include "linalg/blas.h"

/* An unpenalized variable gets a slight ridge on its step; the next round corrects for it. */
static double ridge_factor(const sp_solver *s, const sp_variable *v) {
    return v->l2_factor > 0 ? v->l2_factor : s->face.free_factor;
}

double sp_dual_condition(const sp_solver *s) {
    double trace = 0;
    for (sp_index i = 0; i < s->set.size; i++) {
        if (s->set.variables[i].l2_factor > 0) trace += 1 / s->set.variables[i].l2_factor;
    }
    return 1 + trace * s->mean_curvature / s->l2;
}

/* Adds (direction 1) or removes (−1) some variables' terms in the kernel AB⁻¹Aᵀ. */
void sp_dual_update(sp_solver *s, const sp_index *slots, sp_index count, double direction) {
    enum { DEPTH = 128 };
    sp_face *face = &s->face;
    sp_index n = s->n_rows;
    if (!face->kernel) {
        face->kernel = SP_NEW(s->ctx, double, (n * n));
        face->free_factor = 1e-4 * s->mean_curvature / (s->l2 * sp_dual_condition(s));
    }
    SP_RESERVE(s->ctx, s->block, SP_MIN(count, DEPTH) * n);
    double *root = s->row_scratch[0];
    for (sp_index i = 0; i < n; i++) root[i] = sqrt(s->loss.diagonal[i]);
    for (sp_index first = 0; first < count && !s->ctx->status; first += DEPTH) {
        sp_index depth = SP_MIN(DEPTH, count - first);
        memset(s->block, 0, (size_t)(depth * n) * sizeof *s->block);
        for (sp_index c = 0; c < depth; c++) {
            const sp_variable *v = &s->set.variables[slots[first + c]];
            sp_column_add_weighted(s->ctx, v->column, 1 / sqrt(ridge_factor(s, v)), root,
                                   s->block + c * n);
        }
        sp_add_outer_products(s->ctx, direction, s->block, depth, n, n, face->kernel);
        face->kernel_changed = true;
    }
}

/* A new H only rescales the kernel's rows and columns, unless the old one had lost a row. */
bool sp_dual_reweigh(sp_solver *s, double *old_diagonal) {
    sp_index n = s->n_rows;
    double *ratio = old_diagonal;
    for (sp_index i = 0; i < n; i++) {
        if (!(old_diagonal[i] > 1e-100)) return false;
        ratio[i] = sqrt(s->loss.diagonal[i] / old_diagonal[i]);
    }
    for (sp_index i = 0; i < n; i++) {
        for (sp_index j = 0; j <= i; j++) s->face.kernel[i * n + j] *= ratio[i] * ratio[j];
    }
    s->face.factor.size = 0;
    sp_poll(s->ctx, (double)(n * n));
    return true;
}

static void factorize(sp_solver *s) {
    sp_face *face = &s->face;
    sp_index n = s->n_rows;
    face->factor.size = 0, face->ridge = s->l2, face->stale_work = 0, face->kernel_changed = false;
    for (sp_index first = 0; first < n; first += SP_CHOLESKY_BLOCK) {
        double *rows[SP_CHOLESKY_BLOCK], pivots[SP_CHOLESKY_BLOCK];
        sp_index count = SP_MIN(SP_CHOLESKY_BLOCK, n - first);
        if (!sp_cholesky_stage(s->ctx, &face->factor, count, rows)) return;
        for (sp_index i = first; i < first + count; i++) {
            memcpy(rows[i - first], face->kernel + i * n, (size_t)(i + 1) * sizeof(double));
            rows[i - first][i] += s->l2;
        }
        sp_cholesky_append(s->ctx, &face->factor, count, -INFINITY, 1e-14, pivots);
    }
}

void sp_dual_solve(sp_solver *s, double *x, double tolerance) {
    sp_face *face = &s->face;
    sp_working_set *set = &s->set;
    sp_index n = s->n_rows;
    bool is_stale = face->kernel_changed || face->ridge != s->l2;
    if (face->factor.size == 0 || (is_stale && sp_face_is_worn(s))) factorize(s), is_stale = false;
    SP_RESERVE(s->ctx, s->block, set->size);
    if (s->ctx->status) return;

    double *by_slot = memset(s->block, 0, (size_t)set->size * sizeof *x), *root = s->row_scratch[0];
    double *t = memset(s->row_scratch[1], 0, (size_t)n * sizeof *t);
    for (sp_index f = 0; f < face->size; f++) {
        by_slot[face->slots[f]] = x[f] / ridge_factor(s, &set->variables[face->slots[f]]);
    }
    sp_set_combine(s, 0, 0, n, by_slot, t);
    for (sp_index i = 0; i < n; i++) t[i] *= root[i] = sqrt(s->loss.diagonal[i]);
    if (is_stale) {
        /* A residual e here is Aᵀe/μ in the primal system. */
        sp_face_iterate(s, t, tolerance * s->l2 / sqrt(s->mean_curvature));
    } else {
        sp_cholesky_solve(s->ctx, &face->factor, t);
    }
    for (sp_index i = 0; i < n; i++) t[i] *= root[i];
    sp_set_dots(s, 0, n, t, memset(by_slot, 0, (size_t)set->size * sizeof *x));
    for (sp_index f = 0; f < face->size; f++) {
        sp_index slot = face->slots[f];
        x[f] = (x[f] - by_slot[slot]) / (s->l2 * ridge_factor(s, &set->variables[slot]));
    }
}
