/* Block descent on the model, with Anderson extrapolation. Where it is slow enough to pay for a
 * factor, Newton steps on the nonzero groups come between the sweeps. */
#include <string.h>

#include "groups/groups.h"

enum { SWEEPS_PER_REVIEW = 3, MOST_SWEEPS = 10000, MOST_NEWTON_CALLS = 100, LARGEST_ORDER = 10000 };

/* A point is β followed by what a sweep keeps up to date: the model's gradient, or its residual.
 * Both are affine in β, so extrapolating the whole point costs no product with the columns. */
typedef struct {
    double *point, *before, *guess, *state;
    double *gradient, *change; /* of one run */
    double *undone, *upper;    /* by output and row of the Hessian */
    sp_index length;
    double stride; /* the share of a block's best step that is taken */
} descent;

static double hessian_sweep_cost(const sp_solver *s) {
    return (double)s->set.size * (double)(s->set.size / s->groups->tied);
}

static double row_sweep_cost(const sp_solver *s) {
    double coupling = s->loss.add_product ? (double)(s->n_rows * s->n_outputs) : 0;
    return 2 * s->set.pass_cost + coupling * (double)s->set.size;
}

/* Chooses how to sweep, and says whether rounding level is within easy reach. */
bool sp_group_choose_method(sp_solver *s) {
    sp_group_state *g = s->groups;
    double order = (double)(s->set.size / g->tied);
    bool by_hessian = !s->n_rows;
    if (s->n_rows && order <= LARGEST_ORDER) {
        double saving = (g->by_hessian ? 1.2 : 1) * row_sweep_cost(s) - hessian_sweep_cost(s);
        /* A GLM's Hessian serves about a hundred sweeps. */
        by_hessian = saving > (s->is_quadratic ? 0 : order * s->set.pass_cost / 6 / 100);
    }
    if (by_hessian != g->by_hessian) s->set.n_curvatures = 0;
    g->by_hessian = by_hessian, s->method = SP_BY_DESCENT;
    return s->accuracy == 0 && order <= 1000;
}

double sp_group_renewal_cost(const sp_solver *s) {
    double order = (double)s->set.size, factor = (double)s->face.size;
    bool has_hessian = s->groups->by_hessian || factor > 0;
    return (has_hessian ? order / 6 : 4) * s->set.pass_cost + factor * factor * factor / 18 +
           3000 * order;
}

static void compute_state(sp_solver *s, descent *d) {
    sp_working_set *set = &s->set;
    if (s->groups->by_hessian) {
        sp_group_gradient(s);
        memcpy(d->state, set->gradient, (size_t)set->size * sizeof *d->state);
        return;
    }
    memcpy(d->state, s->residual, (size_t)(d->length - set->size) * sizeof *d->state);
    for (sp_index i = 0; i < set->size; i++) set->step[i] = set->beta[i] - set->base_beta[i];
    sp_model_add_curvature(s, -1, set->step, d->state);
}

static void start(sp_solver *s, descent *d) {
    sp_group_read_slacks(s, sp_rounding_noise(s) / 2);
    s->inner.count = 0;
    compute_state(s, d);
}

/* Moves one run, and says whether it did. Raises `worst` to the excess that it had. */
static bool visit(sp_solver *s, descent *d, sp_run run, const double *gradient, double *worst) {
    double *beta = s->set.beta + run.first, norm = sp_group_norm(s, run, s->set.beta);
    double excess = sp_group_excess(s, run, gradient, norm);
    *worst = SP_MAX(*worst, excess);
    if (excess == 0 || (excess <= 1 && norm == 0)) return false;
    sp_group_block_step(s, run, gradient, norm, d->change);
    double stride = norm == 0 || d->change[0] == -beta[0] ? 1 : d->stride;
    for (sp_index e = 0; e < run.size; e++) beta[e] += d->change[e] *= stride;
    return true;
}

/* Each run's rows of the triangle are read once: they bring in the changes of earlier runs, and
 * carry its own change back to them. */
