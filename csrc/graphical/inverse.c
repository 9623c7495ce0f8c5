/* The inverse of a sparse Θ. Features of low degree are eliminated, which leaves a dense core for
 * LAPACK. Takahashi's recurrence then gives their rows of Σ = Θ⁻¹, last first:
 *
 *     Σⱼ = (eⱼ − Σᵢ Θⱼᵢ Σᵢ) / Θⱼⱼ,   over the neighbours i and the entries of Θ that j left with.
 */
#include <string.h>

#include "graphical/graphical.h"

/* A core up to this order is eliminated too, since that takes less than the calls of LAPACK. */
enum { SMALL_CORE = 32 };

/* A feature of degree d costs d² scattered updates and d rows of Σ, and saves LAPACK the square of
 * the number that remain. The limit comes from those counts. */
static sp_index largest_degree(sp_index remaining) {
    return remaining <= SMALL_CORE ? 2 * SMALL_CORE : 8 + remaining / 8;
}

/* Subtracts feature j from the rows of its neighbours. */
static void eliminate(double *theta, sp_index p, sp_index j, const sp_index *neighbours,
                      sp_index count, sp_index *degree) {
    const double *own = theta + j * p;
    double inverse = 1 / own[j];
    for (sp_index r = 0; r < count; r++) {
        sp_index i = neighbours[r];
        if (i == j) continue;
        double *row = theta + i * p;
        sp_index fill = -1;
        for (sp_index c = 0; c < count; c++) {
            sp_index k = neighbours[c];
            fill += row[k] == 0;
            row[k] -= own[i] * own[k] * inverse;
        }
        row[j] = 0;
        degree[i] += fill;
    }
}

sp_index sp_graphical_eliminate(sp_context *ctx, sp_index p, double *theta, sp_index *order) {
    sp_index *degree = SP_NEW(ctx, sp_index, p);
    sp_index *neighbours = SP_NEW(ctx, sp_index, p);
    for (sp_index j = 0; j < p && !sp_poll(ctx, (double)p); j++) {
        degree[j] = ctx->simd->nonzeros(p, theta + j * p, neighbours) - 1;
        order[j] = j;
    }
    sp_index done = 0;
    for (sp_index limit = 2; done < p && limit <= largest_degree(p - done);
         limit += 1 + limit / 8) {
        for (sp_index place = done; place < p && !ctx->status; place++) {
            sp_index j = order[place];
            if (degree[j] > limit) continue;
            if (!(theta[j * p + j] > 0)) return -1;
            sp_index count = ctx->simd->nonzeros(p, theta + j * p, neighbours);
            eliminate(theta, p, j, neighbours, count, degree);
            order[place] = order[done];
            order[done++] = j;
            sp_poll(ctx, (double)(p + 10 * count * count));
        }
    }
    return done;
}

void sp_graphical_substitute(sp_context *ctx, sp_index p, double *sigma, const sp_index *order,
                             sp_index done) {
    sp_index *neighbours = SP_NEW(ctx, sp_index, p);
    double *weights = SP_NEW(ctx, double, p);
    const double **rows = SP_NEW(ctx, const double *, p);
    for (sp_index place = done - 1; place >= 0 && !ctx->status; place--) {
        sp_index j = order[place];
        double *own = sigma + j * p;
        double inverse = 1 / own[j];
        own[j] = 0;
        sp_index count = ctx->simd->nonzeros(p, own, neighbours);
        for (sp_index c = 0; c < count; c++) {
            rows[c] = sigma + neighbours[c] * p;
            weights[c] = -own[neighbours[c]] * inverse;
            own[neighbours[c]] = 0;
        }
        ctx->simd->combine(p, rows, count, weights, own);
        own[j] = inverse;
        for (sp_index c = 0; c < count; c++) own[j] += weights[c] * own[neighbours[c]];
        for (sp_index later = place + 1; later < p; later++) {
            sigma[order[later] * p + j] = own[order[later]];
        }
        sp_poll(ctx, (double)(p * (count + 10)));
    }
}
