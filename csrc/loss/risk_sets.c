#include "loss/risk_sets.h"

/* A range that crosses blocks of 2^BLOCK_BITS times has a piece in its first block, one in its
 * last, and two in runs over whole blocks. Those runs have log₂(times)/2^BLOCK_BITS nodes for each
 * time, so the work is linear in practice. */
enum { BLOCK_BITS = 5, FINE_LAYERS = 2 * (BLOCK_BITS + 1), MOST_MEMBERS = 5 };

/* Within these limits on η and the weights, one unit serves all sums: their squares stay far inside
 * float64. */
#define NARROW_RANGE 32.0
#define LIGHTEST_WEIGHT 1e-100

/* Every node that could be needed has a place. Layer 2·bits + is_prefix has runs of 2^bits
 * positions; a prefix is accumulated backwards. The layers over blocks come first, since their
 * targets are in those over times. The last layer has the prefixes of whole periods. */
typedef struct {
    sp_index n_times, n_blocks, n_coarse, n_fine;
    bool *opens_period; /* no row is at risk both at this time and at the one before */
    sp_index *node_at;  /* for each place: at first whether it is used, and then its sum */
} layout;

static int highest_bit(sp_index value) {
    int bit = 0;
    while (value >>= 1) bit++;
    return bit;
}

static sp_index along(sp_index length, bool is_prefix, sp_index position) {
    return is_prefix ? length - 1 - position : position;
}

static sp_index coarse_place(const layout *l, int bits, bool is_prefix, sp_index block) {
    return (2 * bits + is_prefix) * l->n_blocks + along(l->n_blocks, is_prefix, block);
}

static sp_index fine_place(const layout *l, int bits, bool is_prefix, sp_index time) {
    sp_index layer = 2 * bits + is_prefix;
    return l->n_coarse * l->n_blocks + layer * l->n_times + along(l->n_times, is_prefix, time);
}

static sp_index period_place(const layout *l, sp_index time) {
    return l->n_coarse * l->n_blocks + l->n_fine * l->n_times + along(l->n_times, true, time);
}

/* Writes the places of the pieces of a range, and returns their number. */
static int cut(const layout *l, sp_index first, sp_index last, sp_index *places) {
    int count = 0;
    if (first > last) return 0;
    if (l->opens_period[first]) {
        places[0] = period_place(l, last);
        return 1;
    }
    int bits = SP_MIN(highest_bit(first ^ last), BLOCK_BITS);
    places[count++] = fine_place(l, bits, true, last);
    if (first < last) places[count++] = fine_place(l, bits, false, first);
    sp_index first_block = (first >> BLOCK_BITS) + 1;
    sp_index last_block = (last >> BLOCK_BITS) - 1;
    if (first_block > last_block) return count;
    bits = highest_bit(first_block ^ last_block);
    places[count++] = coarse_place(l, bits, true, last_block);
    if (first_block < last_block) places[count++] = coarse_place(l, bits, false, first_block);
    return count;
}

/* Without delayed entry the periods are the strata, and theirs is the only layer. */
static layout lay_out(sp_context *ctx, sp_index n_rows, sp_index n_times, const sp_index *first,
                      const sp_index *last) {
    layout l = {.n_times = n_times, .n_blocks = (n_times >> BLOCK_BITS) + 1};
    sp_index *end = SP_NEW(ctx, sp_index, n_times);
    l.opens_period = SP_NEW(ctx, bool, n_times);
    if (ctx->status) return l;
    for (sp_index i = 0; i < n_rows; i++) {
        if (first[i] <= last[i]) end[first[i]] = SP_MAX(end[first[i]], last[i] + 1);
    }
    for (sp_index t = 0, reach = 0; t < n_times; t++) {
        l.opens_period[t] = reach <= t;
        if (end[t] && !l.opens_period[t]) l.n_fine = FINE_LAYERS;
        reach = SP_MAX(reach, end[t]);
    }
    sp_free(ctx, end);
    if (l.n_fine) l.n_coarse = 2 * (highest_bit(l.n_blocks) + 1);
    l.node_at = SP_NEW(ctx, sp_index, l.n_coarse * l.n_blocks + (l.n_fine + 1) * n_times);
    return l;
}

