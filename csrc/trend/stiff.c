/* Stiff least squares, whose weights are far apart, by Givens rotations and iterative refinement. A
 * Gram matrix would lose the light points in the rounding of the heavy ones, and a heavy point's
 * residual is too small to be found as y − β. */
#include <float.h>

#include "trend/pieces.h"

enum { MOST_CORRECTIONS = 8 };

/* Gentleman's rotations, which need no square roots. Returns the weight that the row has left. */
static double rotate_in(double *band, int k, double *row, double weight) {
    for (int a = 0; a <= k && weight > 0; a++) {
        double *pivot = band + a * (k + 1);
        double grown = *pivot + weight * row[a] * row[a];
        double cosine = *pivot / grown, sine = weight * row[a] / grown;
        weight *= cosine;
        *pivot = grown;
        for (int b = a + 1; b <= k; b++) {
            double *entry = band + b * (k + 1) + b - a, own = row[b];
            row[b] -= row[a] * *entry;
            *entry = cosine * *entry + sine * own;
        }
    }
    return weight;
}

void sp_stiff_factor(sp_spline *spline) {
    int k = spline->degree;
    sp_index size = n_functions(spline, k);
    double *band = spline->band;
    sp_zero(band, size * (k + 1));
    for (sp_index b = 0; b < size; b++)
        band[b * (k + 1)] = PIVOT_FLOOR * PIVOT_FLOOR * spline->lightest;
    FOR_PIECES(s, spline) {
        spline->residual_weight[s] = 0;
        FOR_POINTS(i, spline, s) {
            double row[WIDEST];
            for (int a = 0; a <= k; a++) row[a] = basis_at(spline->basis[k], i, a, k);
            spline->residual_weight[s] += rotate_in(band + s * (k + 1), k, row, spline->w[i]);
        }
    }
    for (sp_index b = 0; b < size; b++) band[b * (k + 1)] = 1 / band[b * (k + 1)];
}

/* Takes the spline with these coefficients from the residual, and then puts in `gradient` the
 * products of the basis with what is left. The two arrays may not overlap. */
static void subtract(sp_spline *spline, const double *coef, double *gradient) {
    int k = spline->degree;
    const double *basis = spline->basis[k];
    sp_zero(gradient, n_functions(spline, k));
    FOR_PIECES(s, spline) {
        FOR_POINTS(i, spline, s) {
            double value = 0;
            for (int a = 0; a <= k; a++) value += coef[s + a] * basis_at(basis, i, a, k);
            spline->residual[i] -= value;
            double weighted = spline->w[i] * spline->residual[i];
            for (int a = 0; a <= k; a++) gradient[s + a] += weighted * basis_at(basis, i, a, k);
        }
    }
}

void sp_stiff_refine(sp_spline *spline, double data, double lam) {
    int k = spline->degree;
    double *coef = spline->coef, *step = spline->scratch, *gradient = spline->drift;
    for (int round = 0; round < MOST_CORRECTIONS; round++) {
        /* From then on the residual is only corrected, which keeps its digits however small. */
        if (round < 2) {
            for (sp_index i = 0; i < spline->n; i++) spline->residual[i] = data * spline->y[i];
            subtract(spline, coef, gradient);
        }
        for (sp_index b = 0; b < n_functions(spline, k); b++)
            step[b] = gradient[b] - lam * spline->moment[k][b];
        solve_band(spline, step, k);
        bool has_converged = true;
        for (sp_index b = 0; b < n_functions(spline, k); b++) {
            coef[b] += step[b];
            has_converged &=
                fabs(step[b]) <= 64 * DBL_EPSILON * (data * spline->y_size + fabs(coef[b]));
        }
        subtract(spline, step, gradient);
        if (has_converged) return;
    }
}
