/* What the spline's own sources share. */
#ifndef SP_TREND_PIECES_H
#define SP_TREND_PIECES_H

#include "trend/spline.h"

enum { WIDEST = SP_MAX_DEGREE + 1 };

/* Calls function(arguments, degree), compiled apart for each of the usual degrees. */
#define WITH_DEGREE(degree, function, ...)         \
    switch (degree) {                              \
    case 0: function(__VA_ARGS__, 0); break;       \
    case 1: function(__VA_ARGS__, 1); break;       \
    case 2: function(__VA_ARGS__, 2); break;       \
    case 3: function(__VA_ARGS__, 3); break;       \
    default: function(__VA_ARGS__, degree); break; \
    }

#define FOR_PIECES(s, spline) for (sp_index s = 0; s <= (spline)->n_knots; s++)
#define FOR_POINTS(i, spline, s) \
    for (sp_index i = (spline)->start[s], end = (spline)->start[s + 1]; i < end; i++)

static inline sp_index n_functions(const sp_spline *spline, int g) {
    return spline->n_knots + 1 + g;
}

INLINE double basis_at(const double *basis, sp_index i, int a, const int g) {
    return g == 0 ? 1 : basis[i * (g + 1) + a];
}

/* Moves g + 1 running sums on to the next piece, where the first function has ended. */
INLINE void slide(double *sums, const int g) {
    for (int a = 0; a < g; a++) sums[a] = sums[a + 1];
    sums[g] = 0;
}

/* How many numbers `records` holds for each piece. */
static inline int record_size(int k) { return (k + 1) * (k + 2); }

/* Brings `basis` and `total` up to date with the knots, and fills `band` and `products`. Row b of
 * the band holds the products of function b with b, b − 1, ... b − k. */
void sp_spline_assemble(sp_spline *spline);

#endif
