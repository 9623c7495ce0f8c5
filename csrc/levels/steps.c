/* Newton's steps from one λ to the next, and the choice of when to tabulate. */
#include "design/rounding.h"
#include "levels/costs.h"
#include "levels/state.h"

static bool is_numeric(const sp_levels *s, sp_index j) {
    return j >= s->table.start[s->table.n_factors];
}

/* What the table has taken from a slot's column. */
static double centre_of(const sp_levels *s, sp_index j) {
    return is_numeric(s, j) ? s->problem.design.centre[s->table.feature[j]] : 0;
}

/* How many sweeps take as long as a pass. The terms are nanoseconds, as measured with AVX2. */
static double sweeps_per_pass(const sp_cross_table *t) {
    double pass = (double)t->n_rows * (1.5 + 0.5 * (double)t->n_parts),
           sweep = 15.0 * (double)t->size;
    for (sp_index f = 0; f < t->n_parts; f++)
        sweep += 0.2 * (double)(t->start[f] * (t->start[f + 1] - t->start[f]));
    return pass / sweep;
}

sp_levels *sp_levels_begin(sp_context *ctx, const sp_level_problem *p, double lambda,
                           double intercept, const double *coef) {
    sp_levels *s = SP_NEW(ctx, sp_levels, 1);
    if (!s) return NULL;
    *s = (sp_levels){.ctx = ctx, .problem = *p, .lambda = lambda, .intercept = intercept};
    const sp_codes *x = (const sp_codes *)p->design.matrix;
    s->table = sp_cross_table_new(ctx, x, p->design.rows, p->design.centre, NULL, 0);
    s->loss = sp_loss_new(ctx, p->response);
    sp_index size = s->table.size, depth = s->loss.by_rows ? SP_TABLE_BLOCK : s->table.n_rows;
    /* Nothing here freezes the Hessian, and an evaluation takes one block. */
    sp_free(ctx, s->loss.diagonal);
    sp_free(ctx, s->loss.scratch);
    s->loss.diagonal = NULL;
    s->loss.scratch = SP_NEW(ctx, double, depth);
    s->levels = SP_NEW(ctx, sp_level, size);
    s->rows = SP_NEW(ctx, const double *, size);
    s->margins = sp_margins_new(ctx, &s->table);
    s->tabulated = sp_margins_new(ctx, &s->table);
    s->own = &s->margins;
    s->eta = SP_NEW(ctx, double, depth);
    s->residual = SP_NEW(ctx, double, depth);
    double **arrays[] = {&s->beta, &s->slope,  &s->step,      &s->pull,      &s->low,
                         &s->high, &s->shrink, &s->scaled[0], &s->scaled[1], &s->scaled[2]};
    for (size_t a = 0; a < sizeof arrays / sizeof *arrays; a++)
        *arrays[a] = SP_NEW(ctx, double, size);
    if (ctx->status) return NULL;
    for (sp_index j = 0; j < size; j++) {
        sp_index k = s->table.feature[j];
        s->levels[j] = (sp_level){.l1_factor = INFINITY, .sd = 1, .scale = INFINITY};
        if (k == SP_NO_FEATURE || isinf(p->l1_factor[k])) continue;
        s->levels[j] = (sp_level){p->l1_factor[k], p->l2_factor[k], p->sd[k],
                                  .mean = p->mean[k] - centre_of(s, j)};
        s->beta[j] = coef[k];
        s->intercept += coef[k] * centre_of(s, j);
    }
    const double *w = p->response.weights;
    s->has_equal_weights = !memcmp(w, w + 1, (size_t)(s->table.n_rows - 1) * sizeof *w);
    s->spare_sweeps = p->is_patient ? INFINITY : FIRST_PATIENCE * sweeps_per_pass(&s->table);
    sp_levels_pass(s, isnan(p->sigma));
    return ctx->status ? NULL : s;
}

static void set_lambda(sp_levels *s, double lambda) {
    s->lambda = lambda;
    s->spare_sweeps += PATIENCE * sweeps_per_pass(&s->table);
    for (sp_index j = 0; j < s->table.size; j++) {
        sp_level *v = &s->levels[j];
        if (isinf(v->l1_factor)) continue;
        v->l1 = lambda * s->problem.l1_ratio * v->l1_factor;
        v->l2 = lambda * (1 - s->problem.l1_ratio) * v->l2_factor;
    }
}

/* The largest change in η that one slot's step makes in a typical row of its own. */
static double reach_of_step(const sp_levels *s) {
    double reach = 0;
    for (sp_index j = 0; j < s->table.size; j++)
        reach = SP_MAX(reach, fabs(s->step[j]) * (is_numeric(s, j) ? s->levels[j].sd : 1));
    return reach;
}

/* Takes the step, or as much of it as lowers the objective. False if none does. */
static bool search_line(sp_levels *s) {
    sp_index size = s->table.size;
    double *start = s->scaled[0], intercept = s->intercept, value = s->value;
    double noise =
        LOSS_NOISE * (fabs(value) + fabs(s->problem.saturated_loss) + s->margins.total.mass);
    double share = s->loss.data.family->is_quadratic
                       ? 1
                       : SP_MIN(LONGEST_STEP * s->loss.eta_unit / reach_of_step(s), 1);
    sp_assign(start, s->beta, size);
    bool has_fallen = false;
    for (int k = 0; k < MOST_HALVINGS && !has_fallen && !s->ctx->status; k++, share /= 2) {
        double change = 0;
        for (sp_index j = 0; j < size; j++) {
            s->beta[j] = start[j] + share * s->step[j];
            change += sp_level_penalty_change(&s->levels[j], start[j], share * s->step[j]);
        }
        s->intercept = intercept + share * s->intercept_step;
        sp_levels_pass(s, false);
        has_fallen = s->value - value + change <= noise;
    }
    sp_zero(s->step, size);
    return has_fallen;
}

