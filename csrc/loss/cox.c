/* The negative log partial likelihood. A time with m events of total weight W adds
 * (W/m)·Σₗ log(S − (l/m)·D) − Σ wᵢηᵢ, where S sums w·exp(η) over the rows at risk and D over the
 * events. That is Efron's rule, which a nonzero parameter asks for. Breslow's is m = 1.
 *
 * Each time measures its sums against the largest η still at risk, so nothing overflows or
 * vanishes; `decay` converts a sum from the next time's unit to this one's. */

#include "loss/loss.h"

typedef struct {
    double decay;        /* 0 at the end of a stratum */
    double hazard, tied; /* (W/m)·Σₗ of 1/(S − fD) and of f/(S − fD), where f = l/m */
    double moment[3];    /* (W/m)·Σₗ of 1, f and f² over (S − fD)² */
} time_terms;

typedef struct {
    sp_index n_times, *start, *n_events;
    double *event_weight, *unit, *sums;
    double *risk, *frozen_risk; /* w·exp(η − unit), along the order */
    time_terms *terms, *frozen_terms;
} cox;

static bool ends_stratum(const sp_loss *loss, const cox *c, sp_index t) {
    return t + 1 == c->n_times || loss->data.opens[c->start[t + 1]] == 2;
}

static void measure_risk(sp_context *ctx, const sp_loss *loss, cox *c, const double *eta) {
    const sp_index *order = loss->data.order;
    for (sp_index t = c->n_times - 1; t >= 0; t--) {
        bool last = ends_stratum(loss, c, t);
        double unit = last ? -INFINITY : c->unit[t + 1];
        for (sp_index s = c->start[t]; s < c->start[t + 1]; s++) unit = SP_MAX(unit, eta[order[s]]);
        for (sp_index s = c->start[t]; s < c->start[t + 1]; s++) c->risk[s] = eta[order[s]] - unit;
        c->unit[t] = unit;
        c->terms[t].decay = 0;
        if (!last) c->terms[t].decay = unit == c->unit[t + 1] ? 1 : exp(c->unit[t + 1] - unit);
    }
    ctx->simd->exp(loss->data.n_rows, c->risk, c->risk);
    for (sp_index s = 0; s < loss->data.n_rows; s++) c->risk[s] *= loss->data.weights[order[s]];
}

double sp_cox_evaluate(sp_context *ctx, sp_loss *loss, sp_index first, sp_index count,
                       const double *eta, double *residual) {
    (void)first, (void)count;
    cox *c = loss->state;
    const sp_index *order = loss->data.order;
    const double *event = loss->data.y, *w = loss->data.weights;
    measure_risk(ctx, loss, c, eta);

    double value = 0, at_risk = 0;
    for (sp_index t = c->n_times - 1; t >= 0; t--) {
        time_terms terms = {.decay = c->terms[t].decay};
        double dying = 0;
        at_risk *= terms.decay;
        for (sp_index s = c->start[t]; s < c->start[t + 1]; s++) {
            sp_index i = order[s];
            at_risk += c->risk[s];
            dying += event[i] * c->risk[s];
            value -= event[i] * w[i] * (eta[i] - c->unit[t]);
        }
        for (sp_index l = 0; l < c->n_events[t]; l++) {
            double share = c->event_weight[t];
            double f = l ? (double)l / (double)c->n_events[t] : 0;
            double sum = at_risk - f * dying;
            double inverse = 1 / sum;
            double square = share * inverse * inverse;
            value += share * log(sum);
            terms.hazard += share * inverse;
            terms.tied += share * inverse * f;
            terms.moment[0] += square;
            terms.moment[1] += square * f;
            terms.moment[2] += square * f * f;
        }
        c->terms[t] = terms;
        if (c->n_events[t] > 1 && sp_poll(ctx, 16.0 * (double)c->n_events[t])) return value;
    }

    double hazard = 0;
    for (sp_index t = 0; t < c->n_times; t++) {
        hazard += c->terms[t].hazard;
        for (sp_index s = c->start[t]; s < c->start[t + 1]; s++) {
            sp_index i = order[s];
            loss->latest[i] = c->risk[s] * (hazard - event[i] * c->terms[t].tied);
            residual[i] = event[i] * w[i] - loss->latest[i];
        }
        hazard *= c->terms[t].decay;
    }
    return value;
}

