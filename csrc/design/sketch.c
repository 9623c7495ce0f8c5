#include "design/sketch.h"

#include <math.h>

bool sp_is_own_sketch(const sp_matrix *x) {
    /* A copy that stays in cache is multiplied faster, and its size does not matter. */
    if (x->n_rows * x->n_columns < 1 << 23) return false;
    return (x->element == SP_INT8 || x->element == SP_UINT8) &&
           (x->row_stride == 1 || x->column_stride == 1);
}

sp_sketch sp_sketch_new(sp_context *ctx, const sp_matrix *x) {
    sp_index n_rows = x->n_rows, n_columns = x->n_columns;
    sp_sketch sketch = {.n_rows = n_rows, .n_columns = n_columns, .source = *x};
    sketch.n_groups = (n_rows + SP_GROUP_DEPTH - 1) / SP_GROUP_DEPTH;
    sketch.n_panels = (n_columns + SP_PANEL_WIDTH - 1) / SP_PANEL_WIDTH;
    if (!sp_is_own_sketch(x))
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
    if (!sketch->levels) return;
    sp_index panel_bytes = sketch->n_groups * SP_GROUP_BYTES;
    uint8_t *panel = sketch->levels + column / SP_PANEL_WIDTH * panel_bytes;
    for (sp_index i = 0; i < tile.depth; i += SP_GROUP_DEPTH) {
        sp_tile group = {tile.rows + i, SP_MIN(SP_GROUP_DEPTH, tile.depth - i), tile.width};
        ctx->simd->tile_quantize(group, low, gain,
                                 panel + (row + i) / SP_GROUP_DEPTH * SP_GROUP_BYTES, panel_bytes,
                                 sketch->squared_error + column);
    }
}

static void multiply_in_place(sp_context *ctx, const sp_sketch *sketch, const int16_t *v,
                              double *out) {
    const sp_matrix *x = &sketch->source;
    bool by_row = x->column_stride == 1, is_signed = x->element == SP_INT8;
    sp_index batch = 64 * (1 + (1 << 21) / x->n_rows);
    for (sp_index j = 0; j < x->n_columns; j += batch) {
        sp_bytes block = {(const uint8_t *)x->values + j * x->column_stride, x->n_rows,
                          SP_MIN(batch, x->n_columns - j),
                          by_row ? x->row_stride : x->column_stride, is_signed ? 128 : 0};
        (by_row ? ctx->simd->byte_row_sums : ctx->simd->byte_dots)(block, v, out + j);
        if (sp_poll(ctx, (double)(block.n_rows * block.n_columns) / 8)) return;
    }
    double sum = 0, zero = is_signed ? 0 : 128;
    for (sp_index i = 0; i < x->n_rows; i++) sum += v[i];
    for (sp_index j = 0; j < x->n_columns; j++) {
        double step = sketch->step[j];
        out[j] = step > 0 ? (out[j] - (sketch->low[j] - zero) * sum) / step : 0;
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
        rounded[sketch->levels ? i - place + place / 2 + 4 * (place % 2) : i] = level;
        missed += fabs(v[i] - unit * level);
    }
    *rounding = missed;
    if (!sketch->levels) {
        multiply_in_place(ctx, sketch, rounded, out);
        return unit;
    }

    sp_index batch = 1 + (1 << 20) / sketch->n_groups;
    for (sp_index panel = 0; panel < sketch->n_panels; panel += batch) {
        sp_index count = SP_MIN(batch, sketch->n_panels - panel);
        ctx->simd->level_products(sketch->levels + panel * sketch->n_groups * SP_GROUP_BYTES, count,
                                  sketch->n_groups, rounded, out + panel * SP_PANEL_WIDTH);
        if (sp_poll(ctx, (double)(count * sketch->n_groups * SP_GROUP_BYTES) / 8)) break;
    }
    return unit;
}
