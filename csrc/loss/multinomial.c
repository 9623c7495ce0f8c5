/* log Σₖ exp(ηₖ) − Σₖ yₖηₖ in each row, whose Hessian is diag(p) − ppᵀ. */

#include "loss/loss.h"

typedef struct {
    double *probability; /* frozen */
    double *largest, *total;
    const sp_simd *simd;
} multinomial;

double sp_multinomial_evaluate(sp_context *ctx, sp_loss *loss, sp_index first, sp_index count,
                               const double *eta, double *residual) {
    multinomial *m = loss->state;
    sp_index n = loss->data.n_rows, n_classes = loss->data.n_outputs, end = first + count;
    const double *w = loss->data.weights;
    double *largest = m->largest, *total = m->total, *terms = loss->scratch;
    for (sp_index i = first; i < end; i++) {
        largest[i] = eta[i];
        total[i] = 0;
        terms[i] = 0;
    }
    for (sp_index k = 1; k < n_classes; k++) {
        for (sp_index i = first; i < end; i++) largest[i] = SP_MAX(largest[i], eta[k * n + i]);
    }
    for (sp_index k = 0; k < n_classes; k++) {
        const double *y = loss->data.y + k * n;
        double *p = loss->latest + k * n;
        for (sp_index i = first; i < end; i++) p[i] = eta[k * n + i] - largest[i];
        for (sp_index i = first; i < end; i++) terms[i] -= y[i] * p[i];
        ctx->simd->exp(count, p + first, p + first);
        for (sp_index i = first; i < end; i++) total[i] += p[i];
    }
    double *log_total = largest;
    ctx->simd->log(count, total + first, log_total + first);
    for (sp_index i = first; i < end; i++) {
        terms[i] += log_total[i];
        total[i] = 1 / total[i];
    }
    for (sp_index k = 0; k < n_classes; k++) {
        const double *y = loss->data.y + k * n;
        double *p = loss->latest + k * n, *r = residual + k * n;
        for (sp_index i = first; i < end; i++) {
            p[i] *= total[i];
            r[i] = w[i] * (y[i] - p[i]);
        }
    }
    return ctx->simd->dot(count, w + first, terms + first);
}

static void freeze(sp_loss *loss) {
    multinomial *m = loss->state;
    sp_index n = loss->data.n_rows, n_classes = loss->data.n_outputs;
    sp_assign(m->probability, loss->latest, n * n_classes);
    /* 1 − p is summed from the other classes, so that each row's Hessian is singular to rounding
     * even where p is 1 to rounding. */
    double *others = memset(m->total, 0, (size_t)n * sizeof *others);
    for (sp_index k = 0; k < n_classes; k++) {
        for (sp_index i = 0; i < n; i++) {
            loss->diagonal[k * n + i] = others[i];
            others[i] += m->probability[k * n + i];
        }
    }
    sp_zero(others, n);
    for (sp_index k = n_classes - 1; k >= 0; k--) {
        for (sp_index i = 0; i < n; i++) {
            double p = m->probability[k * n + i], *d = &loss->diagonal[k * n + i];
            *d = loss->data.weights[i] * p * (*d + others[i]);
            others[i] += p;
        }
    }
}

static void add_product(sp_loss *loss, double a, sp_index output, const double *v, double *out) {
    multinomial *m = loss->state;
    sp_index n = loss->data.n_rows;
    const double *own = m->probability + output * n, *w = loss->data.weights;
    double *coupling = loss->scratch;
    for (sp_index i = 0; i < n; i++) coupling[i] = -w[i] * own[i] * v[i];
    for (sp_index k = 0; k < loss->data.n_outputs; k++) {
        const double *left = (k == output ? loss->diagonal : m->probability) + k * n;
        const double *right = k == output ? v : coupling;
        m->simd->add_weighted(n, a, left, right, out + k * n);
    }
}

void sp_multinomial_init(sp_context *ctx, sp_loss *loss) {
    sp_index n = loss->data.n_rows;
    multinomial *m = SP_NEW(ctx, multinomial, 1);
    if (!m) return;
    m->probability = SP_NEW(ctx, double, n * loss->data.n_outputs);
    m->largest = SP_NEW(ctx, double, n);
    m->total = SP_NEW(ctx, double, n);
    m->simd = ctx->simd;
    loss->state = m;
    loss->freeze = freeze;
    loss->add_product = add_product;
}
