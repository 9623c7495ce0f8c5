/* Transposes between a few long rows and a panel that holds their entries side by side. */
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
