/* The taut string: the running sum of wβ is the shortest path that stays within λcᵢ of the running
 * sum of wy. */
#include "fused/chain.h"

#include <float.h>

enum {
    SCANS_PER_NODE = 8,   /* the funnel takes over once each node was read so often, */
    FREE_SCANS = 1 << 16, /* beyond this many reads, which is also the interval between polls */
    SHORT = 8,            /* a segment up to this length is written without a loop */
};

/* The first node without a value, and the flow that enters it. */
typedef struct {
    sp_index start;
    double inflow;
} frontier;

INLINE double capacity(const sp_chain *chain, const double *strength, double lam, sp_index i) {
    return i + 1 < chain->n ? lam * sp_or_one(strength, i) : 0;
}

/* A segment that ties with the one before must not be told from it by rounding. */
INLINE double segment_value(const double *beta, sp_index start, double origin, double rise,
                            double carried) {
    double value = origin + rise;
    double noise = 8 * DBL_EPSILON * (fabs(origin) + fabs(rise) + fabs(carried));
    return start > 0 && fabs(value - beta[start - 1]) <= noise ? beta[start - 1] : value;
}

/* May write past `end`, so that a short segment costs no branch on its length. */
INLINE void fill(double *beta, sp_index n, sp_index start, sp_index end, double value) {
    if (start + SHORT <= n) {
        for (int i = 0; i < SHORT; i++) beta[start + i] = value;
        start += SHORT;
    }
    for (sp_index i = start; i < end; i++) beta[i] = value;
}

/* Extends a segment while some value suits all of it, ends it at the node that pinned that value,
 * and starts again from there. It is the fastest way on noisy data, but quadratic on smooth data.
 */
INLINE frontier scan(sp_context *ctx, const sp_chain *chain, const double *w,
                     const double *strength, double lam, double *beta) {
    const double *y = chain->y;
    sp_index n = chain->n, start = 0, reads = 0, polled = 0;
    double inflow = 0;
    while (start < n && reads <= SCANS_PER_NODE * start + FREE_SCANS) {
        /* Under a light λ most nodes stand alone, which the next node is enough to show. */
        for (; !w && !strength && start + 2 < n; start++) {
            double fall = (y[start] - y[start + 1]) + inflow;
            if (!(fabs(fall) > 3 * lam)) break;
            double outflow = copysign(lam, fall);
            beta[start] = segment_value(beta, start, y[start], inflow - outflow, inflow);
            inflow = outflow;
        }
        double origin = y[start], sum = inflow, weight = 0;
        double low = -INFINITY, high = INFINITY; /* the rises above `origin` that suit all nodes */
        sp_index low_at = start, high_at = start, i = start;
        for (;; i++) {
            double room = capacity(chain, strength, lam, i);
            sum += sp_or_one(w, i) * (y[i] - origin);
            weight += sp_or_one(w, i);
            double share = 1 / weight;
            double least = (sum - room) * share;
            double most = (sum + room) * share;
            low_at = least >= low ? i : low_at;
            high_at = most <= high ? i : high_at;
            low = SP_MAX(least, low);
            high = SP_MIN(most, high);
            if (low > high || i + 1 == n) break;
        }
        /* One of the two is the node that ended the scan, and the other ends the segment. */
        sp_index end = SP_MIN(low_at, high_at);
        double sign = copysign(1, (double)(high_at - low_at));
        double rise = (double[]){high, low}[high_at >= low_at]; /* a branch would be mispredicted */
        fill(beta, n, start, end + 1, segment_value(beta, start, origin, rise, inflow / weight));
        inflow = sign * capacity(chain, strength, lam, end);
        reads += i - start + 1;
        start = end + 1;
        if (reads - polled > FREE_SCANS) {
            if (sp_poll(ctx, (double)(reads - polled))) return (frontier){n, 0};
            polled = reads;
        }
    }
    return (frontier){start, inflow};
}

/* A straight piece of string that ends after node `end`, touching one wall. */
typedef struct {
    sp_index end;
    double sum, weight;
} span;

/* The string from the frontier along one wall. Sums are mirrored so that both walls are convex. */
typedef struct {
    span *spans;
    sp_index first, count;
} wall;

static bool is_steeper(const span *a, double b_sum, double b_weight) {
    return a->sum * b_weight > b_sum * a->weight;
}

static void extend(wall *side, span piece) {
    while (side->count > side->first) {
        const span *last = side->spans + side->count - 1;
        if (is_steeper(&piece, last->sum, last->weight)) break;
        piece.sum += last->sum;
        piece.weight += last->weight;
        side->count--;
    }
    if (side->count == side->first) side->count = side->first = 0;
    side->spans[side->count++] = piece;
}