/* Makes a node of each place of one layer that a piece or an earlier node feeds. */
static void add_layer(sp_context *ctx, sp_risk_sets *sets, layout *l, sp_index layer) {
    bool is_coarse = layer < l->n_coarse;
    bool is_period = layer == l->n_coarse + l->n_fine;
    sp_index rank = is_coarse ? layer : layer - l->n_coarse;
    bool is_prefix = is_period || rank % 2;
    sp_index length = is_coarse ? l->n_blocks : l->n_times;
    sp_index *node_at = l->node_at + rank * length + (is_coarse ? 0 : l->n_coarse * l->n_blocks);
    SP_RESERVE(ctx, sets->target, sets->n_nodes + length);
    SP_RESERVE(ctx, sets->continues, sets->n_nodes + length);
    if (ctx->status) return;

    bool is_fed = false;
    for (sp_index step = 0; step < length; step++) {
        sp_index position = along(length, is_prefix, step);
        sp_index border = position + is_prefix;
        if (is_fed) is_fed = is_period ? !l->opens_period[border] : border % (1LL << rank / 2) != 0;
        if (!is_fed && !node_at[step]) continue;
        sp_index target = position;
        if (is_coarse) {
            target = fine_place(l, BLOCK_BITS, true, ((position + 1) << BLOCK_BITS) - 1);
            l->node_at[target] = 1;
        }
        sets->target[sets->n_nodes] = target;
        sets->continues[sets->n_nodes] = is_fed;
        node_at[step] = 2 * l->n_times + sets->n_nodes++;
        is_fed = true;
    }
}

sp_risk_sets sp_risk_sets_new(sp_context *ctx, sp_index n_rows, sp_index n_times,
                              const sp_index *first, const sp_index *last, const bool *is_tied) {
    sp_risk_sets sets = {.n_rows = n_rows, .n_times = n_times, .risk = SP_NEW(ctx, double, n_rows)};
    sp_index places[MOST_MEMBERS];
    layout l = lay_out(ctx, n_rows, n_times, first, last);
    if (ctx->status) return sets;
    for (sp_index i = 0; i < n_rows; i++) {
        int count = cut(&l, first[i], last[i], places);
        for (int k = 0; k < count; k++) l.node_at[places[k]] = 1;
        sets.n_members += count + is_tied[i];
    }

    sp_index layer = 0;
    while (layer < l.n_coarse) add_layer(ctx, &sets, &l, layer++);
    sp_index n_coarse_nodes = sets.n_nodes;
    while (layer <= l.n_coarse + l.n_fine) add_layer(ctx, &sets, &l, layer++);
    sets.n_sums = 2 * n_times + sets.n_nodes;
    sets.members = SP_NEW(ctx, sp_member, sets.n_members);
    if (ctx->status) return sets;
    for (sp_index k = 0; k < n_coarse_nodes; k++) sets.target[k] = l.node_at[sets.target[k]];

    sp_member *member = sets.members;
    for (sp_index i = 0; i < n_rows; i++) {
        int count = cut(&l, first[i], last[i], places);
        for (int k = 0; k < count; k++) *member++ = (sp_member){i, l.node_at[places[k]]};
        if (is_tied[i]) *member++ = (sp_member){i, n_times + last[i]};
    }
    sp_free(ctx, l.opens_period);
    sp_free(ctx, l.node_at);
    return sets;
}

static void find_units(const sp_risk_sets *sets, const double *eta, double *unit) {
    double *node_unit = unit + 2 * sets->n_times;
    for (sp_index s = 0; s < sets->n_sums; s++) unit[s] = -INFINITY;
    for (sp_index m = 0; m < sets->n_members; m++) {
        sp_member member = sets->members[m];
        unit[member.sum] = SP_MAX(unit[member.sum], eta[member.row]);
    }
    double largest = -INFINITY;
    for (sp_index k = 0; k < sets->n_nodes; k++) {
        if (!sets->continues[k]) largest = -INFINITY;
        largest = SP_MAX(largest, node_unit[k]);
        node_unit[k] = largest;
        unit[sets->target[k]] = SP_MAX(unit[sets->target[k]], largest);
    }
    sp_assign(unit + sets->n_times, unit, sets->n_times);
}

