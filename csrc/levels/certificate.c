/* The certificate of path/certificate.c and path/gap.c, from the margins of the last pass. */
#include "design/rounding.h"
#include "levels/costs.h"
#include "levels/state.h"
#include "path/costs.h"

/* Minus the slope of the loss along a slot's centred column. */
static double gradient_of(const sp_levels *s, sp_index j) {
    return s->margins.of_slot[j].gradient - s->levels[j].mean * s->margins.total.gradient;
}

/* The root mean square of √l2·β. A step along each coordinate stands in for a β that is far off. */
static double ridge_scale(const sp_levels *s) {
    double squares = 0, count = 0;
    for (sp_index j = 0; j < s->table.size; j++) {
        const sp_level *v = &s->levels[j];
        if (!(v->l2 > 0)) continue;
        double curvature = s->margins.total.mass * v->sd * v->sd;
        double beta = (gradient_of(s, j) + curvature * s->beta[j]) / (curvature + v->l2);
        squares += v->l2 * beta * beta;
        count++;
    }
    return sqrt(squares / SP_MAX(count, 1));
}

sp_level_verdict sp_levels_judge(sp_levels *s) {
    const sp_level_problem *p = &s->problem;
    double norm = fabs(s->intercept), least = p->sigma, penalty = 0;
    double of_ridge = p->l1_ratio == 0 ? ridge_scale(s) : 0;
    for (sp_index j = 0; j < s->table.size; j++) {
        sp_level *v = &s->levels[j];
        if (isinf(v->l1_factor)) continue;
        v->scale = p->sigma * v->sd;
        if (v->l1_factor > 0) v->scale = SP_MIN(v->scale, v->l1 + sqrt(v->l2) * of_ridge);
        least = SP_MIN(least, v->scale / v->sd);
        norm += fabs(s->beta[j]) * v->sd;
        penalty += sp_level_penalty_change(v, 0, s->beta[j]);
    }
    double noise = sp_gradient_noise(p->response_size + s->margins.total.mass * norm);
    double of_intercept = fabs(s->margins.total.gradient);
    sp_level_verdict verdict = {.kkt = of_intercept / p->sigma, .violation = of_intercept / least};
    double kappa = 0, by_ridge = 0, unpenalized = pow(of_intercept + noise, 2);
    for (sp_index j = 0; j < s->table.size; j++) {
        sp_level *v = &s->levels[j];
        if (isinf(v->l1_factor)) continue;
        double beta = s->beta[j], gradient = gradient_of(s, j), pull = gradient - v->l2 * beta;
        if (!isfinite(pull)) return (sp_level_verdict){.violation = INFINITY};
        double violation = beta == 0 ? fabs(pull) - v->l1 : fabs(pull - copysign(v->l1, beta));
        verdict.kkt = SP_MAX(verdict.kkt, violation / v->scale);
        /* The iteration asks for more. An error in what is unpenalized shows in all the rest. */
        violation += fabs(v->mean) * of_intercept;
        if (v->l1_factor == 0) v->scale = least * v->sd;
        verdict.violation = SP_MAX(verdict.violation, violation / v->scale);
        double u = SP_MAX(violation + noise * v->sd, 0);
        if (v->l1 > 0) {
            kappa = SP_MAX(kappa, u / v->l1);
        } else if (v->l2 > 0) {
            by_ridge += u * u / (2 * v->l2);
        } else {
            unpenalized += pow(u / v->sd, 2);
        }
        if (v->l1_factor > 0)
            verdict.largest_gradient = SP_MAX(verdict.largest_gradient, fabs(gradient) / v->sd);
    }
    double loss = SP_MAX(s->value - p->saturated_loss, 0);
    double gap = kappa * (kappa * loss + 2 * penalty) + by_ridge + p->free_trace * unpenalized / 2;
    verdict.is_proved = verdict.violation <= LEVEL_AIM * p->tol && isfinite(s->value + norm) &&
                        gap <= 3 * SP_MAX(p->tol, LEAST_GAP_TOL) * (loss + penalty) &&
                        by_ridge <= RIDGE_ERROR * RIDGE_ERROR * penalty;
    return verdict;
}

bool sp_levels_take_as_null(sp_levels *s, sp_level_point *point, sp_level_problem *completed) {
    sp_level_problem *p = &s->problem;
    sp_margin total = s->margins.total;
    double size = p->response_size + total.mass * fabs(s->intercept);
    *point = (sp_level_point){s->intercept, s->value, .mean_curvature = total.mass};
    p->sigma = sqrt(s->residual_squares);
    p->free_trace = 1 / total.mass;
    p->largest_lambda = 0;
    double leading = 0; /* the slope along the first feature to enter, standardized */
    for (sp_index j = 0; j < s->table.size; j++) {
        const sp_level *v = &s->levels[j];
        if (isinf(v->l1_factor)) continue;
        double gradient = fabs(gradient_of(s, j));
        point->largest_gradient = SP_MAX(point->largest_gradient, gradient / v->sd);
        if (gradient <= p->largest_lambda * v->l1_factor) continue;
        p->largest_lambda = gradient / v->l1_factor;
        leading = gradient / v->sd;
    }
    if (p->l1_ratio > 0) s->lambda = p->largest_lambda / p->l1_ratio;
    *completed = *p;
    return fabs(total.gradient) < NULL_SLOPE * leading && leading > NULL_SIGNAL * size &&
           s->value > p->saturated_loss && isfinite(s->value + p->sigma + p->free_trace);
}
