/* Accelerated projected gradient on the dual, in single precision. It only saves the exact solver
 * work, so nothing here affects the answer. */
#include "fused/graph.h"
#include "simd/simd.h"

enum { MAX_BANDS = 4, CHUNK = 1024, STEPS_PER_CHECK = 24 };
enum { WAVE = 16 * CHUNK }; /* nodes that a step takes in one run, enough for prefetching to pay */

/* The steps end once so few edges fill or empty between checks: a share of all edges, and in bands,
 * where steps are cheaper beside minimum cuts, a smaller one and also a share of the full edges. */
static const double FEW_EDGES = 1e-2, FEW_IN_BANDS = 3e-3, FEW_OF_FULL = 1.5e-2;
static const float LARGEST = 1e18f; /* its square is finite */

/* A lattice joins node i only to i + offset, for a few offsets. Its flows are kept in one band per
 * offset, so that a step needs no indexing. Other graphs have no bands, and keep one flow per edge.
 */
typedef struct {
    const sp_graph *graph;
    int n_bands;
    sp_index offsets[MAX_BANDS], max_offset, n_slots;
    sp_flows flows;
    /* level = max(floor, target − inverse_weight·outflow) is the β of the present flows. */
    float *target, *inverse_weight, *outflow, *level, floor;
    double centre, spread; /* of y, which `target` and `level` are measured from and in */
    int8_t *saturation;    /* the sign of each flow that was at its capacity at the last check */
} dual_state;

static int band_of(const dual_state *r, sp_index e) {
    int band = 0;
    while (band < r->n_bands && r->offsets[band] != r->graph->tail[e] - r->graph->head[e]) band++;
    return band;
}

/* Each band begins with `max_offset` zeros, which stand for the edges into the first nodes. */
static sp_index band_start(const dual_state *r, int band) {
    return r->max_offset + band * (r->graph->n_nodes + r->max_offset);
}

static sp_index slot_of(const dual_state *r, sp_index e) {
    return r->n_bands ? band_start(r, band_of(r, e)) + r->graph->head[e] : e;
}

static void find_bands(dual_state *r) {
    const sp_graph *graph = r->graph;
    for (sp_index e = 0; e < graph->n_edges; e++) {
        if (band_of(r, e) < r->n_bands) continue;
        sp_index offset = graph->tail[e] - graph->head[e];
        if (r->n_bands == MAX_BANDS || offset < 0) {
            r->n_bands = 0;
            return;
        }
        r->offsets[r->n_bands++] = offset;
        r->max_offset = SP_MAX(r->max_offset, offset);
    }
    r->n_slots = band_start(r, r->n_bands);
}

static float bounded(double value) { return (float)SP_MAX(-LARGEST, SP_MIN(value, LARGEST)); }

/* Scales the problem so that y and w are about 1. A node without weight gets a light one. */
static void set_up(dual_state *r, sp_signal signal, const double *load) {
    const sp_graph *graph = r->graph;
    double total = 0, centre = 0, spread = 0;
    for (sp_index i = 0; i < graph->n_nodes; i++) {
        total += sp_or_one(signal.w, i);
        centre += sp_or_one(signal.w, i) * signal.y[i];
    }
    centre /= total;
    for (sp_index i = 0; i < graph->n_nodes; i++) {
        spread += sp_or_one(signal.w, i) * fabs(signal.y[i] - centre);
    }
    spread = spread > 0 ? spread / total : 1;
    r->centre = centre;
    r->spread = spread;
    double typical = total / (double)graph->n_nodes;
    for (sp_index i = 0; i < graph->n_nodes; i++) {
        double weight = sp_or_one(signal.w, i);
        double y = weight > 0 ? signal.y[i] : centre;
        if (weight == 0) weight = typical / 4;
        r->inverse_weight[i] = bounded(typical / weight);
        r->target[i] = bounded((y - centre - signal.l1 / weight) / spread);
    }
    r->floor = bounded((sp_lower_bound(signal) - centre) / spread);
    for (sp_index e = 0; e < graph->n_edges; e++) {
        sp_index slot = slot_of(r, e);
        sp_node a = graph->head[e], b = graph->tail[e];
        float capacity = bounded(signal.lam * sp_or_one(graph->strength, e) / (spread * typical));
        r->flows.capacity[slot] += capacity;
        r->flows.flow[slot] += (float)load[e] * capacity;
        r->flows.ahead[slot] = r->flows.flow[slot];
        r->flows.step[slot] = 1 / (r->inverse_weight[a] * (float)sp_degree(graph, a) +
                                   r->inverse_weight[b] * (float)sp_degree(graph, b));
    }
}

static float momentum(int step) { return (float)step / (float)(step + 4); }

/* One step on the nodes from `*known` to `end`. The flows follow the levels at a distance, so that
 * both pass through the cache once. Returns the first node whose flows have not moved. */
static sp_index sweep(const sp_simd *simd, dual_state *r, int step, sp_index *known, sp_index end) {
    sp_index n = r->graph->n_nodes;
    sp_index moved = *known == n ? n : SP_MAX(*known - r->max_offset, 0);
    while (*known < end) {
        sp_index first = *known;
        sp_index count = SP_MIN(CHUNK, end - first);
        for (int band = 0; band < r->n_bands; band++) {
            const float *leaving = r->flows.ahead + band_start(r, band) + first;
            simd->flow_balance(count, leaving, leaving - r->offsets[band], r->outflow);
        }
        simd->flow_levels(count, r->target + first, r->inverse_weight + first, r->floor, r->outflow,
                          r->level + first);
        *known += count;
        sp_index ready = *known == n ? n : SP_MAX(*known - r->max_offset, 0);
        for (int band = 0; band < r->n_bands; band++) {
            simd->flow_step(band_start(r, band) + moved, ready - moved, r->flows, r->level + moved,
                            r->level + moved + r->offsets[band], momentum(step));
        }
        moved = ready;
    }
    return moved;
}

