/* A group's penalty and its optimality conditions. */
#include "groups/groups.h"

double sp_group_norm(const sp_solver *s, sp_run run, const double *beta) {
    double sum = 0;
    for (sp_index i = run.first; i < run.first + run.size; i++) {
        double scaled = sp_group_unit(&s->set.variables[i]) * beta[i];
        sum += scaled * scaled;
    }
    return sqrt(sum);
}

/* The shortest subgradient is keep·gradient − (ridge + stiffness·a²)·β. */
typedef struct {
    double keep, stiffness;
} balance;

static balance balance_of(const sp_solver *s, sp_run run, const double *gradient) {
    double threshold = sp_group_threshold(s, run), norm = sp_group_norm(s, run, s->set.beta);
    if (threshold == 0 || norm != 0) return (balance){1, threshold > 0 ? threshold / norm : 0};
    for (sp_index e = 0; e < run.size; e++) {
        double pull = gradient[e] / s->set.variables[run.first + e].l1_factor;
        norm += pull * pull;
    }
    return (balance){norm <= threshold * threshold ? 0 : 1 - threshold / sqrt(norm), 0};
}

static double violation(const sp_solver *s, balance b, sp_index slot, double gradient) {
    const sp_variable *v = &s->set.variables[slot];
    return b.keep * gradient -
           (v->l2 + b.stiffness * v->l1_factor * v->l1_factor) * s->set.beta[slot];
}

/* The length of the violations, each in units of its slack or of `noise` if that is more. */
double sp_group_excess(const sp_solver *s, sp_run run, const double *gradient, double noise) {
    balance b = balance_of(s, run, gradient);
    double sum = 0;
    for (sp_index e = 0; e < run.size && b.keep != 0; e++) {
        double size = violation(s, b, run.first + e, gradient[e]);
        if (size != 0) size /= SP_MAX(s->set.variables[run.first + e].slack, noise);
        sum += size * size;
    }
    return sqrt(sum);
}

double sp_group_worst_excess(const sp_solver *s) {
    double worst = 0;
    SP_FOR_RUNS(s, run) {
        double excess = sp_group_excess(s, run, s->set.gradient + run.first, 0);
        worst = SP_MAX(worst, excess);
    }
    return worst;
}

/* Without cancellation: a difference of lengths is a difference of squares over their sum. */
double sp_group_penalty_change(const sp_solver *s, const double *from, const double *to) {
    double change = 0;
    SP_FOR_RUNS(s, run) {
        double squares = 0, lengths = sp_group_norm(s, run, from) + sp_group_norm(s, run, to);
        for (sp_index i = run.first; i < run.first + run.size; i++) {
            const sp_variable *v = &s->set.variables[i];
            double difference = (to[i] - from[i]) * (to[i] + from[i]);
            squares += v->l1_factor * v->l1_factor * difference, change += v->l2 * difference / 2;
        }
        if (lengths != 0) change += s->l1 * squares / lengths;
    }
    return change;
}

void sp_group_certify(const sp_solver *s, double noise, sp_point *point) {
    SP_FOR_RUNS(s, run) {
        balance b = balance_of(s, run, s->set.gradient + run.first);
        double squares = 0, largest = 0;
        for (sp_index i = run.first; i < run.first + run.size; i++) {
            double size = fabs(violation(s, b, i, s->set.gradient[i]));
            if (isnan(size)) size = INFINITY;
            largest = SP_MAX(largest, size);
            size /= sp_certificate_scale(s, &s->set.variables[i]);
            squares += size * size;
        }
        sp_certify_violation(s, largest, sqrt(squares), noise, point);
    }
}
