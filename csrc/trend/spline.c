/* Least squares over the splines with given knots, and the dual of that fit. */
#include "trend/pieces.h"

#include <float.h>

/* LDLᵀ in place, with 1/D on the diagonal. */
INLINE void factor_band(sp_spline *spline, const int k) {
    double largest = 0;
    for (sp_index b = 0; b < n_functions(spline, k); b++) {
        double *row = spline->band + b * (k + 1);
        double scaled[WIDEST], pivot = row[0];
        largest = SP_MAX(largest, pivot);
        double usual = pivot > 0 ? pivot : largest;
        double least = PIVOT_FLOOR * (usual > 0 ? usual : 1);
        for (int back = k; back > 0; back--) {
            scaled[back] = row[back];
            if (back > b) continue;
            const double *earlier = row - back * (k + 1);
            for (int far = k; far > back; far--) scaled[back] -= scaled[far] * earlier[far - back];
            row[back] = scaled[back] * earlier[0];
            pivot -= row[back] * scaled[back];
        }
        row[0] = 1 / SP_MAX(pivot, least);
    }
}

/* The transpose of taking jumps from coefficients, applied to the signs. */
static void find_moments(sp_spline *spline) {
    for (int g = 0; g <= spline->degree; g++) {
        sp_index last = n_functions(spline, g) - 1;
        double before = 0;
        for (sp_index b = 0; b < last; b++) {
            double mean = g ? spline->moment[g - 1][b] / spline->total[g - 1][b] : spline->sign[b];
            spline->moment[g][b] = before - mean;
            before = mean;
        }
        spline->moment[g][last] = before;
    }
}

void sp_spline_factor(sp_context *ctx, sp_spline *spline) {
    int k = spline->degree;
    spline->start[spline->n_knots + 1] = spline->n;
    sp_spline_assemble(spline);
    if (spline->residual) {
        sp_stiff_factor(spline);
    } else {
        WITH_DEGREE(k, factor_band, spline)
    }
    find_moments(spline);
    sp_poll(ctx, 4.0 * (double)spline->n * (k + 1) * (k + 1));
}

void sp_spline_solve(sp_spline *spline, double data, double lam, double *jump) {
    int k = spline->degree;
    sp_index size = n_functions(spline, k);
    double *coef = spline->coef, *error = spline->scratch;
    for (sp_index b = 0; b < size; b++) {
        coef[b] = data * spline->products[b] - lam * spline->moment[k][b];
    }
    WITH_DEGREE(k, solve_band, spline, coef)
    if (spline->residual) sp_stiff_refine(spline, data, lam);
    for (sp_index b = 0; b < size; b++) {
        jump[b] = coef[b];
        error[b] = 4 * DBL_EPSILON * (data * spline->y_size + fabs(coef[b]));
    }
    for (int g = k - 1; g >= 0; g--) {
        for (sp_index b = 0; b < n_functions(spline, g); b++) {
            double inverse = 1 / spline->total[g][b];
            jump[b] = (jump[b + 1] - jump[b]) * inverse;
            error[b] = (error[b + 1] + error[b]) * inverse;
        }
    }
    for (sp_index s = 0; s < spline->n_knots; s++) {
        double step = jump[s + 1] - jump[s];
        jump[s] = fabs(step) > error[s + 1] + error[s] ? step : 0;
    }
}

/* β, and the weighted residual in q. */
INLINE void evaluate(sp_spline *spline, double data, double *restrict beta, double *restrict q,
                     double *noise, double *squared_error, const int k) {
    const double *restrict basis = spline->basis[k], *restrict w = spline->w;
    double squares = 0;
    FOR_PIECES(s, spline) {
        const double *restrict coef = spline->coef + s;
        double weight = 0, size = data * spline->y_size;
        FOR_POINTS(i, spline, s) {
            double value = 0;
            for (int a = 0; a <= k; a++) value += coef[a] * basis_at(basis, i, a, k);
            double residual = data * spline->y[i] - value;
            beta[i] = value;
            q[i] = w[i] * residual;
            squares += q[i] * residual;
            weight += w[i];
        }
        for (int a = 0; a <= k; a++) size += fabs(coef[a]);
        noise[s] = weight * size;
        if (!spline->residual) continue;
        noise[s] = spline->residual_weight[s] * size + DBL_EPSILON * 64 * noise[s];
        FOR_POINTS(i, spline, s) q[i] = w[i] * spline->residual[i];
        FOR_POINTS(i, spline, s) noise[s] += 4 * fabs(q[i]);
    }
    *squared_error = squares;
}

