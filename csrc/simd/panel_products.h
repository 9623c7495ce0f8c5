/* The two products of a panel with all lanes. panels.c includes this once for each precision, after
 * it has defined NUMBER, VECTOR, its length RUN, and the operations OWN(...).
 *
 * Memory is as slow as these products. So each step asks for a cache line of the next panel, and
 * the two products between them ask for all that it needs. */

INLINE void OWN(combine_block)(sp_halves x, const sp_index *columns, sp_index count,
                               const NUMBER *weights, sp_index stride, NUMBER *const *y,
                               const int y_count) {
    for (sp_index i = 0; i < x.depth; i += 2 * RUN) {
        VECTOR sum[MOST_Y][2];
        for (int k = 0; k < y_count; k++) {
            for (int u = 0; u < 2; u++) sum[k][u] = OWN(load)(y[k] + i + u * RUN);
        }
        for (sp_index c = 0; c < count; c++) {
            sp_index at = columns[c] * x.depth + i;
            VECTOR value[2] = {OWN(entries)(x, at), OWN(entries)(x, at + RUN)};
            prefetch(x.high + x.ahead + at);
            for (int k = 0; k < y_count; k++) {
                VECTOR weight = OWN(all)(weights[k * stride + c]);
                for (int u = 0; u < 2; u++) sum[k][u] = OWN(fma)(value[u], weight, sum[k][u]);
            }
        }
        for (int k = 0; k < y_count; k++) {
            for (int u = 0; u < 2; u++) OWN(store)(y[k] + i + u * RUN, sum[k][u]);
        }
    }
}

/* Two columns, which may be one and the same. */
INLINE void OWN(cross_block)(sp_halves x, sp_index first, sp_index second, NUMBER *const *y,
                             double *const *out, const int y_count) {
    sp_index at[2] = {first * x.depth, second * x.depth};
    VECTOR sum[MOST_Y + 1][2];
    for (int k = 0; k <= y_count; k++) sum[k][0] = sum[k][1] = OWN(all)(0);
    for (sp_index i = 0; i < x.depth; i += RUN) {
        VECTOR value[2] = {OWN(entries)(x, at[0] + i), OWN(entries)(x, at[1] + i)};
        OWN(fetch_rest)(x, x.ahead + (i & RUN ? at[1] : at[0]) + (i | RUN));
        for (int k = 0; k < y_count; k++) {
            VECTOR factor = OWN(load)(y[k] + i);
            for (int u = 0; u < 2; u++) sum[k][u] = OWN(fma)(value[u], factor, sum[k][u]);
        }
    }
    for (int k = 0; k < y_count; k += 2) {
        VECTOR four[4] = {sum[k][0], sum[k][1], sum[k + 1][0], sum[k + 1][1]};
        NUMBER totals[4] = {0};
        OWN(four_sums)(four, totals);
        for (int m = 0; m < 2 && k + m < y_count; m++) {
            out[k + m][first] += totals[2 * m];
            if (second != first) out[k + m][second] += totals[2 * m + 1];
        }
    }
}

void OWN_KERNEL(combine)(sp_halves x, const NUMBER *weights, NUMBER *const *y, sp_index y_count) {
    for (sp_index c = 0; c < x.count; c += STREAMS) {
        sp_index some = SP_MIN(STREAMS, x.count - c);
        for (sp_index k = 0; k < y_count; k += MOST_Y) {
            const NUMBER *own = weights + k * x.count + c;
            WITH_CONSTANT(OWN(combine_block), y_count - k, x, x.columns + c, some, own, x.count,
                          y + k)
        }
    }
}

void OWN_KERNEL(cross)(sp_halves x, NUMBER *const *y, sp_index y_count, double *const *out) {
    for (sp_index c = 0; c < x.count; c += 2) {
        sp_index first = x.columns[c], second = x.columns[SP_MIN(c + 1, x.count - 1)];
        for (sp_index k = 0; k < y_count; k += MOST_Y)
            WITH_CONSTANT(OWN(cross_block), y_count - k, x, first, second, y + k, out + k)
    }
}

#undef NUMBER
#undef VECTOR
#undef RUN
#undef OWN
#undef OWN_KERNEL
