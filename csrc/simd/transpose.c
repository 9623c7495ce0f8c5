/* Copies that transpose: between a few long rows and a panel that holds their entries side by
 * side, and from one triangle of a symmetric block to both. */
#include "simd/vector.h"

void KERNEL(interleave)(sp_vectors rows, sp_index first, sp_index n, double *panel,
                        sp_index stride) {
    const double *from[SP_ROTATED_ROWS];
    for (int r = 0; r < SP_ROTATED_ROWS; r++) from[r] = rows[r] + first;
    FOR_LANES(j, lanes, n, {
        for (int r = 0; r < SP_ROTATED_ROWS; r += LANES) {
            vec square[LANES];
            for (int l = 0; l < LANES; l++) square[l] = vec_get(from[r + l] + j, lanes);
            vec_transpose(square);
            for (int l = 0; l < LANES; l++) {
                if (l < lanes) vec_store(panel + (j + l) * stride + r, square[l]);
            }
        }
    });
}

void KERNEL(deinterleave)(const double *panel, double *const *rows, sp_index first, sp_index n) {
    double *to[SP_ROTATED_ROWS];
    for (int r = 0; r < SP_ROTATED_ROWS; r++) to[r] = rows[r] + first;
    FOR_LANES(j, lanes, n, {
        for (int r = 0; r < SP_ROTATED_ROWS; r += LANES) {
            vec square[LANES];
            for (int l = 0; l < LANES; l++)
                square[l] =
                    l < lanes ? vec_load(panel + (j + l) * SP_ROTATED_ROWS + r) : vec_all(0);
            vec_transpose(square);
            for (int l = 0; l < LANES; l++) vec_put(to[r + l] + j, square[l], lanes);
        }
    });
}

INLINE vec vec_gather(const double *x, const sp_index *at) {
#if defined(SP_USE_AVX2)
    return _mm256_setr_pd(x[at[0]], x[at[1]], x[at[2]], x[at[3]]);
#else
    double lanes[LANES];
    for (int l = 0; l < LANES; l++) lanes[l] = x[at[l]];
    return vec_load(lanes);
#endif
}

void KERNEL(symmetric_block)(sp_index n, sp_vectors rows, const sp_index *members, double *out) {
    for (sp_index r = 0; r < n; r += LANES) {
        for (sp_index c = 0; c <= r; c += LANES) {
            vec square[LANES];
            for (int l = 0; l < LANES; l++) {
                square[l] = vec_gather(rows[r + l], members + c);
                vec_store(out + (r + l) * n + c, square[l]);
            }
            vec_transpose(square);
            for (int l = 0; l < LANES; l++) vec_store(out + (c + l) * n + r, square[l]);
        }
    }
}