static void freeze(sp_loss *loss) {
    cox *c = loss->state;
    sp_assign(loss->diagonal, loss->latest, loss->data.n_rows);
    sp_assign(c->frozen_risk, c->risk, loss->data.n_rows);
    memcpy(c->frozen_terms, c->terms, (size_t)c->n_times * sizeof *c->terms);
}

static void add_product(sp_loss *loss, double a, sp_index output, const double *v, double *out) {
    (void)output;
    cox *c = loss->state;
    const sp_index *order = loss->data.order;
    const double *event = loss->data.y, *risk = c->frozen_risk;
    double at_risk = 0, carried = 0;
    for (sp_index t = c->n_times - 1; t >= 0; t--) {
        const time_terms *terms = &c->frozen_terms[t];
        double dying = 0;
        at_risk *= terms->decay;
        for (sp_index s = c->start[t]; s < c->start[t + 1]; s++) {
            double term = risk[s] * v[order[s]];
            at_risk += term;
            dying += event[order[s]] * term;
        }
        c->sums[2 * t] = terms->moment[0] * at_risk - terms->moment[1] * dying;
        c->sums[2 * t + 1] = terms->moment[1] * at_risk - terms->moment[2] * dying;
    }
    for (sp_index t = 0; t < c->n_times; t++) {
        carried += c->sums[2 * t];
        for (sp_index s = c->start[t]; s < c->start[t + 1]; s++) {
            sp_index i = order[s];
            out[i] += a * (loss->diagonal[i] * v[i] -
                           risk[s] * (carried - event[i] * c->sums[2 * t + 1]));
        }
        carried *= c->frozen_terms[t].decay;
    }
}

sp_index sp_cox_log_hazards(const sp_loss *loss, double *out) {
    const cox *c = loss->state;
    for (sp_index t = 0; t < c->n_times; t++)
        out[t] = c->n_events[t] ? log(c->terms[t].hazard) - c->unit[t] : -INFINITY;
    return c->n_times;
}

void sp_cox_init(sp_context *ctx, sp_loss *loss) {
    const sp_response *data = &loss->data;
    sp_index n = data->n_rows;
    cox *c = SP_NEW(ctx, cox, 1);
    if (!c) return;
    c->start = SP_NEW(ctx, sp_index, n + 1);
    c->n_events = SP_NEW(ctx, sp_index, n);
    c->event_weight = SP_NEW(ctx, double, n);
    c->unit = SP_NEW(ctx, double, n);
    c->sums = SP_NEW(ctx, double, 2 * n);
    c->risk = SP_NEW(ctx, double, n);
    c->frozen_risk = SP_NEW(ctx, double, n);
    c->terms = SP_NEW(ctx, time_terms, n);
    c->frozen_terms = SP_NEW(ctx, time_terms, n);
    if (ctx->status) return;

    bool is_efron = data->parameters[0] != 0;
    for (sp_index s = 0; s < n; s++) {
        if (data->opens[s]) c->start[c->n_times++] = s;
        sp_index i = data->order[s], t = c->n_times - 1;
        if (data->y[i] == 0) continue;
        c->n_events[t] = is_efron ? c->n_events[t] + 1 : 1;
        c->event_weight[t] += data->weights[i];
    }
    c->start[c->n_times] = n;
    for (sp_index t = 0; t < c->n_times; t++)
        c->event_weight[t] /= (double)SP_MAX(c->n_events[t], 1);
    loss->state = c;
    loss->by_rows = false;
    loss->freeze = freeze;
    loss->add_product = add_product;
}