/* Gives the nodes up to `end` their value, from sums that no earlier rounding has touched. */
static void close_segment(const sp_chain *chain, frontier *at, sp_index end, double outflow,
                          double *beta) {
    double origin = chain->y[at->start], sum = at->inflow - outflow, weight = 0;
    for (sp_index i = at->start; i <= end; i++) {
        sum += sp_or_one(chain->w, i) * (chain->y[i] - origin);
        weight += sp_or_one(chain->w, i);
    }
    double value = segment_value(beta, at->start, origin, sum / weight, at->inflow / weight);
    fill(beta, chain->n, at->start, end + 1, value);
    *at = (frontier){end + 1, outflow};
}

/* Keeps the convex hull of each wall. Where they cross, the string is fixed. Linear time. */
static void funnel(sp_context *ctx, const sp_chain *chain, double lam, frontier at, double *beta) {
    sp_index n = chain->n;
    wall walls[2] = {{SP_NEW(ctx, span, n - at.start), 0, 0},
                     {SP_NEW(ctx, span, n - at.start), 0, 0}};
    double origin = chain->y[at.start], previous_room[2] = {-at.inflow, at.inflow};
    for (sp_index i = at.start; i < n && !ctx->status; i++) {
        double weight = sp_or_one(chain->w, i);
        double mass = weight * (chain->y[i] - origin);
        double room = capacity(chain, chain->strength, lam, i);
        for (int s = 0; s < 2; s++) {
            wall *own = walls + s, *other = walls + 1 - s;
            double sign = 1 - 2 * s;
            extend(own, (span){i, sign * mass + (room - previous_room[s]), weight});
            previous_room[s] = room;
            span *direct = own->spans + own->first;
            while (direct->end == i && other->first < other->count) {
                const span *fixed = other->spans + other->first;
                if (fixed->end == i || is_steeper(direct, -fixed->sum, fixed->weight)) break;
                double outflow = sign * capacity(chain, chain->strength, lam, fixed->end);
                close_segment(chain, &at, fixed->end, outflow, beta);
                direct->sum += fixed->sum;
                direct->weight -= fixed->weight;
                other->first++;
            }
        }
        if (i % FREE_SCANS == 0) sp_poll(ctx, 20.0 * FREE_SCANS);
    }
    if (!ctx->status) close_segment(chain, &at, n - 1, 0, beta);
}

/* The dual is the running sum of residuals, made feasible and full at each jump. What that leaves
 * unbalanced at the nodes is the whole gap. */
INLINE sp_chain_summary certify(const sp_chain *chain, const double *w, const double *strength,
                                double lam, const double *beta) {
    sp_chain_summary summary = {.n_segments = 1};
    double flow = 0;
    for (sp_index i = 0; i < chain->n; i++) {
        double drop = beta[i] - beta[SP_MIN(i + 1, chain->n - 1)];
        double room = capacity(chain, strength, lam, i);
        double limits[2] = {room, -room};
        double residual = chain->y[i] - beta[i], weight = sp_or_one(w, i);
        double wanted = flow + weight * residual;
        double high = limits[drop < 0], low = limits[drop <= 0];
        flow = SP_MIN(wanted, high);
        flow = SP_MAX(flow, low);
        summary.gap += (wanted - flow) * (wanted - flow) / weight;
        summary.squared_error += weight * residual * residual;
        summary.variation += fabs(drop) * capacity(chain, strength, 1, i);
        summary.n_segments += drop != 0;
    }
    summary.gap /= 2;
    return summary;
}

INLINE sp_chain_summary solve(sp_context *ctx, const sp_chain *chain, const double *w,
                              const double *strength, double lam, bool scans, double *beta) {
    frontier at = scans ? scan(ctx, chain, w, strength, lam, beta) : (frontier){0, 0};
    bool is_unfinished = at.start < chain->n;
    if (is_unfinished) funnel(ctx, chain, lam, at, beta);
    sp_chain_summary summary = certify(chain, w, strength, lam, beta);
    summary.routes = scans << SP_CHAIN_SCAN | is_unfinished << SP_CHAIN_FUNNEL;
    return summary;
}

sp_chain_summary sp_chain_solve(sp_context *ctx, sp_chain chain, double lam, sp_chain_route first,
                                double *beta) {
    bool scans = first == SP_CHAIN_SCAN;
    if (!chain.w && !chain.strength) return solve(ctx, &chain, NULL, NULL, lam, scans, beta);
    return solve(ctx, &chain, chain.w, chain.strength, lam, scans, beta);
}
