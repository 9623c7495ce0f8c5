/* The state of the homotopy, for correlations c = ZᵀW(y − Zβ) and the Gram matrix G = ZᵀWZ.
 *
 * Each piece of the path heads for least squares on the active features: Δ = G⁻¹c there. After a
 * share t of the way, β is β + tΔ, c is c − tGΔ and λ is (1 − t)λ. Because Δ comes from the actual
 * correlations, an error in them shrinks with λ instead of building up.
 *
 * Places on a piece are given as odds t/(1 − t), which keep their digits at both ends. */
#pragma once

#include "design/scan.h"
#include "lars/lars.h"
#include "linalg/cholesky.h"

enum { SP_NO_FEATURE = -1 };

/* The features that move, in the order of the factor of their G. */
typedef struct {
    sp_cholesky factor;
    sp_index size, *features;
    double *delta, *trial;
    sp_column *columns; /* scratch */
} sp_active_set;

/* The features whose correlations are followed exactly. Any other has |cⱼ| ≤ level·factorⱼ at the
 * residual `scanned`, which bounds it at residuals nearby. */
typedef struct {
    sp_index size, *features;
    sp_column *columns;
    sp_column_cache cache;
    sp_scan scan;
    double *threshold; /* by feature: its factor, or infinity while it is in the set */
    double *scanned, level;
    double margin;      /* features within this share of λ are worth following */
    double proved_odds; /* no other feature enters the present piece before this */
    sp_index n_scans;   /* on the present piece */
    sp_index *flagged;
} sp_working_set;

typedef struct {
    sp_context *ctx;
    const sp_regression *data;
    sp_lars_options options;
    sp_index n_rows, n_usable; /* no rows if there is only a Gram matrix */
    double least_factor, largest_factor;

    double lambda, l1_norm;
    double tolerance; /* a correlation that ends the piece below this is taken to end at zero */
    double drift;     /* rounding since the correlations were last computed afresh, in ε */
    double *beta, *correlation, *gram_delta; /* by feature: β, c and GΔ */
    int8_t *sign, *reported_sign;            /* 0 for a feature at rest */
    uint8_t *n_entries;                      /* at about the present λ */
    double *residual, *fit_delta;            /* by row: y − Zβ and ZΔ */

    sp_active_set active;
    sp_working_set set;
    sp_lars_path path;
    sp_index *listed;                   /* scratch, by feature */
    double *values, *vector, *weighted; /* scratch: by feature, by row, by row */
} sp_homotopy;

static inline double sp_share(double odds) { return odds < INFINITY ? odds / (1 + odds) : 1; }

/* |c|, or c itself if coefficients must be positive. */
static inline double sp_magnitude(const sp_homotopy *h, double correlation) {
    return h->options.positive ? correlation : fabs(correlation);
}

/* cⱼ at t = 1. */
static inline double sp_final_correlation(const sp_homotopy *h, sp_index j) {
    return h->correlation[j] - h->gram_delta[j];
}

/* direction.c */

/* Adds a feature to the factor, unless only rounding makes it look like a new direction. */
bool sp_active_stage(sp_homotopy *h, sp_index feature);
void sp_active_remove(sp_homotopy *h, sp_index position);
/* Finds Δ, resting the features that may not move against their correlation. */
void sp_active_solve(sp_homotopy *h);
/* Whether the active columns span every residual, so that no other can enter. */
bool sp_active_is_saturated(const sp_homotopy *h);
/* One step of iterative refinement: Δ += G⁻¹(c − GΔ). */
void sp_active_refine(sp_homotopy *h);
/* An estimate of ‖G⁻¹‖ on the active columns. */
double sp_active_inverse_norm(sp_homotopy *h);

/* working_set.c */

/* Sets λ to the largest correlation, and admits the features near it. */
void sp_working_set_start(sp_homotopy *h);
/* Computes GΔ and ZΔ for a new Δ. */
void sp_working_set_turn(sp_homotopy *h);
/* Computes the correlations afresh from β. */
void sp_working_set_refresh(sp_homotopy *h);
/* True if no feature outside the set enters before `odds`; otherwise it admits more. */
bool sp_working_set_covers(sp_homotopy *h, double odds);

/* record.c */

void sp_record_knot(sp_homotopy *h);
/* Notes which features have started or stopped moving at the last knot. */
void sp_record_events(sp_homotopy *h);
