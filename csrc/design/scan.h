/* Zᵀr for every feature, each within a proved radius of its true value.
 *
 * There are three sources, each much cheaper and looser than the one before: X itself, its sketch,
 * and the last two passes over either. Along a path r stays close to the span of their vectors, and
 * since every column has weighted norm 1, |zᵀ(r − v)| ≤ ‖(r − v)/√w‖ for any v in that span. */
#pragma once

#include "design/design.h"

/* A pass over all features: `products` is Zᵀ·vector, but for the sketch's error on `sketched`. */
typedef struct {
    double *products, *vector, *sketched;
} sp_pass;

typedef struct sp_scan {
    const sp_design *design;
    const sp_sketch *sketch; /* the design's, if it is used */
    const double *weights;
    double *gradient, *previous; /* the latest estimates, and those before sp_scan_advance */
    double *error, a, b;         /* the radius of feature j is a·error[j] + b */
    double *origin, *spread;     /* z ≈ origin + spread·level */
    sp_pass anchor;              /* the last exact pass, if there is a sketch */
    sp_pass recent[2];           /* the last two passes, latest first */
    double *vector, *sketched;   /* those of the latest estimates */
    double screens, spent;       /* since the last pass: calls of sp_scan_screen, and their cost */
    double *scratch;
    int16_t *rounded;
    void *workspace; /* as in sp_view */
} sp_scan;

/* `weights` are those under which the design's columns have mean square 1. */
sp_scan sp_scan_new(sp_context *ctx, const sp_design *design, const double *weights);

static inline double sp_scan_radius(const sp_scan *scan, sp_index j) {
    return scan->a * scan->error[j] + scan->b;
}

/* A float64 pass over X. `known` may hold Σ rᵢ(xᵢⱼ − centreⱼ) already, which saves the pass. */
void sp_scan_exact(sp_context *ctx, sp_scan *scan, const double *r, const double *known);

/* From the sketch if there is one. Only the part of r that is not a multiple of the last exact
 * pass's r goes through the sketch, so the radius is small while r changes little. */
void sp_scan_estimate(sp_context *ctx, sp_scan *scan, const double *r);

/* The same for at least the listed features. */
void sp_scan_estimate_some(sp_context *ctx, sp_scan *scan, const double *r, const sp_index *list,
                           sp_index count);

/* Estimates by feature, with the a and b of their radius. */
typedef struct {
    double *gradient, a, b;
} sp_scan_result;

/* The same for several residuals, with one read of the sketch from memory. It leaves the scan's own
 * estimates alone. False, with nothing done, unless there is a sketch that can be read by column.
 */
bool sp_scan_estimate_many(sp_context *ctx, sp_scan *scan, sp_vectors r, sp_index n_residuals,
                           sp_selection features, sp_scan_result *out);

/* For a design with only a Gram matrix: out = Zᵀ(Σ weight[c]·z(features[c]) + y), where y counts
 * only `with_y`. */
void sp_gram_products(sp_context *ctx, const sp_design *design, const sp_index *features,
                      const double *weight, sp_index count, bool with_y, double *out);

/* The same with y, as a scan. Features whose `wanted` is infinite may be skipped. */
void sp_scan_gram(sp_context *ctx, sp_scan *scan, const sp_index *features, const double *weight,
                  sp_index count, const double *wanted);

/* Makes the latest estimates the previous ones. The next scan replaces `gradient`. */
void sp_scan_advance(sp_scan *scan);

/* Lists the features that `rule` flags; this fills in the rule's estimates and radii. */
sp_index sp_scan_flag(sp_context *ctx, const sp_scan *scan, sp_flag_rule rule, sp_index *flagged);

/* The same as sp_scan_estimate and then sp_scan_flag, but a feature that the last two passes prove
 * unflagged is not read. The radius holds for the listed features only, and some of those may turn
 * out not to be flagged. */
sp_index sp_scan_screen(sp_context *ctx, sp_scan *scan, const double *r, sp_flag_rule rule,
                        sp_index *flagged);
