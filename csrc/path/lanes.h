/* Eight λ of an elastic net at a time, on sparse data, with no factor.
 *
 * lanes_anchor.c evaluates the loss and the certificate in float64. lanes_step.c minimizes the
 * quadratic model about that anchor in float32. lanes.c alternates them, and records the points.
 *
 * Tall data is read by rows, with all its features, and its models go to conjugate gradients. Other
 * data is read by columns: lanes_columns.c chooses them, and lanes_descent.c sweeps them. Arrays
 * are by lanes, as in simd/lanes.h, and the intercept comes after the last column. */
#pragma once

#include "design/row_copy.h"
#include "path/solver.h"

typedef struct {
    double lambda, l1, l2;
    double free_tolerance; /* for the violation of an unpenalized variable */

    /* At the anchor. */
    double loss, penalty, kkt;
    double worst;   /* the largest violation, in tolerances */
    double largest; /* and as it is */
    bool is_proved;
} sp_lane;

/* What only the lanes by columns need. */
typedef struct {
    sp_column *z;
    bool *is_wanted; /* by feature: whether it is to have a column */
    double *outlook; /* by feature: its gradient in the last two lanes, at the last screen */
    double *weights; /* as in sp_lanes */
    sp_lane_descent descent;
    float *moves; /* of the sweeps since the last extrapolation */
} sp_lane_columns;

typedef struct {
    sp_solver *s;
    sp_index p;
    sp_index *features; /* of the p columns */
    int32_t *column_of; /* by feature; −1 for none */
    bool by_columns;
    sp_lane_columns columns;
    sp_row_copy z;
    double *tile;   /* η and then the residual, of a tile's rows or, by columns, of all rows */
    double *values; /* scratch for a tile's entries, */
    double *panels; /* and for three numbers in each of its rows and lanes */

    sp_lane lane[SP_WAYS];
    sp_index size; /* as in sp_lane_check */
    double *beta, *gradient;
    double *last_beta; /* where the last step began */

    /* The curvature of each row, over s->mean_curvature and in the order of the copy, which may be
     * that of an earlier anchor. With it Zᵀw and (Z∘Z)ᵀw. */
    float *weights;
    double *sums, *squares;

    sp_lane_model model;
    double products_left;             /* before the iteration gives up */
    double n_products, most_products; /* at these λ, and the most at any eight */
} sp_lanes;

enum { SP_LAST_LANE = SP_WAYS - 1 };

/* A tile's rows, and a cache line more, so that the lanes do not compete for a place in cache. */
enum { SP_PANEL_ROWS = SP_TILE_ROWS + 8 };

/* lanes.c */
void sp_lanes_resize(sp_lanes *w, sp_index p);

/* lanes_columns.c */
void sp_lanes_choose_columns(sp_lanes *w);
void sp_lanes_multiply_columns(sp_lanes *w);
void sp_lanes_sum_columns(sp_lanes *w, bool with_moments);
bool sp_lanes_screen(sp_lanes *w);
void sp_lanes_look_ahead(sp_lanes *w, double steps, double l1);

/* lanes_descent.c */
void sp_lanes_pack(sp_lanes *w);
bool sp_lanes_descend(sp_lanes *w, const float *aim);

/* lanes_anchor.c */
typedef enum { SP_OLD_WEIGHTS, SP_NEW_WEIGHTS, SP_NEW_DIAGONAL } sp_renewal; /* each does more */
void sp_lanes_evaluate(sp_lanes *w, sp_renewal renewal);
void sp_lanes_certify(sp_lanes *w);

/* lanes_step.c */
bool sp_lanes_step(sp_lanes *w, double forcing);
bool sp_lanes_have_full_rank(sp_lanes *w, const bool *is_used, double residual);