/* A wavefront: each step follows the one before as closely as it can, so that a lattice larger than
 * the cache is read from memory once for all of them. */
static void steps_in_bands(sp_context *ctx, dual_state *r, int first_step) {
    sp_index n = r->graph->n_nodes;
    sp_index known[STEPS_PER_CHECK] = {0};
    while (known[0] < n && !sp_poll(ctx, 2.0 * STEPS_PER_CHECK * r->n_bands * WAVE)) {
        sp_index end = SP_MIN(known[0] + WAVE, n);
        for (int k = 0; k < STEPS_PER_CHECK; k++) {
            end = sweep(ctx->simd, r, first_step + k, known + k, end);
        }
    }
}

static void add_outflows(dual_state *r, sp_index first, sp_index count) {
    for (sp_index e = first; e < first + count; e++) {
        float flow = r->flows.ahead[e];
        r->outflow[r->graph->head[e]] += flow;
        r->outflow[r->graph->tail[e]] -= flow;
    }
}

static void step_edges(const sp_simd *simd, dual_state *r, int step) {
    const sp_graph *graph = r->graph;
    simd->flow_levels(graph->n_nodes, r->target, r->inverse_weight, r->floor, r->outflow, r->level);
    for (sp_index first = 0; first < graph->n_edges; first += CHUNK) {
        sp_index count = SP_MIN(CHUNK, graph->n_edges - first);
        float high[CHUNK], low[CHUNK];
        for (sp_index k = 0; k < count; k++) {
            high[k] = r->level[graph->head[first + k]];
            low[k] = r->level[graph->tail[first + k]];
        }
        simd->flow_step(first, count, r->flows, high, low, momentum(step));
        add_outflows(r, first, count);
    }
}

/* Under a heavy λ it takes a while for any edge to fill. */
static bool has_converged(dual_state *r, int step) {
    const float *restrict flow = r->flows.flow, *restrict capacity = r->flows.capacity;
    int8_t *restrict saturation = r->saturation;
    int32_t changes = 0, full = 0;
    for (sp_index slot = 0, end = r->n_slots; slot < end; slot++) {
        int8_t now = (int8_t)((flow[slot] >= capacity[slot]) - (flow[slot] <= -capacity[slot]));
        changes += now != saturation[slot];
        full += now != 0;
        saturation[slot] = now;
    }
    if (full == 0) return step >= (r->n_bands ? 8 : 1) * STEPS_PER_CHECK;
    if (!r->n_bands) return changes <= FEW_EDGES * (double)r->graph->n_edges;
    return changes <= SP_MIN(FEW_IN_BANDS * (double)r->graph->n_edges, FEW_OF_FULL * full);
}

/* A node without weight is drawn to where it already is, which in the end has no effect. */
static void recentre_weightless(dual_state *r, const double *w) {
    for (sp_index i = 0; w && i < r->graph->n_nodes; i++) {
        if (w[i] == 0) r->target[i] = r->level[i];
    }
}

int sp_graph_guess(sp_context *ctx, const sp_graph *graph, sp_signal signal, int steps,
                   sp_flow_layout layout, double *load, double *beta) {
    dual_state r = {.graph = graph, .n_slots = graph->n_edges};
    if (layout == SP_FLOWS_IN_BANDS) find_bands(&r);
    sp_index n = graph->n_nodes, slots = r.n_slots;
    r.flows = (sp_flows){SP_NEW(ctx, float, slots), SP_NEW(ctx, float, slots),
                         SP_NEW(ctx, float, slots), SP_NEW(ctx, float, slots)};
    r.saturation = SP_NEW(ctx, int8_t, slots);
    r.target = SP_NEW(ctx, float, n);
    r.inverse_weight = SP_NEW(ctx, float, n);
    r.outflow = SP_NEW(ctx, float, n);
    r.level = SP_NEW(ctx, float, n + r.max_offset);
    if (ctx->status) return 0;
    set_up(&r, signal, load);
    if (!r.n_bands) add_outflows(&r, 0, graph->n_edges);

    for (int step = 0; step < steps; step += STEPS_PER_CHECK) {
        if (r.n_bands) steps_in_bands(ctx, &r, step);
        for (int k = 0; k < STEPS_PER_CHECK && !r.n_bands; k++) {
            if (!sp_poll(ctx, 2 * (double)slots)) step_edges(ctx->simd, &r, step + k);
        }
        if (ctx->status) return 0;
        if (has_converged(&r, step + STEPS_PER_CHECK)) break;
        recentre_weightless(&r, signal.w);
    }
    for (sp_index e = 0; e < graph->n_edges; e++) {
        sp_index slot = slot_of(&r, e);
        float share = r.flows.flow[slot] / r.flows.capacity[slot];
        load[e] = fabsf(share) <= 1 && r.flows.capacity[slot] < LARGEST ? share : 0;
    }
    for (sp_index i = 0; i < n; i++) beta[i] = r.centre + r.spread * r.level[i];
    return 1 << (r.n_bands ? SP_FLOWS_IN_BANDS : SP_FLOWS_BY_EDGE);
}