/* Replaces q by minus its running sum, times the spacing. Repeated running sums would amplify
 * rounding by nᵏ. But the sum's local means are known from the signs, so its drift is removed. */
INLINE void sum_once(sp_spline *spline, double lam, double *restrict q, double *noise,
                     const int g) {
    const double *restrict basis = spline->basis[g], *restrict spacing = spline->spacing[g];
    double *restrict drift = spline->drift, running = 0, sums[WIDEST] = {0};
    FOR_PIECES(s, spline) {
        FOR_POINTS(i, spline, s) {
            double term = running * spacing[i];
            running -= q[i];
            q[i] = term;
            for (int a = 0; a <= g; a++) sums[a] += basis_at(basis, i, a, g) * term;
        }
        for (int a = 0; a <= g; a++) drift[s + a] = sums[a];
        slide(sums, g);
    }
    FOR_PIECES(s, spline) {
        sp_index b = s + g / 2;
        double error = (drift[b] - lam * spline->moment[g][b]) / spline->total[g][b];
        FOR_POINTS(i, spline, s) q[i] -= error * spacing[i];
        noise[s] *= spline->total[g][b];
    }
}

sp_spline_check sp_spline_dual(sp_spline *spline, double data, double lam, double *beta, double *u,
                               double *noise) {
    int k = spline->degree;
    sp_spline_check check = {0, 0};
    WITH_DEGREE(k, evaluate, spline, data, beta, u, noise, &check.squared_error)
    /* A piece's coefficients are only as good as those of the pieces that share them. */
    FOR_PIECES(s, spline) {
        double shared = 0;
        for (sp_index t = SP_MAX(s - k, 0); t <= SP_MIN(s + k, spline->n_knots); t++) {
            shared = SP_MAX(shared, noise[t]);
        }
        spline->scratch[s] = 2 * DBL_EPSILON * shared;
    }
    sp_assign(noise, spline->scratch, spline->n_knots + 1);
    for (int g = k - 1; g >= 0; g--) WITH_DEGREE(g, sum_once, spline, lam, u, noise)

    FOR_PIECES(s, spline) {
        double running = s > 0 ? lam * spline->sign[s - 1] : 0;
        FOR_POINTS(i, spline, s) {
            double term = u[i];
            u[i] = running;
            running -= term;
        }
        double miss = running - (s < spline->n_knots ? lam * spline->sign[s] : 0);
        double tilt = miss / (double)(spline->start[s + 1] - spline->start[s]), shift = 0;
        FOR_POINTS(i, spline, s) {
            u[i] -= shift;
            shift += tilt;
        }
        check.defect = SP_MAX(check.defect, fabs(miss) - noise[s]);
    }
    return check;
}

/* Takes the polynomial out of y. The second pass removes what rounding left of it. */
static void detrend(sp_context *ctx, sp_spline *spline, double *work) {
    sp_index n = spline->n;
    for (int pass = 0; pass < 2; pass++) {
        double unused[WIDEST];
        sp_spline_factor(ctx, spline);
        spline->n_recorded = 0;
        sp_spline_solve(spline, 1, 0, unused);
        WITH_DEGREE(spline->degree, evaluate, spline, 1, work, work + n, unused, unused + 1)
        for (sp_index i = 0; i < n; i++) spline->y[i] -= work[i];
        for (sp_index i = 0; i < n; i++) spline->polynomial[i] += work[i];
    }
}

