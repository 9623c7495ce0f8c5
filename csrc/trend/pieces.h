/* Loops over a spline's pieces, and the banded solve, for the sources of this folder. */
#pragma once

#include "trend/spline.h"

enum { WIDEST = SP_MAX_DEGREE + 1 };

/* Zero weights can leave a direction without curvature. It gets this share of the usual, so that a
 * solve runs far along it, to where a knot changes sign and is dropped. */
#define PIVOT_FLOOR 1e-14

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

INLINE void solve_band(const sp_spline *spline, double *x, const int k) {
    sp_index size = n_functions(spline, k);
    const double *band = spline->band;
    for (sp_index b = 0; b < size; b++) {
        double rest = x[b];
        for (int back = k; back > 0; back--) {
            if (back <= b) rest -= band[b * (k + 1) + back] * x[b - back];
        }
        x[b] = rest;
    }
    for (sp_index b = size - 1; b >= 0; b--) {
        double rest = x[b] * band[b * (k + 1)];
        for (int on = k; on > 0; on--) {
            if (b + on < size) rest -= band[(b + on) * (k + 1) + on] * x[b + on];
        }
        x[b] = rest;
    }
}

/* What `sp_spline_factor` and `sp_spline_solve` do besides, where the weights are far apart. */
void sp_stiff_factor(sp_spline *spline);
void sp_stiff_refine(sp_spline *spline, double data, double lam);
