/* The work that reads the rows. */
#include "levels/state.h"

static const double *weights_from(const sp_levels *s, sp_index first) {
    return s->loss.data.weights + (s->has_equal_weights ? 0 : first);
}

/* The loss on a block of rows, whose η and residual stay in the cache. */
static double evaluate_block(sp_levels *s, sp_index first, sp_index count) {
    sp_loss block = s->loss;
    block.data.y += first;
    block.data.weights = weights_from(s, first);
    block.latest += first;
    return block.evaluate(s->ctx, &block, 0, count, s->eta, s->residual);
}

static void pass_over(sp_levels *s, sp_index first, sp_index count, bool wants_squares) {
    const sp_response *data = &s->loss.data;
    const double *offset = data->offset, *w = weights_from(s, first);
    const double *h = data->family->is_quadratic ? w : s->loss.latest + first;
    const double *arrays[SP_MOST_AHEAD] = {data->y};
    sp_tile ahead = {.rows = arrays, .depth = 1};
    if (offset) arrays[ahead.depth++] = offset;
    if (!s->has_equal_weights) arrays[ahead.depth++] = data->weights;
    if (!data->family->is_quadratic) arrays[ahead.depth++] = s->loss.latest;
    sp_selection rows = sp_range(first, count);
    for (sp_index i = 0; i < count; i += SP_TABLE_BLOCK) {
        sp_selection block = sp_part(rows, i, SP_TABLE_BLOCK);
        sp_pass_predict(s->ctx, &s->table, block, s->intercept, s->beta, s->eta + i);
    }
    for (sp_index i = 0; offset && i < count; i++) s->eta[i] += offset[first + i];
    s->value += evaluate_block(s, first, count);
    for (sp_index i = 0; i < count; i += SP_TABLE_BLOCK) {
        sp_selection block = sp_part(rows, i, SP_TABLE_BLOCK);
        sp_pass_add(s->ctx, &s->table, block, s->residual + i, h + i, ahead, &s->margins);
    }
    if (!wants_squares) return;
    for (sp_index i = 0; i < count; i++) s->eta[i] = s->residual[i] / w[i];
    s->residual_squares += s->ctx->simd->dot(count, s->eta, s->residual);
}

void sp_levels_pass(sp_levels *s, bool wants_squares) {
    sp_index n = s->table.n_rows, depth = s->loss.by_rows ? SP_TABLE_BLOCK : n;
    s->value = s->residual_squares = 0;
    s->table_is_current &= s->loss.data.family->is_quadratic;
    sp_pass_begin(&s->table, s->beta, &s->margins);
    for (sp_index first = 0; first < n; first += depth) {
        pass_over(s, first, SP_MIN(depth, n - first), wants_squares);
        if (sp_poll(s->ctx, (double)(depth * (20 + 6 * s->table.n_parts)))) return;
    }
    sp_pass_end(&s->table, &s->margins);
}

void sp_levels_tabulate(sp_levels *s) {
    sp_index size = s->table.size;
    sp_cross_table_fill(s->ctx, &s->table, s->loss.latest, &s->margins);
    memcpy(s->tabulated.of_slot, s->margins.of_slot, (size_t)size * sizeof(sp_margin));
    sp_assign(s->tabulated.squares, s->margins.squares, size);
    s->tabulated.total = s->margins.total;
    s->table_is_current = s->has_table = true;
    s->wasted_passes = 0;
}