/* Measures every sum against one unit, which takes one exponential for each row. */
static void measure_alike(sp_context *ctx, const sp_risk_sets *sets, const double *weights,
                          const double *eta, double largest, double *unit, double *factors) {
    double *risk = sets->risk;
    double *carry = factors + sets->n_members;
    double *pass = carry + sets->n_nodes;
    for (sp_index i = 0; i < sets->n_rows; i++) risk[i] = eta[i] - largest;
    ctx->simd->exp(sets->n_rows, risk, risk);
    for (sp_index i = 0; i < sets->n_rows; i++) risk[i] *= weights[i];
    for (sp_index m = 0; m < sets->n_members; m++) factors[m] = risk[sets->members[m].row];
    for (sp_index k = 0; k < sets->n_nodes; k++) carry[k] = sets->continues[k];
    for (sp_index k = 0; k < sets->n_nodes; k++) pass[k] = 1;
    for (sp_index t = 0; t < 2 * sets->n_times; t++) unit[t] = largest;
}

static void measure_apart(sp_context *ctx, const sp_risk_sets *sets, const double *weights,
                          const double *eta, double *unit, double *factors) {
    const sp_member *members = sets->members;
    const double *node_unit = unit + 2 * sets->n_times;
    double *carry = factors + sets->n_members;
    double *pass = carry + sets->n_nodes;
    find_units(sets, eta, unit);
    for (sp_index m = 0; m < sets->n_members; m++)
        factors[m] = eta[members[m].row] - unit[members[m].sum];
    for (sp_index k = 0; k < sets->n_nodes; k++) {
        carry[k] = node_unit[k - 1] - node_unit[k];
        pass[k] = node_unit[k] - unit[sets->target[k]];
    }
    ctx->simd->exp(sp_risk_factor_count(sets), factors, factors);
    for (sp_index m = 0; m < sets->n_members; m++) factors[m] *= weights[members[m].row];
    for (sp_index k = 0; k < sets->n_nodes; k++) carry[k] *= sets->continues[k];
}

void sp_risk_measure(sp_context *ctx, const sp_risk_sets *sets, const double *weights,
                     const double *eta, double *unit, double *factors) {
    double least = INFINITY, largest = -INFINITY, lightest = INFINITY;
    for (sp_index i = 0; i < sets->n_rows; i++) {
        least = SP_MIN(least, eta[i]);
        largest = SP_MAX(largest, eta[i]);
        lightest = SP_MIN(lightest, weights[i]);
    }
    if (largest - least <= NARROW_RANGE && lightest >= LIGHTEST_WEIGHT)
        measure_alike(ctx, sets, weights, eta, largest, unit, factors);
    else
        measure_apart(ctx, sets, weights, eta, unit, factors);
}

void sp_risk_sum(const sp_risk_sets *sets, const double *factors, const double *v, double *sums) {
    const sp_member *members = sets->members;
    const double *carry = factors + sets->n_members;
    const double *pass = carry + sets->n_nodes;
    const double *nodes = sums + 2 * sets->n_times;
    sp_zero(sums, sets->n_sums);
    for (sp_index m = 0; m < sets->n_members; m++)
        sums[members[m].sum] += v ? factors[m] * v[members[m].row] : factors[m];
    double running = 0;
    for (sp_index k = 0; k < sets->n_nodes; k++) {
        running = running * carry[k] + nodes[k];
        sums[sets->target[k]] += pass[k] * running;
    }
}

void sp_risk_spread(const sp_risk_sets *sets, const double *factors, double *sums, double *out) {
    const sp_member *members = sets->members;
    const double *carry = factors + sets->n_members;
    const double *pass = carry + sets->n_nodes;
    double *nodes = sums + 2 * sets->n_times;
    double running = 0;
    for (sp_index k = sets->n_nodes - 1; k >= 0; k--) {
        running += pass[k] * sums[sets->target[k]];
        nodes[k] = running;
        running *= carry[k];
    }
    for (sp_index m = 0; m < sets->n_members; m++)
        out[members[m].row] += factors[m] * sums[members[m].sum];
}
