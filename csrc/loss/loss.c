/* The families whose loss is a sum over rows of a function of one number. */
#include "loss/loss.h"

#include <string.h>

static double gaussian(sp_context *ctx, sp_loss *loss, sp_index first, sp_index count,
                       const double *eta, double *residual) {
    const double *y = loss->data.y, *w = loss->data.weights;
    double *error = loss->state, sum = 0;
    for (sp_index k = 0, n = loss->data.n_rows; k < loss->data.n_outputs; k++) {
        for (sp_index i = first; i < first + count; i++)
            residual[i] = w[i] * (error[i] = y[i] - eta[i]);
        sum += ctx->simd->dot(count, residual + first, error + first);
        y += n, eta += n, residual += n;
    }
    return sum / 2;
}

static double binomial(sp_context *ctx, sp_loss *loss, sp_index first, sp_index count,
                       const double *eta, double *residual) {
    return ctx->simd->logistic(count, eta + first, loss->data.y + first, loss->data.weights + first,
                               residual + first, loss->latest + first);
}

/* exp(η) − y·η */
static double poisson(sp_context *ctx, sp_loss *loss, sp_index first, sp_index count,
                      const double *eta, double *residual) {
    const double *y = loss->data.y, *w = loss->data.weights;
    double *mean = loss->latest, *terms = loss->state;
    ctx->simd->exp(count, eta + first, mean + first);
    for (sp_index i = first; i < first + count; i++) {
        terms[i] = mean[i] - y[i] * eta[i];
        residual[i] = w[i] * (y[i] - mean[i]);
        mean[i] *= w[i];
    }
    return ctx->simd->dot(count, w + first, terms + first);
}

/* y·exp(−η) + η */
static double gamma_log_link(sp_context *ctx, sp_loss *loss, sp_index first, sp_index count,
                             const double *eta, double *residual) {
    const double *y = loss->data.y, *w = loss->data.weights;
    double *ratio = loss->latest, *terms = loss->state;
    for (sp_index i = first; i < first + count; i++) ratio[i] = -eta[i];
    ctx->simd->exp(count, ratio + first, ratio + first);
    for (sp_index i = first; i < first + count; i++) {
        terms[i] = y[i] * ratio[i] + eta[i];
        ratio[i] *= w[i] * y[i];
        residual[i] = ratio[i] - w[i];
    }
    return ctx->simd->dot(count, w + first, terms + first);
}

static void keep_latest(sp_loss *loss) {
    memcpy(loss->diagonal, loss->latest,
           (size_t)(loss->data.n_rows * loss->data.n_outputs) * sizeof *loss->diagonal);
}

sp_loss sp_loss_new(sp_context *ctx, sp_response data) {
    sp_loss loss = {.data = data, .by_rows = true, .freeze = keep_latest};
    loss.diagonal = SP_NEW(ctx, double, data.n_rows *data.n_outputs);
    loss.latest = SP_NEW(ctx, double, data.n_rows *data.n_outputs);
    if (ctx->status) return loss;
    switch (data.family) {
    case SP_GAUSSIAN:
        loss.evaluate = gaussian;
        for (sp_index k = 0; k < data.n_outputs; k++)
            memcpy(loss.latest + k * data.n_rows, data.weights,
                   (size_t)data.n_rows * sizeof *loss.latest);
        break;
    case SP_BINOMIAL: loss.evaluate = binomial; break;
    case SP_POISSON: loss.evaluate = poisson; break;
    case SP_GAMMA: loss.evaluate = gamma_log_link; break;
    case SP_MULTINOMIAL: sp_multinomial_init(ctx, &loss); return loss;
    case SP_COX: sp_cox_init(ctx, &loss); return loss;
    }
    loss.state = SP_NEW(ctx, double, data.n_rows);
    return loss;
}
