/* The decomposition algorithm: the exact solution on a graph, by recursive minimum cuts.
 *
 * With the flow fixed on the cut edges, each region takes the level at which it balances. Either a
 * flow within it carries every node's residual, or a minimum cut splits it into a higher and a
 * lower part, and that cut is right. Only the cuts that were guessed can be wrong: those that end
 * up running uphill are opened, and their regions are solved again. */
#include <float.h>

#include "fused/max_flow.h"

/* After this many rounds all guesses are dropped, and one more round is certain to finish. */
enum { MAX_ROUNDS = 60 };
static const double NEARLY_FULL = 0.9;  /* a spanning tree avoids edges with this load */
static const double WIDEST_TIE = 1e-13; /* of max|y|: levels further apart never tie */

typedef struct {
    sp_network net;
    sp_signal signal;
    double *beta, floor;
    double *error, max_error; /* a bound on the rounding of each β, and a cap on those bounds */
    uint8_t *pending, *seen;
    sp_node *nodes;      /* one region, each node after its parent in a spanning tree */
    const sp_arc **link; /* from the parent of nodes[k] */
    sp_node *parent;
    sp_node cursor; /* no node before it is pending */
} solver;

static void add_child(solver *s, sp_index *size, sp_node parent, const sp_arc *arc) {
    s->seen[arc->to] = 1;
    s->parent[*size] = parent;
    s->link[*size] = arc;
    s->nodes[(*size)++] = arc->to;
}

/* Lists the region of `seed` and sets each excess to the flow that enters the node. The tree uses a
 * nearly full edge only when it has no other way on. Adds Σ|flow| to `magnitude`. Returns the size.
 */
static sp_index span_region(solver *s, sp_node seed, double *magnitude) {
    sp_network *net = &s->net;
    sp_index size = 1, n_deferred = 0;
    s->nodes[0] = seed;
    s->seen[seed] = 1;
    for (sp_index k = 0; k < size; k++) {
        sp_node node = s->nodes[k];
        double inflow = 0;
        bool defers = false;
        SP_FOR_ARCS(arc, net->graph, node) {
            sp_index e = sp_arc_edge(arc);
            inflow -= sp_arc_sign(arc) * net->flow[e];
            *magnitude += fabs(net->flow[e]);
            if (s->seen[arc->to] || net->cut[e]) continue;
            if (fabs(net->flow[e]) < NEARLY_FULL * sp_capacity(net, e)) {
                add_child(s, &size, node, arc);
            } else {
                defers = true;
            }
        }
        net->excess[node] = inflow;
        if (defers) net->queue[n_deferred++] = node;
        while (k + 1 == size && n_deferred > 0) {
            sp_node from = net->queue[--n_deferred];
            SP_FOR_ARCS(arc, net->graph, from) {
                if (!s->seen[arc->to] && !net->cut[sp_arc_edge(arc)])
                    add_child(s, &size, from, arc);
            }
        }
    }
    return size;
}

/* The rise at which a region balances. Where its weight is too small to tell that from rounding, it
 * stays as near as it can to the level that it was split at, which keeps its cuts downhill. Without
 * any weight it may run off to infinity, so that the cuts around it are opened. */
static double balancing_rise(double total, double weight, double noise, double before) {
    double surplus = total - weight * before;
    if (noise < 1e-6 * fabs(surplus) && weight > 0) return total / weight;
    if (fabs(surplus) <= noise) return before;
    return before + (surplus - copysign(noise, surplus)) / weight;
}

/* Gives the region its level, and its nodes their excesses at that level. Returns the rounding
 * error of one excess. */
