/* Steps that the survey and the covariance share. */
#ifndef SP_DESIGN_SUMMARY_H
#define SP_DESIGN_SUMMARY_H

#include <math.h>

#include "design/survey.h"

/* The fingerprint's multiplier for one row: in [1, 2) and of either sign, from a SplitMix hash. */
static inline double sp_row_probe(sp_index row) {
    uint64_t h = ((uint64_t)row + 1) * 0x9E3779B97F4A7C15u;
    h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9u;
    h = (h ^ h >> 27) * 0x94D049BB133111EBu;
    h ^= h >> 31;
    return (1 + (double)(int64_t)(h >> 12) * 0x1p-52) * (double)(1 - 2 * (int)(h & 1));
}

/* Empties the summary. The shift is the heaviest row, which is within √n sd of the mean. */
static inline void sp_summary_start(const sp_matrix *x, sp_selection rows, const double *weights,
                                    sp_summary summary) {
    sp_index heaviest = 0;
    for (sp_index i = 1; weights && i < rows.count; i++) {
        if (weights[i] > weights[heaviest]) heaviest = i;
    }
    sp_matrix_pack(x, sp_part(rows, heaviest, 1), sp_range(0, x->n_columns), summary.shift, 0);
    for (sp_index j = 0; j < x->n_columns; j++) {
        summary.mean[j] = summary.fingerprint[j] = 0;
        summary.low[j] = INFINITY, summary.high[j] = -INFINITY;
    }
}

static inline sp_summary sp_summary_from(sp_summary s, sp_index j) {
    return (sp_summary){s.shift + j, s.mean + j, s.fingerprint + j, s.low + j, s.high + j};
}

/* Has a tile's weighted sums go to `sum`, and the rest to the summary. */
static inline sp_column_sums sp_summary_sums(sp_summary s, double *sum) {
    return (sp_column_sums){s.shift, sum, s.fingerprint, s.low, s.high};
}

/* As sp_covariance, for a sparse X; only the lower triangle is written. */
void sp_sparse_covariance(sp_context *ctx, const sp_matrix *x, const sp_matrix *y,
                          sp_selection rows, const double *weights, sp_summary summary,
                          double *covariance);

#endif
