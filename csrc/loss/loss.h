/* A loss as a function of the linear predictor η. It never sees X.
 *
 * Arrays over rows and outputs hold one output after another. */
#ifndef SP_LOSS_LOSS_H
#define SP_LOSS_LOSS_H

#include "simd/simd.h"

typedef enum { SP_GAUSSIAN, SP_BINOMIAL, SP_POISSON, SP_GAMMA, SP_MULTINOMIAL, SP_COX } sp_family;

typedef struct {
    sp_family family;
    sp_index n_rows, n_outputs;
    const double *y;       /* for Cox, the event indicator */
    const double *weights; /* positive, with sum one */
    const double *offset;  /* or NULL */
    /* Cox only. `order` sorts the rows by stratum and time. Along it, `opens` is 1 at a new time
     * and 2 at a new stratum. */
    const sp_index *order, *opens;
    bool is_efron; /* or else tied events follow Breslow's rule */
} sp_response;

typedef struct sp_loss {
    sp_response data;
    bool by_rows; /* whether `evaluate` takes a part of the rows */

    /* The loss on rows [first, first + count), up to a constant, and residual = −∂loss/∂η there. */
    double (*evaluate)(sp_context *ctx, struct sp_loss *loss, sp_index first, sp_index count,
                       const double *eta, double *residual);

    /* The Hessian H is that of the evaluation before the last `freeze`. `diagonal` is its own, or
     * for Cox one that bounds it. */
    void (*freeze)(struct sp_loss *loss);
    double *diagonal;

    /* out += a·H·v, where v is zero outside one output. NULL if H is diagonal. */
    void (*add_product)(struct sp_loss *loss, double a, sp_index output, const double *v,
                        double *out);

    double *latest; /* what `evaluate` leaves for `freeze` */
    void *state;
} sp_loss;

sp_loss sp_loss_new(sp_context *ctx, sp_response data);

/* For sp_loss_new: each completes a loss that has its data, `diagonal` and `latest`. */
void sp_multinomial_init(sp_context *ctx, sp_loss *loss);
void sp_cox_init(sp_context *ctx, sp_loss *loss);

/* The log of the baseline hazard's jump at each time, for the last η. Returns their number. */
sp_index sp_cox_log_hazards(const sp_loss *loss, double *out);

#endif
