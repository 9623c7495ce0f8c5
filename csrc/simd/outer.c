/* PᵀP for a narrow panel P, read where it lies. BLAS would first copy it twice. */
#define ANY_LANES
#include "simd/vector.h"

/* The sums and their operands fill the registers: sixteen, or 32 of eight lanes. */
enum { HEIGHT = LANES == 8 ? 8 : 4, MOST_VECTORS = 3 };
enum { LINE = 64 }; /* bytes */

/* Adds rows [i, i + HEIGHT) of PᵀP, in `n_vectors` vectors of columns from j on. */
INLINE void add_block(sp_panel p, sp_index i, sp_index j, const int n_vectors, double *block,
                      sp_index stride, const char *ahead, sp_index pace) {
    vec total[HEIGHT][MOST_VECTORS];
    for (int r = 0; r < HEIGHT; r++) {
        for (int v = 0; v < n_vectors; v++) total[r][v] = vec_all(0);
    }
    const double *row = p.values;
    for (sp_index k = 0; k < p.depth; k++, row += p.stride) {
        vec across[MOST_VECTORS];
        prefetch(ahead + k * pace);
        for (int v = 0; v < n_vectors; v++) across[v] = vec_load(row + j + v * LANES);
        for (int r = 0; r < HEIGHT; r++) {
            vec down = vec_all(row[i + r]);
            for (int v = 0; v < n_vectors; v++) total[r][v] = vec_fma(down, across[v], total[r][v]);
        }
    }
    for (int r = 0; r < HEIGHT; r++) {
        for (int v = 0; v < n_vectors; v++) {
            double *to = block + r * stride + v * LANES;
            vec_store(to, vec_add(vec_load(to), total[r][v]));
        }
    }
}

void KERNEL(outer_products)(sp_panel p, double *sum, sp_span ahead) {
    enum { STRIP = MOST_VECTORS * LANES };
    /* Each block asks for an equal share, a little at each row: a burst would stall it. */
    sp_index n_blocks = 0;
    for (sp_index j = 0; j < p.width; j += STRIP) n_blocks += (p.width - j + HEIGHT - 1) / HEIGHT;
    sp_index share = ahead.size / SP_MAX(n_blocks, 1);
    sp_index pace = SP_MIN((share + p.depth - 1) / p.depth, LINE);
    for (sp_index j = 0; j < p.width; j += STRIP) {
        for (sp_index i = j; i < p.width; i += HEIGHT) {
            sp_index n_vectors = SP_MIN((i + HEIGHT - j + LANES - 1) / LANES, MOST_VECTORS);
            /* A block that would cross the edge of the sum goes through `spare`. */
            bool fits = SP_MAX(i + HEIGHT, j + n_vectors * LANES) <= p.width;
            double spare[HEIGHT * STRIP];
            if (!fits) memset(spare, 0, sizeof spare);
            double *block = fits ? sum + i * p.width + j : spare;
            sp_index stride = fits ? p.width : STRIP;
            if (n_vectors == 1) add_block(p, i, j, 1, block, stride, ahead.start, pace);
            if (n_vectors == 2) add_block(p, i, j, 2, block, stride, ahead.start, pace);
            if (n_vectors == 3) add_block(p, i, j, 3, block, stride, ahead.start, pace);
            ahead.start += share;
            for (sp_index r = i; !fits && r < SP_MIN(i + HEIGHT, p.width); r++) {
                for (sp_index c = j; c <= r && c < j + STRIP; c++)
                    sum[r * p.width + c] += spare[(r - i) * STRIP + c - j];
            }
        }
    }
}
