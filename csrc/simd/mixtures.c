/* Moments of the squares of many small matrix products, none of which is ever stored. */
#include "simd/vector.h"

enum { DEPTH = 5, WIDTH = 2 * LANES }; /* of the tile that stays in registers */

static void pack_strip(const sp_mixtures *m, sp_index first, const double *scale, double *strip) {
    sp_index width = SP_MIN(WIDTH, m->n_targets - first);
    for (sp_index t = 0; t < m->n_rows * m->n_terms; t++) {
        const double *from = m->terms + t * m->n_targets + first;
        for (sp_index k = 0; k < WIDTH; k++) {
            strip[t * WIDTH + k] = k < width ? from[k] * scale[first + k] : 0;
        }
    }
}

INLINE void add_square(vec error, vec weight, double *second, double *fourth) {
    vec square = vec_mul(error, error);
    vec weighted = vec_mul(weight, square);
    vec_store(second, vec_add(vec_load(second), weighted));
    vec_store(fourth, vec_fma(weighted, square, vec_load(fourth)));
}

/* Each line is written out, so that no compiler has to unroll a loop to keep it in registers. */
#define EACH_POINT(DO) DO(0) DO(1) DO(2) DO(3) DO(4)

static void sum_tile(const sp_mixtures *m, sp_index first, const double *strip,
                     const double *weights, double second[][WIDTH], double fourth[][WIDTH]) {
    for (sp_index i = 0; i < m->n_rows; i++) {
        const double *row = m->shares + i * m->n_points * m->n_terms;
#define START(l)                                                                    \
    const double *share##l = row + SP_MIN(first + l, m->n_points - 1) * m->n_terms; \
    vec low##l = vec_all(0);                                                        \
    vec high##l = vec_all(0);
#define MIX(l)                                           \
    low##l = vec_fma(vec_all(share##l[t]), low, low##l); \
    high##l = vec_fma(vec_all(share##l[t]), high, high##l);
#define FINISH(l)                                     \
    add_square(low##l, weight, second[l], fourth[l]); \
    add_square(high##l, weight, second[l] + LANES, fourth[l] + LANES);
        EACH_POINT(START)
        for (sp_index t = 0; t < m->n_terms; t++, strip += WIDTH) {
            vec low = vec_load(strip);
            vec high = vec_load(strip + LANES);
            EACH_POINT(MIX)
        }
        vec weight = vec_all(weights[i]);
        EACH_POINT(FINISH)
    }
}

void KERNEL(mixture_moments)(const sp_mixtures *m, const double *weights, const double *scale,
                             double *strip, double *second, double *fourth) {
    for (sp_index target = 0; target < m->n_targets; target += WIDTH) {
        pack_strip(m, target, scale, strip);
        for (sp_index point = 0; point < m->n_points; point += DEPTH) {
            double tile_second[DEPTH][WIDTH] = {{0}};
            double tile_fourth[DEPTH][WIDTH] = {{0}};
            sum_tile(m, point, strip, weights, tile_second, tile_fourth);
            for (sp_index l = 0; l < SP_MIN(DEPTH, m->n_points - point); l++) {
                sp_index at = (point + l) * m->n_targets + target;
                for (sp_index k = 0; k < SP_MIN(WIDTH, m->n_targets - target); k++) {
                    second[at + k] += tile_second[l][k];
                    fourth[at + k] += tile_fourth[l][k];
                }
            }
        }
    }
}
