/* Zᵀr for every feature, each within a proved radius of its true value. */
#ifndef SP_DESIGN_SCAN_H
#define SP_DESIGN_SCAN_H

#include "design/design.h"

typedef struct sp_scan {
    const sp_design *design;
    double *gradient, *previous;  /* the latest estimates, and those before sp_scan_advance */
    double *error, *spread, a, b; /* the radius of feature j is a·error[j] + b·spread[j] */
    double *origin;               /* z at the sketch's level 0 */
    double *anchor, *anchor_r;    /* the last exact pass, and its r on all rows of X */
    double *all_rows;
    int16_t *rounded;
    /* A sparse X by rows, once there have been a few passes. */
    struct sp_scan *lender; /* another scan of this design that keeps the copy, or NULL */
    sp_index n_passes;
    int64_t *row_starts;
    int32_t *row_columns;
    double *row_values;
} sp_scan;

sp_scan sp_scan_new(sp_context *ctx, const sp_design *design);

static inline double sp_scan_radius(const sp_scan *scan, sp_index j) {
    return scan->a * scan->error[j] + scan->b * scan->spread[j];
}

/* A float64 pass over X. `known` may hold Σ rᵢ(xᵢⱼ − centreⱼ) already, which saves the pass. */
void sp_scan_exact(sp_context *ctx, sp_scan *scan, const double *r, const double *known);

/* From the sketch if there is one. Only the part of r that is not a multiple of the last exact
 * pass's r goes through the sketch, so the radius is small while r changes little. */
void sp_scan_estimate(sp_context *ctx, sp_scan *scan, const double *r);

/* For a design with only a Gram matrix: r is y − Zβ, for β on `support`. Features whose `wanted`
 * is infinite may be skipped. */
void sp_scan_gram(sp_context *ctx, sp_scan *scan, const sp_index *support, const double *beta,
                  sp_index count, const double *wanted);

/* Makes the latest estimates the previous ones. The next scan replaces `gradient`. */
void sp_scan_advance(sp_scan *scan);

/* Lists the features that `rule` flags; this fills in the rule's estimates and radii. */
sp_index sp_scan_flag(sp_context *ctx, const sp_scan *scan, sp_flag_rule rule, sp_index *flagged);

/* What sp_scan_exact costs, in multiply-adds. */
double sp_scan_exact_cost(const sp_design *design);

#endif