/* In passes. */
static double price_of_table(const sp_cross_table *t) {
    double n_factors = (double)t->n_factors, n_numeric = (double)(t->n_parts - t->n_factors);
    double of_sums = (double)t->n_bundles + n_numeric / 4;
    return (n_factors * (n_factors - 1) + n_numeric * of_sums) / (4 * of_sums + 8);
}

/* Of a step that has left the point unproved. Two steps are the least that a λ takes, and three are
 * common with any table. */
static double waste_of(int step, double gain) {
    return step == 0 ? 0 : (step == 1 ? THIRD_STEP_WASTE : 1) + (gain < LEAST_GAIN);
}

/* Minimizes the model, with a new table if the old one fails. False if it ran out of sweeps. */
static bool find_step(sp_levels *s, double goal) {
    const sp_level_problem *p = &s->problem;
    double margin = SP_MIN(FIRST_LAMBDA_MARGIN, p->tol / 4);
    bool holds_zero = s->lambda * p->l1_ratio >= (1 - margin) * p->largest_lambda;
    bool is_repaid = !s->has_table || s->wasted_passes >= price_of_table(&s->table);
    if (is_repaid && !s->table_is_current) sp_levels_tabulate(s);
    if (!s->table_is_current && s->own == &s->margins) {
        if (sp_levels_minimize(s, goal, MOST_STALE_SWEEPS, holds_zero)) return true;
        /* Factors that nearly determine each other need blocks that are all of one age. */
        s->own = &s->tabulated;
        sp_zero(s->step, s->table.size);
        sp_levels_tabulate(s);
    }
    return sp_levels_minimize(s, goal, MOST_SWEEPS, holds_zero);
}

/* One step at each hidden λ between the present one and the target. Where the model is exact, the
 * step is only where the next sweeps start. */
static bool bridge(sp_levels *s, double target) {
    if (s->problem.l1_ratio < LEAST_BRIDGED_RATIO) return true;
    s->lambda = SP_MIN(s->lambda, s->problem.largest_lambda / s->problem.l1_ratio);
    while (target < HIDDEN_RATIO * s->lambda) {
        set_lambda(s, HIDDEN_RATIO * s->lambda);
        find_step(s, FAR_MODEL_SHARE * sp_levels_judge(s).violation);
        if (s->spare_sweeps < 0) return false;
        if (!s->loss.data.family->is_quadratic && !search_line(s)) return false;
    }
    return true;
}

static void write_solution(const sp_levels *s, sp_level_verdict verdict, sp_level_point *point,
                           double *coef) {
    *point = (sp_level_point){s->intercept, s->value, verdict.kkt, s->margins.total.mass,
                              verdict.largest_gradient};
    for (sp_index j = 0; j < s->table.size; j++) {
        if (s->table.feature[j] == SP_NO_FEATURE) continue;
        coef[s->table.feature[j]] = s->beta[j];
        point->intercept -= s->beta[j] * centre_of(s, j);
    }
}

/* How closely a model is solved, from a point with this violation. */
static double goal_of(const sp_levels *s, double violation) {
    double share = s->loss.data.family->is_quadratic ? 0 : MODEL_SHARE;
    return SP_MAX(share * violation, SP_MIN(LEVEL_AIM * s->problem.tol, violation) / 4);
}

/* As `find_step`, from a forecast if there is one. */
static bool find_first_step(sp_levels *s, double violation) {
    if (!sp_levels_look_ahead(s)) return find_step(s, goal_of(s, violation));
    bool is_solved = find_step(s, goal_of(s, sp_levels_judge(s).violation));
    sp_levels_look_back(s);
    return is_solved;
}

bool sp_levels_solve(sp_levels *s, double lambda, sp_level_point *point, double *coef) {
    double aim = LEVEL_AIM * s->problem.tol;
    bool is_resolved = aim * lambda > sp_gradient_noise(s->problem.response_size);
    if (!is_resolved || !bridge(s, lambda)) return false;
    set_lambda(s, lambda);
    sp_level_verdict verdict = sp_levels_judge(s);
    for (int step = 0, n_poor = 0; !verdict.is_proved; step++) {
        double violation = verdict.violation;
        n_poor += !(step ? find_step(s, goal_of(s, violation)) : find_first_step(s, violation));
        bool is_hopeless = step == MOST_STEPS || n_poor >= MOST_POOR_STEPS || s->spare_sweeps < 0;
        if (is_hopeless || !search_line(s)) return false;
        verdict = sp_levels_judge(s);
        n_poor += !(verdict.violation < violation);
        if (!verdict.is_proved) s->wasted_passes += waste_of(step, violation / verdict.violation);
    }
    write_solution(s, verdict, point, coef);
    sp_levels_remember(s);
    return !s->ctx->status;
}

sp_table_moments sp_levels_moments(sp_levels *s) {
    if (!s->has_table) sp_levels_tabulate(s);
    return sp_cross_table_moments(&s->table, &s->tabulated);
}

double sp_levels_residual_rms(sp_levels *s) {
    sp_levels_pass(s, true);
    return sqrt(s->residual_squares);
}
