/* Eight problems on one sparse Z, side by side, so that each entry that is loaded feeds a vector.
 *
 * An array "by lanes" has SP_WAYS neighbouring numbers for each row, or for each column. Z has one
 * more column than it stores, which is all ones and comes last. */
#pragma once

#include "base/arrays.h"

enum { SP_WAYS = 8, SP_BAND = 4 };

#define FOR_BAND(r, u, count)         \
    for (int r = 0; r < SP_BAND; r++) \
        for (int u = 0; u < (count); u++)

/* Some rows of Z, in bands whose rows take turns at their entries and are padded to one length.
 * Bands of one length are neighbours, so the processor foresees where each ends.
 *
 *   lane_values    the entries in float64, which the next two take
 *   lane_gather    out = Z·x
 *   lane_scatter   out += Zᵀv
 *   lane_product   out += Zᵀ·diag(w)·Z·x, in float32 */
typedef struct {
    sp_index n_bands, n_entries;
    sp_index n_columns;      /* without the ones */
    const uint16_t *lengths; /* of each band's rows */
    const uint16_t *columns;
    const float *values;
    const int32_t *rests; /* the steps of float64 from each value to the exact one */
} sp_row_tile;

/* The δ that minimizes δᵀHδ/2 − gᵀδ + Σ lⱼ|βⱼ + δⱼ|, where H is Zᵀ·diag(w)·Z plus a ridge. The
 * coefficient of the ones follows the others, so that its own gradient stays 0.
 *
 *   lane_advance     moves δ along d, and finds the next z with its sums
 *   lane_conjugate   d = z + memory·d, but just z where that leads to a zero; sets `slope`
 *   lane_bend        adds the ridge's part to `product`, and sets `bend`
 *   lane_gain        how far a move along d lowers all terms but the quadratic one */
typedef struct {
    sp_index n_columns;
    float *beta, *step;        /* β and δ */
    float *rise, *fall;        /* g − Hδ − l and g − Hδ + l */
    float *diagonal, *inverse; /* H's diagonal h, and 1/h */
    float *ridge;
    float *mean;    /* of the columns, under w */
    float *urgency; /* 1 over the violation that is tolerated */

    float *proximal;            /* z: the minimum along each coordinate alone, from δ */
    float *direction, *product; /* d and Hd */

    float squares[SP_WAYS], overlap[SP_WAYS]; /* Σ hz², and Σ hz times the last z */
    float worst[SP_WAYS];                     /* the largest h|z|·urgency */
    float slope[SP_WAYS], bend[SP_WAYS];      /* Σ hzd and dᵀHd */
} sp_lane_model;

/* The same model for coordinate descent, which leaves `rise` and `fall` as they are at δ = 0.
 * Columns are padded to whole runs of SP_BAND entries.
 *
 *   lane_sweep        minimizes along each coordinate in turn; writes the moves, and sets `worst`
 *   lane_overlaps     out[a][b] += Σ hab, for the moves of each two sweeps b ≤ a
 *   lane_mix          d = Σ share·(moves, d), stopped at zero; sets `bend`, and `slope` to δᵀHd
 *   lane_follow       moves δ along d */
typedef struct {
    sp_index n_rows;
    sp_index *starts; /* of each column's entries */
    int32_t *offsets; /* of each entry's row in `rows` */
    float *values;
    float *rows;                           /* for each row, Zδ by lanes and then w by lanes */
    float *change;                         /* Zd, as the first half of `rows` */
    float total[SP_WAYS];                  /* Σ w */
    float shift[SP_WAYS], of_mix[SP_WAYS]; /* wᵀZδ and wᵀZd, or 0 without an intercept */
} sp_lane_descent;

/* The moves of so many sweeps are kept. Ten saved a tenth of the sweeps at most. */
enum { SP_LANE_MOVES = 5, SP_LANE_ROW = 2 * SP_WAYS };

/* What a certificate needs of the coefficients. Column c has the penalty of features[c]. Its
 * violation is measured against the less of its threshold, if it has one, and of spread·sigma. */
typedef struct {
    const sp_index *features;
    const double *l1_factor, *l2_factor, *spread;
    double sigma, l1[SP_WAYS], l2[SP_WAYS];

    /* These start at zero. The first two are of the columns without a threshold, and with one. */
    double largest[2][SP_WAYS], share[2][SP_WAYS]; /* the worst violation, and as measured */
    double norm[SP_WAYS], penalty[SP_WAYS];        /* Σ|β|, or NaN if a gradient is not finite */
    sp_index size; /* the last lane's coefficients that are nonzero or would like to be */
} sp_lane_check;
