/* The linear system (ZᵀHZ + ridge)·x = b on the free variables, by a Cholesky factor that is kept
 * along the whole path. The ridge changes with λ; rather than refactor each time, the old factor
 * preconditions conjugate gradients until that has cost as much as a new one. */
#include <string.h>

#include "descent/solver.h"

/* A column that the others explain to within LEAST_PIVOT enters only when forced. Treating its
 * pivot as zero would be wrong on near-duplicates. Instead the whole diagonal is raised by a little
 * more than the rounding in the factor, which keeps it positive; later rounds make up for that. */
static const double LEAST_PIVOT = 1e-7, DAMPING = 1e-14, DEPENDENT_PIVOT = 1e-9;

void sp_face_clear(sp_solver *s) {
    sp_face *face = &s->face;
    for (sp_index f = 0; f < face->size; f++) s->set.variables[face->slots[f]].in_face = false;
    face->size = face->factor.size = 0;
    face->stale_work = 0, face->is_singular = false;
    sp_free(s->ctx, face->kernel);
    face->kernel = NULL;
}

/* Whether a new factor is cheaper than going on with the old one. */
bool sp_face_is_worn(const sp_solver *s) {
    const sp_face *face = &s->face;
    double order = (double)face->factor.size, solve = order * order;
    double refactor = solve * (order / 10 + 6), digits = s->accuracy > 0 ? 4 : 12;
    return face->stale_work + digits * solve > refactor || face->ridge > 4 * s->l2 ||
           s->l2 > 4 * face->ridge;
}

/* The ridge for a new factor. A large one will serve several more λ, and serves them best from the
 * middle. */
static double lasting_ridge(const sp_solver *s) {
    if (s->accuracy == 0 || s->n_past == 0 || !s->is_quadratic) return s->l2;
    double ratio = s->lambda / s->past_lambda[0], steps = (double)s->set.size / 120;
    return ratio > 0.85 && ratio < 1 && steps > 1 ? s->l2 * SP_MAX(pow(ratio, steps), 0.5) : s->l2;
}

void sp_face_prepare(sp_solver *s) {
    if (s->method == SP_BY_DUAL_FACTOR) return;
    sp_model_extend_hessian(s);
    if (s->face.ridge != s->l2 && sp_face_is_worn(s)) sp_face_clear(s);
    if (s->face.size == 0) s->face.ridge = lasting_ridge(s);
}

static void join(sp_solver *s, sp_index slot) {
    s->face.slots[s->face.size++] = slot;
    s->set.variables[slot].in_face = true;
}

static void append_block(sp_solver *s, const sp_index *slots, sp_index count, bool force) {
    sp_face *face = &s->face;
    const double *hessian = s->set.hessian;
    double *rows[SP_CHOLESKY_BLOCK], pivots[SP_CHOLESKY_BLOCK];
    double least = force ? -INFINITY : LEAST_PIVOT;
    if (!sp_cholesky_stage(s->ctx, &face->factor, count, rows)) return;
    for (sp_index r = 0; r < count; r++) {
        double *row = rows[r];
        for (sp_index f = 0; f < face->size; f++)
            row[f] = sp_symmetric_entry(hessian, slots[r], face->slots[f]);
        row += face->size;
        for (sp_index c = 0; c <= r; c++) row[c] = sp_symmetric_entry(hessian, slots[r], slots[c]);
        double ridge = face->ridge * s->set.variables[slots[r]].l2_factor;
        row[r] += DAMPING * row[r] + ridge;
        /* A pivot that a ridge holds up is small, but no noise. */
        if (ridge > 100 * DAMPING * row[r]) least = SP_MIN(least, ridge / row[r] / 2);
    }

    sp_cholesky_append(s->ctx, &face->factor, count, least, DAMPING, pivots);
    for (sp_index r = 0; r < count; r++) {
        if (!(pivots[r] < least)) join(s, slots[r]);
        face->is_singular |= force && pivots[r] < DEPENDENT_PIVOT;
    }
}

