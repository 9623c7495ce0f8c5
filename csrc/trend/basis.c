/* The B-splines of the present knots, and their sums over the points. A function of degree g spans
 * g + 1 pieces, so a changed piece affects that degree only within g pieces of itself. */

#include "trend/pieces.h"

/* A record holds the piece's share of the totals of each degree below k, then of the products with
 * y, then of the lower triangle of the Gram matrix. */
INLINE double *shares(const sp_spline *spline, sp_index s, int g) {
    return spline->records + s * record_size(spline->degree) + g * (g + 1) / 2;
}

/* Moves the records of the pieces that remain to their new places, and measures `distance`. */
static void find_changes(sp_spline *spline) {
    const sp_index *old_start = spline->recorded_start, *start = spline->start;
    sp_index size = record_size(spline->degree), old = 0;
    double *records = spline->spare_records;
    int distance = WIDEST;
    FOR_PIECES(s, spline) {
        while (old < spline->n_recorded && old_start[old] < start[s]) old++;
        bool remains = old < spline->n_recorded && old_start[old] == start[s] &&
                       old_start[old + 1] == start[s + 1];
        if (remains) sp_assign(records + s * size, spline->records + old * size, size);
        distance = remains ? SP_MIN(distance + 1, WIDEST) : 0;
        spline->distance[s] = (uint8_t)distance;
    }
    for (sp_index s = spline->n_knots; s >= 0; s--) {
        distance = SP_MIN(distance + 1, spline->distance[s]);
        spline->distance[s] = (uint8_t)distance;
    }
    spline->spare_records = spline->records;
    spline->records = records;
    spline->n_recorded = spline->n_knots + 1;
    memcpy(spline->recorded_start, start, (size_t)(spline->n_knots + 2) * sizeof *start);
}

/* The functions of degree g on one piece, from the running sums of those of the degree below. */
INLINE void integrate(sp_spline *spline, sp_index s, const int g) {
    const double *restrict below = spline->basis[g - 1], *restrict spacing = spline->spacing[g - 1];
    double *restrict basis = spline->basis[g], before[WIDEST], sums[WIDEST], inverse[WIDEST];
    for (int a = 0; a < g; a++) {
        before[a] = sums[a] = 0;
        inverse[a] = 1 / spline->total[g - 1][s + a];
        for (int back = g - 1 - a; back > 0; back--) {
            if (back <= s) before[a] += shares(spline, s - back, g - 1)[a + back];
        }
    }
    FOR_POINTS(i, spline, s) {
        double above = 1;
        for (int a = 0; a < g; a++) {
            sums[a] += basis_at(below, i, a, g - 1) * spacing[i];
            double share = (before[a] + sums[a]) * inverse[a];
            basis[i * (g + 1) + a] = above - share;
            above = share;
        }
        basis[i * (g + 1) + g] = above;
    }
}

INLINE void find_totals(sp_spline *spline, const int g) {
    const double *restrict basis = spline->basis[g], *restrict spacing = spline->spacing[g];
    double *restrict total = spline->total[g], open[WIDEST] = {0};
    FOR_PIECES(s, spline) {
        double *restrict record = shares(spline, s, g);
        if (spline->distance[s] <= g) {
            if (g > 0) integrate(spline, s, g);
            double sums[WIDEST];
            for (int a = 0; a <= g; a++) sums[a] = 0;
            FOR_POINTS(i, spline, s) {
                for (int a = 0; a <= g; a++) sums[a] += basis_at(basis, i, a, g) * spacing[i];
            }
            for (int a = 0; a <= g; a++) record[a] = sums[a];
        }
        for (int a = 0; a <= g; a++) open[a] += record[a];
        for (int a = 0; a <= g; a++) total[s + a] = open[a];
        slide(open, g);
    }
}

INLINE void record_products(sp_spline *spline, sp_index s, double *restrict record, const int k) {
    const double *restrict basis = spline->basis[k], *restrict w = spline->w, *y = spline->y;
    double gram[WIDEST][WIDEST], products[WIDEST];
    for (int a = 0; a <= k; a++) {
        products[a] = 0;
        for (int b = 0; b <= a; b++) gram[a][b] = 0;
    }
    FOR_POINTS(i, spline, s) {
        for (int a = 0; a <= k; a++) {
            double weighted = w[i] * basis_at(basis, i, a, k);
            products[a] += weighted * y[i];
            for (int b = 0; b <= a; b++) gram[a][b] += weighted * basis_at(basis, i, b, k);
        }
    }
    for (int a = 0; a <= k; a++) {
        record[a] = products[a];
        for (int b = 0; b <= a; b++) record[k + 1 + a * (a + 1) / 2 + b] = gram[a][b];
    }
}

INLINE void find_products(sp_spline *spline, const int k) {
    double *restrict band = spline->band, *restrict products = spline->products;
    sp_zero(band, n_functions(spline, k) * (k + 1));
    sp_zero(products, n_functions(spline, k));
    FOR_PIECES(s, spline) {
        double *restrict record = shares(spline, s, k);
        if (spline->distance[s] <= k) {
            if (k > 0) integrate(spline, s, k);
            record_products(spline, s, record, k);
        }
        for (int a = 0; a <= k; a++) {
            products[s + a] += record[a];
            for (int b = 0; b <= a; b++) {
                band[(s + a) * (k + 1) + a - b] += record[k + 1 + a * (a + 1) / 2 + b];
            }
        }
    }
}

void sp_spline_assemble(sp_spline *spline) {
    find_changes(spline);
    for (int g = 0; g < spline->degree; g++) WITH_DEGREE(g, find_totals, spline)
    WITH_DEGREE(spline->degree, find_products, spline)
}
