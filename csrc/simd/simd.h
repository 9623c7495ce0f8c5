/* The innermost loops. They are compiled once per instruction set, and chosen at run time. */
#pragma once

#include "simd/class_tiles.h"
#include "simd/codes.h"
#include "simd/group_step.h"
#include "simd/lanes.h"
#include "simd/singles.h"
#include "simd/small_lasso.h"

typedef const double *const *sp_vectors;

/* `depth` rows of `width` contiguous numbers. */
typedef struct {
    sp_vectors rows;
    sp_index depth, width;
} sp_tile;

/* A row-major block whose rows can be read up to seven places past `width`. */
typedef struct {
    const double *values;
    sp_index depth, width, stride;
} sp_panel;

typedef struct {
    const char *start;
    sp_index size; /* in bytes */
} sp_span;

/* One value per column. The mean is shift + mean: two parts keep the digits of a column that lies
 * far from zero. The fingerprint is Xᵀu for a fixed pseudo-random u, summed in row order. It is not
 * finite if X is not, and it tells when X has changed and which columns are identical. */
typedef struct {
    double *shift, *mean, *fingerprint, *low, *high;
} sp_summary;

/* The length of the vectors that `rotate` takes. */
enum { SP_ROTATED_ROWS = 8 };

/* Some columns of `depth` entries, which are whole runs. An entry is `high`, moved by `low`
 * places in float64. The next panel lies `ahead` entries further on, and is fetched meanwhile. */
enum { SP_PANEL_RUN = 32 };
typedef struct {
    const float *high;
    const int32_t *low;
    const sp_index *columns;
    sp_index count, depth, ahead;
} sp_halves;

/* A sketch has so many steps between a column's ends. It is written in groups of rows, and is read
 * fastest in whole runs. */
enum { SP_TOP_LEVEL = 254, SP_GROUP_DEPTH = 8, SP_BYTE_RUN = 16 };

/* A block of one-byte entries, whose levels are byte ^ flip as signed bytes. One of its two strides
 * is 1, and `stride` is the other. */
typedef struct {
    const uint8_t *values;
    sp_index n_rows, n_columns, stride;
    uint8_t flip;
} sp_bytes;

/* Estimates g = share[0]·part[0] + share[1]·part[1], within a·error + b of the truth. */
typedef struct {
    const double *part[2];
    double share[2], *gradient; /* g is written here */
    const double *previous, *error;
    double a, b;
} sp_estimates;

/* A coordinate is flagged if |g| + its radius > now·weight, which means that it is not proved
 * optimal, or if |g + slope·(g − previous)| > next·weight. */
typedef struct {
    const double *weight;
    double slope, now, next;
} sp_flag_rule;

/* For each row, the product of `shares` (n_points × n_terms) and `terms` (n_terms × n_targets). */
typedef struct {
    const double *shares, *terms;
    sp_index n_rows, n_points, n_terms, n_targets;
} sp_mixtures;
enum { SP_MIXTURE_STRIP = 8 };

/* Squares of exp stay finite and normal, so sums of them neither overflow nor slow down. */
enum { SP_EXP_LIMIT = 340 };

/* A loss ℓ returns Σ wᵢℓᵢ over these rows, and writes −wᵢℓ′ᵢ and wᵢℓ″ᵢ. */
typedef struct {
    sp_index count;
    const double *eta, *y, *weights;
    double *residual, *curvature;
} sp_loss_rows;

/* Rows of a multinomial response. The vectors of successive classes lie `stride` apart. */
typedef struct {
    sp_index n_classes, stride;
    const double *eta, *y, *w;
    double *probability, *residual;
} sp_softmax;
enum { SP_SOFTMAX_ROWS = 512 };

/* Approximate flows on a graph, with one entry per edge. */
typedef struct {
    float *flow, *ahead; /* `ahead` is the flow carried on by momentum */
    float *capacity, *step;
} sp_flows;