static double balance(solver *s, sp_index size, double magnitude) {
    const double *y = s->signal.y, *w = s->signal.w;
    sp_node heaviest = s->nodes[0];
    for (sp_index k = 1; w && k < size; k++) {
        if (w[s->nodes[k]] > w[heaviest]) heaviest = s->nodes[k];
    }
    double origin = y[heaviest], weight = 0, total = 0;
    for (sp_index k = 0; k < size; k++) {
        sp_node node = s->nodes[k];
        double mass = sp_or_one(w, node) * (y[node] - origin);
        s->net.excess[node] += mass - s->signal.l1;
        total += s->net.excess[node];
        weight += sp_or_one(w, node);
        magnitude += fabs(mass) + s->signal.l1;
    }
    double noise = 4 * DBL_EPSILON * magnitude, before = s->beta[heaviest];
    double rise = balancing_rise(total, weight, noise, isfinite(before) ? before - origin : 0);
    double level = origin + rise;
    double error = weight > 0 ? 4 * (noise / weight + DBL_EPSILON * fabs(level)) : 0;
    error = SP_MIN(error, s->max_error);
    if (level <= s->floor + 2 * error) {
        level = s->floor;
        rise = level - origin;
    }
    for (sp_index k = 0; k < size; k++) {
        sp_node node = s->nodes[k];
        if (weight > 0) s->net.excess[node] -= sp_or_one(w, node) * rise;
        s->beta[node] = level;
        s->error[node] = error;
        s->seen[node] = s->pending[node] = 0;
    }
    return noise / (double)size;
}

static void split(solver *s, sp_index size) {
    sp_network *net = &s->net;
    for (sp_index k = 0; k < size; k++) {
        sp_node node = s->nodes[k];
        s->pending[node] = 1;
        s->cursor = SP_MIN(s->cursor, node);
        if (net->height[node] != SP_UNREACHABLE) continue;
        SP_FOR_ARCS(arc, net->graph, node) {
            net->cut[sp_arc_edge(arc)] |= net->height[arc->to] != SP_UNREACHABLE;
        }
    }
}

static void solve_region(sp_context *ctx, solver *s, sp_node seed) {
    double magnitude = 0;
    sp_index size = span_region(s, seed, &magnitude);
    double noise = balance(s, size, magnitude);
    if (size == 1 || !isfinite(s->beta[seed])) return;
    /* After a good guess the excesses are tiny, and the tree alone cancels nearly all of them. */
    for (sp_index k = size - 1; k > 0 && s->beta[seed] > s->floor; k--) {
        sp_push(&s->net, s->parent[k], s->link[k], -s->net.excess[s->nodes[k]]);
    }
    if (sp_max_flow(ctx, &s->net, s->nodes, size, noise)) split(s, size);
}

static bool open_uphill_cuts(solver *s, bool open_all) {
    const sp_graph *graph = s->net.graph;
    bool opened = false;
    for (sp_index e = 0; e < graph->n_edges; e++) {
        if (!s->net.cut[e]) continue;
        sp_node a = graph->head[e], b = graph->tail[e];
        double drop = copysign(1, s->net.flow[e]) * (s->beta[a] - s->beta[b]);
        if (drop >= -2 * SP_MIN(s->error[a], s->error[b]) && !open_all) continue;
        s->net.cut[e] = 0;
        s->pending[a] = s->pending[b] = 1;
        opened = true;
    }
    return opened;
}

/* Gives one value to neighbouring regions that differ by rounding alone. */
static void join_ties(solver *s) {
    const sp_graph *graph = s->net.graph;
    bool any = false;
    for (sp_index e = 0; e < graph->n_edges; e++) {
        if (!s->net.cut[e]) continue;
        sp_node a = graph->head[e], b = graph->tail[e];
        double distance = fabs(s->beta[a] - s->beta[b]);
        if (distance > 2 * SP_MIN(s->error[a], s->error[b])) continue;
        s->net.cut[e] = 0;
        any |= distance > 0;
    }
    if (!any) return;
    sp_graph_regions(graph, s->net.cut, s->nodes);
    for (sp_index i = 0, count = 0; i < graph->n_nodes; i++) {
        if (s->nodes[i] == count) s->net.excess[count++] = s->beta[i];
        s->beta[i] = s->net.excess[s->nodes[i]];
    }
}

