/* The dual iteration's start at a new λ.
 *
 * Where the path is smooth, extrapolation misses each λ by nearly the same vector, so the last miss
 * is added to it. With groups of 60 and 100 that saved a sixth of the steps' and factors' work. */
#include "penalty/group/dual.h"

static sp_index position_of(const sp_solver *s, sp_index slot) {
    const sp_variable *v = &s->set.variables[slot];
    return (v->feature - SP_INTERCEPT) * s->n_outputs + v->output;
}

/* The new miss is trusted as far as the one before foretold it. */
static void learn_from_miss(sp_solver *s, sp_dual_guess *guess) {
    const sp_simd *simd = s->ctx->simd;
    sp_index size = sp_eta_size(s);
    double *miss = guess->eta;
    sp_subtract(miss, guess->past[0], guess->eta, size);
    double overlap = simd->dot(size, miss, guess->eta_miss);
    double before = simd->dot(size, guess->eta_miss, guess->eta_miss);
    double now = simd->dot(size, miss, miss);
    if (overlap > 0) guess->trust = overlap / SP_MAX(before, now);
    sp_assign(guess->eta_miss, miss, size);
    for (sp_index i = 0; i < s->set.size; i++) {
        sp_index at = position_of(s, i);
        guess->beta_miss[at] = s->set.beta[i] - guess->beta[at];
    }
}

/* Files the present η as the latest of the past. */
void sp_group_remember(sp_solver *s) {
    sp_group_state *g = sp_grouped(s);
    if (!s->n_rows || s->n_rows > MOST_DUAL_ROWS || s->loss.add_product) return;
    if (!g->dual) g->dual = SP_NEW(s->ctx, sp_dual, 1);
    if (!g->dual) return;
    sp_dual *d = g->dual;
    /* The error of η is that of η̂ times M, and extrapolation magnifies it. */
    sp_history_push(s, d->guess.past, d->has_solved ? d->fit : s->eta);
    d->guess.trust = 0;
    if (d->guess.is_made && !s->ctx->status) learn_from_miss(s, &d->guess);
    d->guess.is_made = false;
    d->has_solved = false;
    d->is_new_lambda = true;
}

/* Sets η̂, and improves the driver's guess at β. */
void sp_dual_extrapolate(sp_solver *s, double *beta) {
    sp_dual *d = sp_dual_of(s);
    sp_dual_guess *guess = &d->guess;
    sp_index size = sp_eta_size(s);
    if (!guess->eta) {
        sp_index n_positions = (s->problem.design.n_features + 1) * s->n_outputs;
        guess->eta = SP_NEW(s->ctx, double, size);
        guess->eta_miss = SP_NEW(s->ctx, double, size);
        guess->beta = SP_NEW(s->ctx, double, n_positions);
        guess->beta_miss = SP_NEW(s->ctx, double, n_positions);
    }
    if (s->ctx->status) return;
    sp_zero(guess->eta, size);
    s->ctx->simd->combine(size, (sp_vectors)guess->past, s->past.count, s->past.weights,
                          guess->eta);
    for (sp_index i = 0; i < size; i++)
        d->fit[i] = guess->eta[i] + guess->trust * guess->eta_miss[i];
    for (sp_index i = 0; i < s->set.size; i++) {
        sp_index at = position_of(s, i);
        guess->beta[at] = beta[i];
        if (beta[i] != 0) beta[i] += guess->trust * guess->beta_miss[at];
    }
    guess->is_made = true;
}