static double sweep_hessian(sp_solver *s, descent *d) {
    const sp_simd *simd = s->ctx->simd;
    sp_index tied = s->groups->tied, order = s->set.size / tied;
    const double **undone = s->groups->pointers, **rows = undone + tied;
    double worst = 0, *hessian = sp_group_hessian(s);
    memset(d->undone, 0, 2 * (size_t)s->set.size * sizeof *d->undone);
    for (sp_index k = 0; k < tied; k++) undone[k] = d->undone + k * order;
    SP_FOR_RUNS(s, run) {
        sp_index first = run.first / tied, count = run.size / tied;
        double *gradient = d->state + run.first;
        for (sp_index r = 0; r < count; r++) rows[r] = sp_triangle_row(hessian, first + r);
        if (tied > 1) {
            simd->cross(first, undone, tied, rows, count, gradient, tied);
        } else {
            simd->cross(first, rows, count, undone, 1, gradient, 0);
        }
        if (!visit(s, d, run, gradient, &worst)) continue;
        for (sp_index k = 0; k < tied; k++) {
            double *own = d->undone + k * order + first, *upper = d->upper + k * order;
            for (sp_index r = 0; r < count; r++) own[r] = -d->change[r * tied + k];
            simd->combine(first, rows, count, own, upper);
            for (sp_index r = 0; r < count; r++) {
                const double *row = rows[r] + first;
                double sum = row[r] * own[r];
                for (sp_index c = 0; c < r; c++)
                    sum += row[c] * own[c], upper[first + c] += row[c] * own[r];
                upper[first + r] += sum;
            }
        }
    }
    for (sp_index k = 0; k < tied; k++) {
        for (sp_index r = 0; r < order; r++) d->state[r * tied + k] += d->upper[k * order + r];
    }
    sp_poll(s->ctx, hessian_sweep_cost(s));
    return worst;
}

/* r −= H·Z·weights, for columns in one output. */
static void update_residual(sp_solver *s, sp_index output, sp_index count, const double *weights,
                            double *r) {
    const sp_column *columns = s->groups->columns;
    sp_index n = s->n_rows;
    if (!s->loss.add_product && (count < 3 || columns->rows)) {
        for (sp_index c = 0; c < count; c++)
            sp_column_add_weighted(s->ctx, columns[c], -weights[c], s->loss.diagonal,
                                   r + output * n);
        return;
    }
    double *eta = memset(s->row_scratch[0], 0, (size_t)n * sizeof *eta);
    sp_columns_combine(s->ctx, columns, count, 0, n, weights, eta);
    sp_model_add_output_curvature(s, -1, output, eta, r);
}

/* The run's gradient, from the model's residual. Its `count` columns are listed already. */
static void read_gradient(sp_solver *s, descent *d, sp_run run, sp_index count, sp_index width) {
    const sp_column *columns = s->groups->columns;
    const double **residuals = s->groups->pointers;
    for (sp_index k = 0; k < width; k++)
        residuals[k] = d->state + (s->set.variables[run.first].output + k) * s->n_rows;
    if (count == 1 && !columns->rows) {
        s->ctx->simd->dots(s->n_rows, residuals, width, columns->values, d->gradient);
        sp_poll(s->ctx, (double)(s->n_rows * width));
        return;
    }
    for (sp_index k = 0; k < width; k++) {
        double *own = memset(d->undone, 0, (size_t)count * sizeof *own);
        sp_columns_dot(s->ctx, columns, count, 0, s->n_rows, residuals[k], own);
        for (sp_index c = 0; c < count; c++) d->gradient[c * width + k] = own[c];
    }
}

static double sweep_rows(sp_solver *s, descent *d) {
    double worst = 0, *own = d->undone;
    SP_FOR_RUNS(s, run) {
        const sp_variable *variables = s->set.variables + run.first;
        sp_index width = SP_MIN(s->n_outputs, run.size), count = run.size / width;
        for (sp_index c = 0; c < count; c++) s->groups->columns[c] = variables[c * width].column;
        read_gradient(s, d, run, count, width);
        if (s->ctx->status) break;
        if (!visit(s, d, run, d->gradient, &worst)) continue;
        for (sp_index k = 0; k < width; k++) {
            for (sp_index c = 0; c < count; c++) own[c] = d->change[c * width + k];
            update_residual(s, variables->output + k, count, own, d->state);
        }
    }
    return worst;
}

/* The model's change from the point to the guess. The trapezoid rule is exact for it. */
static double model_change(sp_solver *s, const descent *d) {
    sp_working_set *set = &s->set;
    sp_index n = s->n_rows, length = d->length - set->size;
    const double *state = d->guess + set->size, *weights = s->loss.diagonal;
    double *step = set->step, change = 0;
    for (sp_index i = 0; i < set->size; i++) step[i] = d->guess[i] - set->beta[i];
    if (!s->groups->by_hessian && s->loss.add_product) {
        step = memset(s->row_scratch[0], 0, (size_t)length * sizeof *step);
        for (sp_index k = 0; k < s->n_outputs; k++)
            sp_set_combine(s, k, 0, n, set->step, step + k * n);
    } else if (!s->groups->by_hessian) {
        step = s->row_scratch[0];
        for (sp_index i = 0; i < length; i++)
            step[i] = weights[i] > 0 ? (d->state[i] - state[i]) / weights[i] : 0;
    }
    for (sp_index i = 0; i < length; i++) change -= step[i] * (d->state[i] + state[i]) / 2;
    return change + sp_group_penalty_change(s, set->beta, d->guess);
}