/* clang-format off */
#define SP_KERNELS(K) \
    K(double, dot, (sp_index n, const double *x, const double *y)) \
    /* out[c] = x[c]·v */ \
    K(void, dots, (sp_index n, sp_vectors x, sp_index count, const double *v, double *out)) \
    /* v += Σ weight[c]·x[c] */ \
    K(void, combine, (sp_index n, sp_vectors x, sp_index count, const double *weight, double *v)) \
    /* y[k] += Σ weights[k·count + c]·x[c], in the order of c. The rough one reads `high` alone. */ \
    K(void, exact_combine, (sp_halves x, const double *weights, double *const *y, sp_index y_count)) \
    K(void, rough_combine, (sp_halves x, const float *weights, float *const *y, sp_index y_count)) \
    /* out[k][columns[c]] += x[c]·y[k] */ \
    K(void, exact_cross, (sp_halves x, double *const *y, sp_index y_count, double *const *out)) \
    K(void, rough_cross, (sp_halves x, float *const *y, sp_index y_count, double *const *out)) \
    /* out = x + change, and out = x − y */ \
    K(void, add_singles, (sp_index n, const double *x, const float *change, double *out)) \
    K(void, single_differences, (sp_index n, const double *x, const double *y, float *out)) \
    /* As in sp_halves. It is exact, but for underflow. */ \
    K(void, split_halves, (sp_index n, const double *x, float *high, int32_t *low)) \
    /* Starts to bring these bytes into the cache */ \
    K(void, fetch_ahead, (const void *memory, sp_index size)) \
    /* out[j·stride + i] += x[i]·y[j] */ \
    K(void, cross, (sp_index n, sp_vectors x, sp_index x_count, sp_vectors y, sp_index y_count, \
                    double *out, sp_index stride)) \
    /* Adds PᵀP to the lower triangle of `sum` (width × width), and spoils the upper one. \
     * Meanwhile it brings `ahead` into cache. */ \
    K(void, outer_products, (sp_panel p, double *sum, sp_span ahead)) \
    /* out[k·stride + c] = x[c]·y[k]. Here and next, n is a multiple of SP_SINGLE_RUN. */ \
    K(void, single_cross, (sp_index n, sp_singles x, sp_singles y, float *out, sp_index stride)) \
    /* y[k] += Σ weights[k·stride + c]·x[c] */ \
    K(void, single_combine, (sp_index n, sp_singles x, const float *weights, sp_index stride, \
                             sp_singles y)) \
    /* The same, while it brings `next` into cache */ \
    K(void, single_combine_before, (sp_index n, sp_singles x, const float *weights, \
                                    sp_index stride, sp_singles y, sp_singles next)) \
    /* Moves a group to its best in every way. False if it stays where it was in all. */ \
    K(bool, group_step, (sp_group_ways *ways, const sp_group_block *block)) \
    /* Adds one tile's part of Hessian·in to `out`, as SP_SINGLE_RUN partial sums per entry */ \
    K(void, class_product, (const sp_class_tiles *z, sp_index tile, sp_class_entries in, \
                            sp_class_entries out)) \
    /* These are stated in lanes.h. */ \
    K(void, lane_values, (const sp_row_tile *z, double *out)) \
    K(void, lane_gather, (const sp_row_tile *z, const double *values, const double *x, double *out)) \
    K(void, lane_scatter, (const sp_row_tile *z, const double *values, const double *v, double *out)) \
    K(void, lane_product, (const sp_row_tile *z, const float *w, const float *x, float *out)) \
    K(void, lane_advance, (sp_lane_model *model, const float *length)) \
    K(void, lane_conjugate, (sp_lane_model *model, const float *memory)) \
    K(void, lane_bend, (sp_lane_model *model)) \
    K(void, lane_gain, (const sp_lane_model *model, const float *length, float *out)) \
    K(void, lane_sweep, (sp_lane_model *model, sp_lane_descent *z, float *moves)) \
    K(void, lane_overlaps, (const sp_lane_model *model, const float *moves, double *out)) \
    K(void, lane_mix, (sp_lane_model *model, sp_lane_descent *z, const float *moves, \
                       const float *shares)) \
    K(void, lane_follow, (sp_lane_model *model, sp_lane_descent *z, const float *length)) \
    K(void, lane_check, (sp_index count, const double *beta, const double *gradient, \
                         sp_lane_check *check)) \
    /* By lanes, out = zᵀv and, unless it is NULL, of_squares = (z∘z)ᵀv. A dense z has no rows. */ \
    K(void, lane_column_dot, (sp_index count, const int32_t *rows, const double *z, \
                              const double *v, double *out, double *of_squares)) \
    /* By lanes, v += x·z */ \
    K(void, lane_column_add, (sp_index count, const int32_t *rows, const double *z, \
                              const double *x, double *v)) \
    /* For each j, rotates the pair (panel[j], carry) by the cosine and sine in givens[j] */ \
    K(void, rotate, (sp_index n, const double *givens, double *panel, double *carry)) \
    /* panel[j·stride + r] = rows[r][first + j] for SP_ROTATED_ROWS rows and j < n, and back */ \
    K(void, interleave, (sp_vectors rows, sp_index first, sp_index n, double *panel, \
                         sp_index stride)) \
    K(void, deinterleave, (const double *panel, double *const *rows, sp_index first, sp_index n)) \
    /* lines[c] −= rates[c]·pivot, and then lines[c]·h and its square. It spoils 3 places past n. */ \
    K(void, eliminate, (sp_index n, double *const *lines, sp_index count, const double *rates, \
                        const double *pivot, const double *h, double *products, double *squares)) \
    /* out[i] += the entries of `values` that row i refers to */ \
    K(void, code_gather, (sp_index n, sp_code_run run, const double *values, double *out)) \
    /* Adds (rᵢ, hᵢ) to those of `sums`, and prefetches n numbers of each row of `ahead` */ \
    K(void, code_scatter, (sp_index n, sp_code_run run, const double *r, const double *h, \
                           sp_margin *sums, sp_tile ahead)) \
    /* Adds to the margin of x, and returns Σ hᵢxᵢ² */ \
    K(double, margin_sums, (sp_index n, const double *x, const double *r, const double *h, \
                            sp_margin *sum)) \
    /* v += a·w∘x */ \
    K(void, add_weighted, (sp_index n, double a, const double *w, const double *x, double *v)) \
    /* The same, and then y·v */ \
    K(double, add_weighted_and_dot, (sp_index n, double a, const double *w, const double *x, \
                                     double *v, const double *y)) \
    /* Row i of out = aᵢ·((xᵢ − shift) − mean), with zeros up to the end of a vector */ \
    K(void, tile_centre, (sp_tile tile, const double *a, const double *shift, \
                          const double *mean, double *out, sp_index stride)) \
    /* Adds the rows to a summary, whose mean gains Σ wᵢ(xᵢ − shift) */ \
    K(void, tile_sums, (sp_tile tile, const double *w, const double *u, sp_summary sums)) \
    /* products += Σ rᵢ(xᵢ − centre), and squares += Σ wᵢ(xᵢ − centre)² unless w is NULL */ \
    K(void, tile_products, (sp_tile tile, const double *centre, const double *r, \
                            double *products, const double *w, double *squares)) \
    /* One group of rows: round((x − low)·gain) − SP_TOP_LEVEL/2, with its squared error summed */ \
    K(void, tile_quantize, (sp_tile tile, const double *low, const double *gain, uint8_t *group, \
                            sp_index stride, double *squared_error)) \
    /* out[c] = Σ levelᵢⱼ·vᵢ exactly. The list, if any, picks the contiguous columns or rows */ \
    K(void, byte_dots, (sp_bytes x, const sp_index *list, const int16_t *v, double *out)) \
    K(void, byte_row_sums, (sp_bytes x, const sp_index *list, const int16_t *v, double *out)) \
    /* level = max(floor, target − inverse_weight·outflow), and outflow = 0 */ \
    K(void, flow_levels, (sp_index n, const float *target, const float *inverse_weight, \
                          float floor, float *outflow, float *level)) \
    /* A projected step of flows first..first + n along high − low */ \
    K(void, flow_step, (sp_index first, sp_index n, sp_flows flows, const float *high, \
                        const float *low, float momentum)) \
    /* outflow += leaving − entering */ \
    K(void, flow_balance, (sp_index n, const float *leaving, const float *entering, \
                           float *outflow)) \
    K(sp_index, flag, (sp_index n, const sp_estimates *estimates, const sp_flag_rule *rule, \
                       sp_index *flagged)) \
    /* Lists the i with xᵢ ≠ 0, or with |xᵢ − centreᵢ| > scale·radiusᵢ, and counts them */ \
    K(sp_index, nonzeros, (sp_index n, const double *x, sp_index *list)) \
    K(sp_index, outside, (sp_index n, const double *x, const double *centre, double scale, \
                          const double *radius, sp_index *list)) \
    /* out[r·n + c] = rows[r][members[c]], where that is symmetric and 4 divides n */ \
    K(void, symmetric_block, (sp_index n, sp_vectors rows, const sp_index *members, double *out)) \
    /* Descends until a pass has no step above `tolerance`. False if that takes too long. */ \
    K(bool, small_lasso, (sp_context *ctx, const sp_small_lasso *lasso, sp_tolerance *tolerance)) \
    /* x = target + excess·d, for d = target − x. Returns max(0, weightᵢ(|dᵢ| − noise)). */ \
    K(double, relax, (sp_index n, const double *target, double excess, double noise, \
                      const double *weight, double *x)) \
    /* As sp_mixture_moments. `strip` is room for n_rows·n_terms·SP_MIXTURE_STRIP numbers. */ \
    K(void, mixture_moments, (const sp_mixtures *m, const double *weights, const double *scale, \
                              double *strip, double *second, double *fourth)) \
    /* x is clipped to ±SP_EXP_LIMIT */ \
    K(void, exp, (sp_index n, const double *x, double *out)) \
    /* x is positive and far from the ends of the float64 range */ \
    K(void, log, (sp_index n, const double *x, double *out)) \
    /* These five are stated in loss/. */ \
    K(double, poisson, (const sp_loss_rows *rows)) \
    K(double, gamma, (const sp_loss_rows *rows)) \
    K(double, tweedie, (const sp_loss_rows *rows, double power, double unit)) \
    K(double, negative_binomial, (const sp_loss_rows *rows, double size)) \
    K(double, huber, (const sp_loss_rows *rows, double threshold, double far)) \
    /* Σ wᵢ(log(1 + uᵢ) − uᵢ) for u = (y − mean)/(size + mean), and its slope in the size */ \
    K(void, size_score, (const sp_loss_rows *rows, const double *mean, double size, double *sums)) \
    /* Σ wᵢ(log Σₖ exp ηᵢₖ − Σₖ yᵢₖηᵢₖ) on up to SP_SOFTMAX_ROWS rows, with residuals and p */ \
    K(double, softmax, (sp_index n, const sp_softmax *rows)) \
    /* Σ wᵢ(log(1 + exp ηᵢ) − yᵢηᵢ), with its negative first and its second derivatives */ \
    K(double, logistic, (sp_index n, const double *eta, const double *y, const double *w, \
                         double *residual, double *curvature))
/* clang-format on */

#define SP_KERNEL_FIELD(result, name, arguments) result(*name) arguments;
typedef struct sp_simd {
    const char *name;
    int lanes; /* doubles in a vector */
    SP_KERNELS(SP_KERNEL_FIELD)
} sp_simd;

/* The variants that this processor can run, fastest first; NULL past the last. */
const sp_simd *sp_simd_variant(int rank);
