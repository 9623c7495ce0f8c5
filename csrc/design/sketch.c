#include "design/sketch.h"

#include <math.h>

#include "design/matrix.h"

sp_sketch sp_sketch_new(sp_context *ctx, sp_index n_rows, sp_index n_columns) {
    sp_sketch sketch = {.n_rows = n_rows, .n_columns = n_columns};
    sketch.n_groups = (n_rows + SP_GROUP_DEPTH - 1) / SP_GROUP_DEPTH;
    sketch.n_panels = (n_columns + SP_PANEL_WIDTH - 1) / SP_PANEL_WIDTH;
    sketch.levels = SP_NEW(ctx, uint8_t, sketch.n_panels *sketch.n_groups *SP_GROUP_BYTES);
    sketch.low = SP_NEW(ctx, double, n_columns);
    sketch.step = SP_NEW(ctx, double, n_columns);
    sketch.squared_error = SP_NEW(ctx, double, n_columns);
    return sketch;
}

void sp_sketch_fill(sp_context *ctx, sp_sketch *sketch, sp_tile tile, sp_index row, sp_index column,
                    const double *low, const double *high) {
    /* An even number of steps spans the range, so 0/1 and 0/1/2 columns are stored exactly. */
    double gain[SP_MAX_TILE_WIDTH];
    for (sp_index j = 0; j < tile.width; j++) {
        double step = (high[j] - low[j]) * (1.0 / SP_TOP_LEVEL);
        sketch->low[column + j] = low[j], sketch->step[column + j] = step;
        gain[j] = step > 0 ? 1 / step : 0;
    }
    sp_index panel_bytes = sketch->n_groups * SP_GROUP_BYTES;
    uint8_t *panel = sketch->levels + column / SP_PANEL_WIDTH * panel_bytes;
    for (sp_index i = 0; i < tile.depth; i += SP_GROUP_DEPTH) {
        sp_tile group = {tile.rows + i, SP_MIN(SP_GROUP_DEPTH, tile.depth - i), tile.width};
        ctx->simd->tile_quantize(group, low, gain,
                                 panel + (row + i) / SP_GROUP_DEPTH * SP_GROUP_BYTES, panel_bytes,
                                 sketch->squared_error + column);
    }
}

double sp_sketch_multiply(sp_context *ctx, const sp_sketch *sketch, const double *v,
                          int16_t *rounded, double *rounding, double *out) {
    double largest = 1e-290;
    for (sp_index i = 0; i < sketch->n_rows; i++) largest = SP_MAX(largest, fabs(v[i]));
    double unit = largest / INT16_MAX, gain = 1 / unit, missed = 0;
    for (sp_index i = 0; i < sketch->n_rows; i++) {
        int16_t level = (int16_t)((int32_t)(v[i] * gain + 32768.5) - 32768);
        sp_index place = i % SP_GROUP_DEPTH;
        rounded[i - place + place / 2 + 4 * (place % 2)] = level;
        missed += fabs(v[i] - unit * level);
    }
    *rounding = missed;

    sp_index batch = 1 + (1 << 20) / sketch->n_groups;
    for (sp_index panel = 0; panel < sketch->n_panels; panel += batch) {
        sp_index count = SP_MIN(batch, sketch->n_panels - panel);
        ctx->simd->level_products(sketch->levels + panel * sketch->n_groups * SP_GROUP_BYTES, count,
                                  sketch->n_groups, rounded, out + panel * SP_PANEL_WIDTH);
        if (sp_poll(ctx, (double)(count * sketch->n_groups * SP_GROUP_BYTES) / 8)) break;
    }
    return unit;
}