/* Returns how many of the variables joined. */
sp_index sp_face_add(sp_solver *s, const sp_index *slots, sp_index count, bool force) {
    sp_index before = s->face.size;
    if (s->method == SP_BY_DUAL_FACTOR) {
        sp_dual_update(s, slots, count, 1);
        for (sp_index c = 0; c < count; c++) join(s, slots[c]);
        return count;
    }
    for (sp_index first = 0; first < count; first += SP_CHOLESKY_BLOCK) {
        append_block(s, slots + first, SP_MIN(SP_CHOLESKY_BLOCK, count - first), force);
    }
    return s->face.size - before;
}

/* Removes the variables whose `in_face` has been cleared. */
void sp_face_drop_marked(sp_solver *s) {
    sp_face *face = &s->face;
    bool dual = s->method == SP_BY_DUAL_FACTOR;
    sp_index n_dropped = 0, n_kept = 0;
    for (sp_index f = 0; f < face->size; f++) {
        if (s->set.variables[face->slots[f]].in_face) {
            face->slots[n_kept++] = face->slots[f];
        } else {
            s->slots[n_dropped++] = dual ? face->slots[f] : f;
        }
    }
    face->size = n_kept;
    if (n_dropped && dual) sp_dual_update(s, s->slots, n_dropped, -1);
    if (!dual) sp_cholesky_delete_many(s->ctx, &face->factor, s->slots, n_dropped);
}

/* Preconditioned conjugate gradients, until the residual is within `tolerance`: its largest entry
 * for the primal system, its length for the dual one. x holds b on entry. */
void sp_face_iterate(sp_solver *s, double *x, double tolerance) {
    enum { MOST_ITERATIONS = 60 };
    sp_context *ctx = s->ctx;
    sp_face *face = &s->face;
    sp_index n = face->factor.size;
    SP_RESERVE(ctx, face->vectors, 6 * n);
    if (ctx->status) return;
    double *r = memset(face->vectors, 0, 6 * (size_t)n * sizeof *r), *z = r + n, *p = z + n;
    double *factor_p = p + n, *product = factor_p + n, *shift = product + n, energy = 1;
    for (sp_index i = 0; i < n; i++) {
        r[i] = x[i], x[i] = 0;
        shift[i] = face->kernel
                       ? s->l2
                       : (s->l2 - face->ridge) * s->set.variables[face->slots[i]].l2_factor;
    }
    for (int iteration = 0; iteration < MOST_ITERATIONS && !ctx->status; iteration++) {
        double work_before = ctx->work;
        sp_cholesky_solve(ctx, &face->factor, memcpy(z, r, (size_t)n * sizeof *z));
        double new_energy = ctx->simd->dot(n, r, z), keep = new_energy / energy;
        energy = new_energy;
        /* The primal matrix is the factored one plus a diagonal, so its product comes for free. */
        for (sp_index i = 0; i < n; i++)
            p[i] = z[i] + keep * p[i], factor_p[i] = r[i] + keep * factor_p[i];
        if (face->kernel) sp_symmetric_multiply(ctx, face->kernel, n, n, p, factor_p);
        for (sp_index i = 0; i < n; i++) product[i] = factor_p[i] + shift[i] * p[i];
        double curvature = ctx->simd->dot(n, p, product), length = energy / curvature, largest = 0;
        if (!(curvature > 0 && energy > 0)) return;
        for (sp_index i = 0; i < n; i++) {
            x[i] += length * p[i], r[i] -= length * product[i];
            largest = SP_MAX(largest, fabs(r[i]));
        }
        if (iteration > 0) face->stale_work += ctx->work - work_before;
        if ((face->kernel ? sqrt(ctx->simd->dot(n, r, r)) : largest) <= tolerance) return;
    }
}

/* x ← the solution for b = x, in face order. An iterative solve stops at `tolerance`. */
void sp_face_solve(sp_solver *s, double *x, double tolerance) {
    if (s->method == SP_BY_DUAL_FACTOR) {
        sp_dual_solve(s, x, tolerance);
    } else if (s->face.ridge == s->l2) {
        sp_cholesky_solve(s->ctx, &s->face.factor, x);
    } else {
        sp_face_iterate(s, x, tolerance);
    }
}
