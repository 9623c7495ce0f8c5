/* A group's penalty and its optimality conditions. */
#include "groups/groups.h"

void sp_group_index(sp_solver *s) {
    const sp_groups *groups = &s->problem.penalty.groups;
    sp_group_state *g = s->groups;
    sp_index size = s->set.size, count = 0;
    SP_RESERVE(s->ctx, g->runs, size + 1), SP_RESERVE(s->ctx, g->unit, 3 * size + 1);
    if (s->ctx->status) {
        if (g->runs) g->runs->size = 0;
        return;
    }
    g->inverse_unit = g->unit + size, g->inverse_slack = g->inverse_unit + size;
    for (sp_index i = 0; i < size; i++) {
        double factor = s->set.variables[i].l1_factor;
        g->unit[i] = factor > 0 ? factor : 1, g->inverse_unit[i] = 1 / g->unit[i];
    }
    for (sp_index i = 0; i < size; i += g->runs[count++].size) {
        const sp_variable *v = &s->set.variables[i];
        sp_run *run = &g->runs[count];
        *run = (sp_run){i, g->tied, groups->count + i, v->l1_factor > 0,
                        v->l2_factor / g->unit[i] / g->unit[i]};
        if (v->feature == SP_INTERCEPT) continue;
        run->id = groups->of_feature[v->feature];
        run->size = (groups->starts[run->id + 1] - groups->starts[run->id]) * s->n_outputs;
    }
    g->runs[count].size = 0;
}

void sp_group_read_slacks(const sp_solver *s, double least) {
    least = SP_MAX(least, 1e-290);
    for (sp_index i = 0; i < s->set.size; i++)
        s->groups->inverse_slack[i] = 1 / SP_MAX(s->set.variables[i].slack, least);
}

/* The length of a run's gradient, in the units of its threshold. */
static inline double pull_of(const sp_solver *s, sp_run run, const double *gradient) {
    double squares = 0;
    for (sp_index e = 0; e < run.size; e++) {
        double pull = gradient[e] * s->groups->inverse_unit[run.first + e];
        squares += pull * pull;
    }
    return sqrt(squares);
}

/* The shortest subgradient is keep·gradient − stiffness·unit²·β. */
typedef struct {
    double keep, stiffness;
} balance;

static inline balance balance_of(const sp_solver *s, sp_run run, const double *gradient,
                                 double norm) {
    double threshold = sp_group_threshold(s, run), ridge = s->l2 * run.ridge_factor;
    if (threshold == 0 || norm != 0)
        return (balance){1, threshold > 0 ? ridge + threshold / norm : ridge};
    double pull = pull_of(s, run, gradient);
    return (balance){pull <= threshold ? 0 : 1 - threshold / pull, 0};
}

static inline double violation(const sp_solver *s, balance b, sp_index slot, double gradient) {
    double unit = s->groups->unit[slot];
    return b.keep * gradient - (b.stiffness * unit) * (unit * s->set.beta[slot]);
}

/* The length of the violations, each in the slack that was last read. `norm` is the run's. */
double sp_group_excess(const sp_solver *s, sp_run run, const double *gradient, double norm) {
    balance b = balance_of(s, run, gradient, norm);
    double sum = 0;
    for (sp_index e = 0; e < run.size && b.keep != 0; e++) {
        double size =
            violation(s, b, run.first + e, gradient[e]) * s->groups->inverse_slack[run.first + e];
        sum += size * size;
    }
    return sqrt(sum);
}

double sp_group_worst_excess_of(const sp_solver *s, const double *gradient) {
    double worst = 0;
    SP_FOR_RUNS(s, run) {
        double norm = sp_group_norm(s, run, s->set.beta);
        double excess = sp_group_excess(s, run, gradient + run.first, norm);
        worst = SP_MAX(worst, excess);
    }
    return worst;
}

double sp_group_worst_excess(const sp_solver *s) {
    sp_group_read_slacks(s, 0);
    return sp_group_worst_excess_of(s, s->set.gradient);
}

/* Without cancellation: a difference of lengths is a difference of squares over their sum. */
double sp_group_penalty_change(const sp_solver *s, const double *from, const double *to) {
    const double *unit = s->groups->unit;
    double change = 0;
    SP_FOR_RUNS(s, run) {
        double before = 0, after = 0, difference = 0;
        for (sp_index i = run.first; i < run.first + run.size; i++) {
            double a = unit[i] * from[i], b = unit[i] * to[i];
            before += a * a, after += b * b, difference += unit[i] * (to[i] - from[i]) * (a + b);
        }
        if (difference == 0) continue;
        change += difference * (sp_group_threshold(s, run) / (sqrt(before) + sqrt(after)) +
                                s->l2 * run.ridge_factor / 2);
    }
    return change;
}

/* A group that its threshold holds at zero has a margin in each slot, in that slot's unit. */
void sp_group_read_violations(sp_solver *s) {
    const sp_working_set *set = &s->set;
    SP_FOR_RUNS(s, run) {
        const double *gradient = set->gradient + run.first;
        balance b = balance_of(s, run, gradient, sp_group_norm(s, run, set->beta));
        double margin = sp_group_threshold(s, run);
        if (b.keep == 0) margin -= pull_of(s, run, gradient);
        for (sp_index i = run.first; i < run.first + run.size; i++) {
            double size = fabs(violation(s, b, i, set->gradient[i]));
            if (b.keep == 0) size = -margin * s->groups->unit[i];
            set->violation[i] = isnan(size) ? INFINITY : size;
        }
    }
}
