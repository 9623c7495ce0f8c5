/* The first pass over X: everything that the solvers need to know about its columns. */
#ifndef SP_DESIGN_SURVEY_H
#define SP_DESIGN_SURVEY_H

#include "design/matrix.h"
#include "design/sketch.h"

/* One value per column. The mean is shift + mean: two parts keep the digits of a column that lies
 * far from zero. The fingerprint is Xᵀu for a fixed pseudo-random u; it is not finite if X is not,
 * and it tells when X has changed and which columns are identical. */
typedef struct {
    double *shift, *mean, *fingerprint, *low, *high;
} sp_summary;

/* The fingerprint of some rows. For a sparse X they must be all. */
void sp_fingerprint(sp_context *ctx, const sp_matrix *x, sp_selection rows, double *fingerprint);

/* The summary of some rows, their variances and Σ rᵢ(xᵢ − mean). The weights sum to one. A dense
 * X can fill a sketch in the same pass, if all its rows are selected in order. */
void sp_survey(sp_context *ctx, const sp_matrix *x, sp_selection rows, const double *weights,
               const double *r, sp_summary summary, double *variance, double *products,
               sp_sketch *sketch);

/* The summary and the covariance matrix of [X Y] over some rows, for a dense Y. The weights
 * sum to one. `covariance` comes zeroed. */
void sp_covariance(sp_context *ctx, const sp_matrix *x, const sp_matrix *y, sp_selection rows,
                   const double *weights, sp_summary summary, double *covariance);

#endif
