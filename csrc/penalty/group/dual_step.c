/* One step of the dual iteration, which keeps the lengths from going negative.
 *
 * For v = L⁻¹·√D·(η − η̂), the lengths shift by the e with WᵀW·e = residual − Wᵀv, and then √D·η̂
 * changes by L⁻ᵀ(v + We). */
#include "penalty/group/dual.h"

static double scaled_residual(const sp_dual *d, sp_index r) {
    return sp_ray_scale(d, r) * sp_ray_residual(d, r);
}

/* v += W·shifts, where v is in units of `unit`. */
static void add_shifts(sp_solver *s, sp_singles v, double unit) {
    const sp_jacobian *j = &sp_dual_of(s)->jacobian;
    sp_index n = sp_singles_length(s->n_rows), count = j->terms.count;
    for (sp_index c = 0, t = 0; c < j->schur.size; c++) {
        float shift = (float)(j->shifts[c] * j->columns[c].scale / unit);
        for (sp_index end = t + j->columns[c].n_terms; t < end; t++) {
            const float *outputs = sp_singles_at(j->terms, t) + n;
            for (sp_index k = 0; k < v.count; k++) j->scratch[k * count + t] = shift * outputs[k];
        }
    }
    s->ctx->simd->single_combine(n, j->terms, j->scratch, count, v);
    sp_poll(s->ctx, (double)(n * count * v.count) / 2);
}

static void solve_shifts(sp_solver *s, sp_singles v, double unit, double gain) {
    const sp_dual *d = sp_dual_of(s);
    const sp_jacobian *j = &d->jacobian;
    sp_index n = sp_singles_length(s->n_rows), count = j->terms.count;
    s->ctx->simd->single_cross(n, j->terms, v, j->scratch, count);
    for (sp_index c = 0, t = 0; c < j->schur.size; c++) {
        double sum = 0;
        for (sp_index end = t + j->columns[c].n_terms; t < end; t++) {
            const float *outputs = sp_singles_at(j->terms, t) + n;
            for (sp_index k = 0; k < v.count; k++) sum += j->scratch[k * count + t] * outputs[k];
        }
        j->shifts[c] = gain * scaled_residual(d, d->ray_of[j->columns[c].key]) -
                       unit * j->columns[c].scale * sum;
    }
    sp_cholesky_solve(s->ctx, &j->schur, j->shifts);
}

/* The share of the step at which a length reaches zero. */
static double crossing(const sp_dual *d, sp_index r, const double *lengths) {
    bool crosses = d->rays[r].threshold > 0 && lengths[r] < 0;
    return crosses ? d->length[r] / (d->length[r] - lengths[r]) : INFINITY;
}

/* Sets the lengths that go with the shifts, and returns the first crossing. */
static double set_lengths(const sp_dual *d, double *lengths) {
    const sp_jacobian *j = &d->jacobian;
    double first = INFINITY;
    for (sp_index c = 0; c < j->schur.size; c++) {
        sp_index r = d->ray_of[j->columns[c].key];
        double rise = sp_ray_scale(d, r) * d->rays[r].ridge * j->shifts[c] - scaled_residual(d, r);
        lengths[r] = d->length[r] + j->shifts[c] + sp_ray_weight(d, r) * rise;
        first = SP_MIN(first, crossing(d, r, lengths));
    }
    return first;
}

/* Fixes at zero the rays that reach it within `share` of the step. */
static void stop_at_zero(sp_solver *s, double share, sp_singles v, double unit, double *lengths) {
    sp_dual *d = sp_dual_of(s);
    sp_jacobian *j = &d->jacobian;
    bool moves = false;
    for (sp_index c = 0; c < j->schur.size; c++) {
        sp_index r = d->ray_of[j->columns[c].key];
        bool stops = crossing(d, r, lengths) <= share;
        j->shifts[c] = stops ? -d->length[r] : 0;
        moves |= j->shifts[c] != 0;
        if (!stops) continue;
        lengths[r] = 0;
        d->rays[r].has_column = false;
    }
    if (moves) add_shifts(s, v, unit);
    sp_jacobian_drop(s);
}

/* out = L⁻ᵀv */
static void backward(sp_solver *s, sp_singles v, sp_singles out) {
    sp_singles inverse = sp_dual_of(s)->jacobian.inverse;
    sp_singles_clear(out);
    for (sp_index i = (s->n_rows - 1) / SP_SINGLE_RUN * SP_SINGLE_RUN; i >= 0; i -= SP_SINGLE_RUN) {
        s->ctx->simd->single_combine(i + SP_SINGLE_RUN, sp_singles_part(inverse, i, SP_SINGLE_RUN),
                                     v.values + i, v.stride, out);
    }
}

/* The next point. `error` gets the residuals of the equations, on a common scale. Returns whether
 * the same rays are free as in the last step. */
bool sp_rays_step(sp_solver *s, double *image, double *error) {
    sp_dual *d = sp_dual_of(s);
    const sp_jacobian *j = &d->jacobian;
    sp_index n = s->n_rows, size = n * s->n_outputs;
    sp_singles x = d->vectors[0], v = d->vectors[1];
    double growth = sp_jacobian_growth(s);
    double gain = growth * j->curvature / s->mean_curvature;
    double unit = sp_dual_unit(s) * sqrt(j->curvature);
    double *lengths = image + size;
    bool has_changed = sp_jacobian_update(s, gain);
    if (s->ctx->status) return false;
    for (sp_index k = 0; k < s->n_outputs; k++) {
        const double *eta = d->eta + k * n, *fit = d->fit + k * n;
        for (sp_index i = 0; i < n; i++)
            sp_singles_at(x, k)[i] = (float)(j->root[i] * (eta[i] - fit[i]) * (1 / unit));
    }
    sp_jacobian_forward(s, x, v);
    for (sp_index k = 0; k < s->n_outputs; k++) {
        for (sp_index i = 0; i < n; i++) error[k * n + i] = unit * sp_singles_at(v, k)[i];
    }
    for (sp_index r = 0; r < d->n_rays; r++) lengths[r] = error[size + r] = 0;
    while (j->schur.size && !s->ctx->status) {
        solve_shifts(s, v, unit, gain);
        double first = set_lengths(d, lengths);
        if (!(first <= 1)) break;
        stop_at_zero(s, 4 * first, v, unit, lengths);
        has_changed = true;
    }
    if (s->ctx->status) return false;
    for (sp_index c = 0; c < j->schur.size; c++) {
        sp_index r = d->ray_of[j->columns[c].key];
        error[size + r] = gain * scaled_residual(d, r) * j->schur.inverse_diagonal[c];
    }
    add_shifts(s, v, unit);
    backward(s, v, x);
    for (sp_index k = 0; k < s->n_outputs; k++) {
        for (sp_index i = 0; i < n; i++)
            image[k * n + i] =
                d->fit[k * n + i] + unit / growth * sp_singles_at(x, k)[i] / j->root[i];
    }
    return !has_changed;
}