/* The gap is a sum of terms that are each at least zero. An unbalanced node costs what moving it
 * could gain, and no optimal β lies outside the range of y and 0. */
static double duality_gap(solver *s) {
    const sp_graph *graph = s->net.graph;
    double *unbalanced = s->net.excess;
    double gap = 0, span = 0, low = INFINITY, high = -INFINITY;
    for (sp_index i = 0; i < graph->n_nodes; i++) {
        double residual = s->signal.y[i] - s->beta[i];
        unbalanced[i] = sp_or_one(s->signal.w, i) * residual - s->signal.l1;
        if (sp_or_one(s->signal.w, i) > 0) span = SP_MAX(span, fabs(residual));
        low = SP_MIN(low, s->beta[i]);
        high = SP_MAX(high, s->beta[i]);
    }
    for (sp_index e = 0; e < graph->n_edges; e++) {
        double drop = s->beta[graph->head[e]] - s->beta[graph->tail[e]];
        gap += sp_capacity(&s->net, e) * fabs(drop) - s->net.flow[e] * drop;
        unbalanced[graph->head[e]] -= s->net.flow[e];
        unbalanced[graph->tail[e]] += s->net.flow[e];
    }
    span += high - low;
    for (sp_index i = 0; i < graph->n_nodes; i++) {
        double rest = unbalanced[i], weight = sp_or_one(s->signal.w, i);
        if (rest < 0 && s->beta[i] == s->floor) continue;
        gap += fabs(rest) * (fabs(rest) < 2 * weight * span ? fabs(rest) / (2 * weight) : span);
    }
    return gap;
}

double sp_graph_solve(sp_context *ctx, const sp_graph *graph, sp_signal signal, double *load,
                      double *beta) {
    sp_index n = graph->n_nodes, m = graph->n_edges;
    solver s = {
        .net = {graph, signal.lam, load, SP_NEW(ctx, uint8_t, m), SP_NEW(ctx, double, n),
                SP_NEW(ctx, int32_t, n), SP_NEW(ctx, sp_node, n), SP_NEW(ctx, sp_node, n + 1)},
        .signal = signal,
        .beta = beta,
        .floor = sp_lower_bound(signal),
        .error = SP_NEW(ctx, double, n),
        .pending = SP_NEW(ctx, uint8_t, n),
        .seen = SP_NEW(ctx, uint8_t, n),
        .nodes = SP_NEW(ctx, sp_node, n),
        .link = SP_NEW(ctx, const sp_arc *, n),
        .parent = SP_NEW(ctx, sp_node, n),
    };
    if (ctx->status) return NAN;
    for (sp_index e = 0; e < m; e++) {
        s.net.cut[e] = fabs(load[e]) == 1;
        s.net.flow[e] = load[e] * sp_capacity(&s.net, e);
    }
    for (sp_index i = 0; i < n; i++) {
        beta[i] = signal.y[i];
        s.max_error = SP_MAX(s.max_error, WIDEST_TIE * fabs(beta[i]));
    }
    memset(s.pending, 1, (size_t)n);

    for (int round = 0;; round++) {
        for (s.cursor = 0; s.cursor < n && !ctx->status;) {
            sp_node seed = s.cursor++;
            if (s.pending[seed]) solve_region(ctx, &s, seed);
        }
        if (sp_poll(ctx, 4 * (double)m)) return NAN;
        if (round > MAX_ROUNDS || !open_uphill_cuts(&s, round == MAX_ROUNDS)) break;
    }
    join_ties(&s);
    double gap = duality_gap(&s);
    /* An edge that is full but not cut must not look like a cut to the next call. */
    for (sp_index e = 0; e < m; e++) {
        double share = s.net.flow[e] / sp_capacity(&s.net, e);
        load[e] = s.net.cut[e] ? copysign(1, s.net.flow[e]) : share * (1 - DBL_EPSILON);
    }
    return gap;
}