static void extrapolate(sp_solver *s, descent *d) {
    sp_working_set *set = &s->set;
    size_t bytes = (size_t)set->size * sizeof *set->beta;
    size_t state_bytes = (size_t)d->length * sizeof *d->state - bytes;
    SP_FOR_RUNS(s, run) {
        if ((set->beta[run.first] == 0) != (d->before[run.first] == 0)) s->inner.count = 0;
    }
    memcpy(d->point, set->beta, bytes);
    memcpy(d->before + set->size, d->state, state_bytes); /* Only β counts in the weights. */
    sp_anderson_record(s->ctx, &s->inner, d->before, d->point);
    if (!sp_anderson_extrapolate(s->ctx, &s->inner, d->guess) || !(model_change(s, d) < 0)) return;
    memcpy(set->beta, d->guess, bytes);
    memcpy(d->state, d->guess + set->size, state_bytes);
    /* Large weights magnify the state's rounding, which matters when that is the aim. */
    if (s->accuracy == 0) compute_state(s, d);
}

/* Sweeps that are slower than Newton's method go on until they would have paid for its factor. */
static bool is_newton_due(sp_solver *s, double excess, double earlier, int n_sweeps) {
    sp_group_state *g = s->groups;
    if (s->set.size / g->tied > LARGEST_ORDER) return false;
    double sweep = g->by_hessian ? hessian_sweep_cost(s) : row_sweep_cost(s);
    double left = excess < earlier ? n_sweeps * log(excess) / log(earlier / excess) : INFINITY;
    /* Descent often stalls for a few sweeps, so a short record cannot foretell a long one. */
    left = SP_MIN(left, 8.0 * n_sweeps);
    double n_products = g->tied > 1 ? 40 : 20; /* with the Hessian, in a call of Newton's method */
    if (left * sweep < n_products * hessian_sweep_cost(s)) return false;
    g->regret += SWEEPS_PER_REVIEW * sweep;
    double price = sp_group_hessian_cost(s) + sp_group_factor_cost(s);
    if (g->regret < price) return false;
    g->regret = SP_MIN(g->regret - price, price);
    return true;
}

static descent descent_new(sp_solver *s) {
    sp_group_state *g = s->groups;
    sp_index size = s->set.size;
    descent d = {.length = size + (g->by_hessian ? size : s->n_rows * s->n_outputs)};
    SP_RESERVE(s->ctx, g->sweep_memory, 3 * d.length + 4 * size);
    SP_RESERVE(s->ctx, g->pointers, g->tied + size), SP_RESERVE(s->ctx, g->columns, size);
    sp_anderson_reset(s->ctx, &s->inner, d.length);
    if (g->by_hessian) sp_group_extend_hessian(s);
    if (!s->ctx->status) sp_group_measure_blocks(s);
    if (s->ctx->status) return d;
    /* With far more coefficients than rows, full steps overshoot one another. */
    d.stride = !g->by_hessian && size > 3 * s->n_rows * s->n_outputs ? 0.75 : 1;
    d.point = g->sweep_memory, d.state = d.point + size;
    d.before = d.point + d.length, d.guess = d.before + d.length;
    d.gradient = d.guess + d.length, d.change = d.gradient + size;
    d.undone = d.change + size, d.upper = d.undone + size;
    return d;
}

void sp_group_minimize(sp_solver *s) {
    if (s->set.size == 0) return;
    descent d = descent_new(s);
    if (s->ctx->status) return;
    start(s, &d);
    double earlier = 0;
    for (int sweep = 0, age = 0, n_calls = 0; sweep < MOST_SWEEPS && !s->ctx->status; sweep++) {
        memcpy(d.before, s->set.beta, (size_t)s->set.size * sizeof *d.before);
        double excess = s->groups->by_hessian ? sweep_hessian(s, &d) : sweep_rows(s, &d);
        if (excess <= 1 || s->ctx->status) break;
        extrapolate(s, &d);
        if (age == 0) earlier = excess;
        if (age++ % SWEEPS_PER_REVIEW) continue;
        if (age > 1 && is_newton_due(s, excess, earlier, age - 1)) {
            sp_group_newton(s);
            if (s->ctx->status || ++n_calls == MOST_NEWTON_CALLS) break;
            start(s, &d), age = 0;
        }
    }
    if (!s->n_rows && !s->ctx->status) sp_group_gradient(s);
}