void sp_spline_new(sp_context *ctx, sp_spline *spline, sp_index n, int degree, const double *x,
                   const double *y, const double *w, bool is_stiff) {
    *spline = (sp_spline){.n = n, .degree = degree, .lightest = INFINITY};
    double **vectors[] = {&spline->w,    &spline->y,        &spline->polynomial, &spline->sign,
                          &spline->coef, &spline->products, &spline->scratch,    &spline->drift};
    for (size_t v = 0; v < sizeof vectors / sizeof *vectors; v++) {
        *vectors[v] = SP_NEW(ctx, double, n);
    }
    for (int g = 0; g <= degree; g++) {
        spline->basis[g] = SP_NEW(ctx, double, g ? (g + 1) * n : 0);
        spline->moment[g] = SP_NEW(ctx, double, n);
        if (g == degree) break;
        spline->spacing[g] = SP_NEW(ctx, double, n);
        spline->total[g] = SP_NEW(ctx, double, n);
    }
    spline->start = SP_NEW(ctx, sp_index, n + 1);
    spline->band = SP_NEW(ctx, double, (degree + 1) * n);
    spline->records = SP_NEW(ctx, double, record_size(degree) * n);
    spline->spare_records = SP_NEW(ctx, double, record_size(degree) * n);
    spline->recorded_start = SP_NEW(ctx, sp_index, n + 1);
    spline->distance = SP_NEW(ctx, uint8_t, n);
    double *work = SP_NEW(ctx, double, 2 * n);
    if (is_stiff) {
        spline->residual = SP_NEW(ctx, double, n);
        spline->residual_weight = SP_NEW(ctx, double, n);
    }
    if (ctx->status) return;
    for (int g = 0; g < degree; g++) {
        int lag = degree - g;
        for (sp_index i = lag; i < n; i++) spline->spacing[g][i] = (x[i] - x[i - lag]) / lag;
    }
    sp_index first = 0;
    while (first + 1 < n && sp_or_one(w, first) == 0) first++;
    for (sp_index i = 0; i < n; i++) {
        spline->w[i] = sp_or_one(w, i);
        spline->polynomial[i] = y[first];
        spline->y[i] = spline->w[i] > 0 ? y[i] - y[first] : 0;
        spline->y_size = SP_MAX(spline->y_size, fabs(spline->y[i]));
        if (spline->w[i] > 0) spline->lightest = SP_MIN(spline->lightest, spline->w[i]);
    }
    detrend(ctx, spline, work);
    sp_free(ctx, work);
}

double sp_trend_face(sp_context *ctx, sp_spline *spline, sp_face face, double *beta) {
    sp_index n = spline->n, m = face.n_rows, lead = spline->degree + 1;
    double *u = SP_NEW(ctx, double, 3 * n), squared_error = 0;
    if (ctx->status) return NAN;
    double *jump = u + n, *noise = u + 2 * n;
    spline->n_knots = 0;
    for (sp_index j = 0; j < m; j++) {
        spline->sign[spline->n_knots] = face.state[j];
        spline->start[spline->n_knots + 1] = j + lead;
        spline->n_knots += face.state[j] != SP_FUSED;
    }
    sp_spline_factor(ctx, spline);
    for (int part = 0; part < 2; part++) { /* the value at λ = 0, and then the slope */
        sp_spline_solve(spline, 1 - part, part, jump);
        sp_spline_check check = sp_spline_dual(spline, 1 - part, part, beta + part * n, u, noise);
        if (part == 0) squared_error = check.squared_error;
        FOR_PIECES(s, spline) {
            for (sp_index i = SP_MAX(spline->start[s], lead); i < spline->start[s + 1]; i++) {
                face.dual[part * m + i - lead] = part || fabs(u[i]) > noise[s] ? u[i] : 0;
            }
            if (s > 0) face.jump[part * m + spline->start[s] - lead] = jump[s - 1];
        }
    }
    for (sp_index i = 0; i < n; i++) beta[i] += spline->polynomial[i];
    return squared_error;
}
