/* Some rows of a matrix of codes, and the weighted cross-products between its parts.
 *
 * Its variables are slots, part after part. A factor's first slot is for the rows that have no
 * indicator, so that no loop over rows needs a test. */
#pragma once

#include "matrix/codes.h"

enum { SP_NO_FEATURE = -1 };

/* Neighbouring factors that a pass reads as one, with a cell for each combination of their slots.
 */
typedef struct {
    sp_index first_factor, n_factors, first_cell, n_cells;
    const int16_t *codes; /* the cell, less 1 */
} sp_bundle;

typedef struct {
    sp_index n_rows, n_factors, n_parts, size;
    const int16_t **codes;  /* by factor */
    const double **numbers; /* by numeric column, less its centre */
    sp_index *start;        /* each part's first slot, and then `size` */
    sp_index *feature;      /* by slot */
    double **cross;         /* by slot: its centred products with the slots of all earlier parts */
    sp_bundle *bundles;
    sp_index n_bundles, n_cells;
    double *effects, *ones;
    sp_margin *sums; /* by cell, as `effects` is */
    const double **ahead;
} sp_cross_table;

/* The margins of every slot and of the constant, and Σ h·x² for each numeric slot. */
typedef struct {
    sp_margin *of_slot, total;
    double *squares;
} sp_margins;

/* A pass takes at most so many rows at a time. */
enum { SP_TABLE_BLOCK = 256 };

/* The `extra` columns become the last numeric ones, with the features that follow X's. */
sp_cross_table sp_cross_table_new(sp_context *ctx, const sp_codes *x, sp_selection rows,
                                  const double *centre, const sp_column *extra, sp_index n_extra);

sp_margins sp_margins_new(sp_context *ctx, const sp_cross_table *t);

/* A pass begins, predicts and adds each block of rows, and ends. `beta` is by slot, or NULL if
 * nothing is to be predicted. */
void sp_pass_begin(const sp_cross_table *t, const double *beta, sp_margins *m);

/* eta = constant + X·beta, on some rows. */
void sp_pass_predict(sp_context *ctx, const sp_cross_table *t, sp_selection rows, double constant,
                     const double *beta, double *eta);

/* r and h begin at these rows. The caller will soon read the next block of `arrays`. */
enum { SP_MOST_AHEAD = 4 };
void sp_pass_add(sp_context *ctx, const sp_cross_table *t, sp_selection rows, const double *r,
                 const double *h, sp_tile arrays, sp_margins *m);

void sp_pass_end(const sp_cross_table *t, sp_margins *m);

/* Fills `cross` with Σ h·xⱼxₖ − mⱼmₖ/m₀, where m are the masses under the same h. */
void sp_cross_table_fill(sp_context *ctx, sp_cross_table *t, const double *h, const sp_margins *m);

/* The same under weights, scaled to a largest of 1 so that counts add up exactly. */
sp_margins sp_cross_table_weigh(sp_context *ctx, sp_cross_table *t, const double *weights);

/* out[k] = the covariance of slot j with each slot k ≤ j, under the weights of the table. */
void sp_cross_table_row(const sp_cross_table *t, const sp_margins *m, sp_index j, double *out);

/* Each slot's mean, and those covariances for each slot after the first factor's. */
typedef struct {
    sp_index size, n_first;
    const sp_index *feature;
    const sp_cross_table *table;
    const sp_margins *margins;
} sp_table_moments;

sp_table_moments sp_cross_table_moments(const sp_cross_table *t, const sp_margins *m);

/* Each of the `rows` has `size` places, and those after the diagonal are left as they are. */
void sp_write_moments(sp_context *ctx, sp_table_moments moments, double *mean, double *rows);

/* The `covariance` of a matrix of codes. */
void sp_covariance_by_table(sp_context *ctx, const sp_matrix *x, const sp_matrix *y,
                            sp_selection rows, const double *weights, sp_summary summary,
                            double *covariance);
