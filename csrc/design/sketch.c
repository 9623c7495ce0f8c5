#include "design/sketch.h"

bool sp_is_own_sketch(const sp_matrix *x) {
    /* A copy that stays in cache is multiplied faster, and its size does not matter. */
    if (x->n_rows * x->n_columns < 1 << 23) return false;
    return (x->element == SP_INT8 || x->element == SP_UINT8) &&
           (x->row_stride == 1 || x->column_stride == 1);
}

static sp_index round_up(sp_index count, sp_index unit) { return (count + unit - 1) / unit * unit; }

sp_sketch sp_sketch_new(sp_context *ctx, const sp_matrix *x) {
    sp_index n = x->n_rows, p = x->n_columns;
    sp_sketch sketch = {.low = SP_NEW(ctx, double, p),
                        .step = SP_NEW(ctx, double, p),
                        .squared_error = SP_NEW(ctx, double, p)};
    if (sp_is_own_sketch(x)) {
        uint8_t flip = x->element == SP_UINT8 ? 128 : 0;
        sketch.by_row = x->column_stride == 1, sketch.low_level = -flip;
        sketch.bytes =
            (sp_bytes){x->values, n, p, sketch.by_row ? x->row_stride : x->column_stride, flip};
        for (sp_index j = 0; j < p && !ctx->status; j++) sketch.step[j] = 1;
        return sketch;
    }
    /* A stride of a power of two would put neighbouring columns in one cache set. */
    sp_index stride = round_up(n, SP_GROUP_DEPTH);
    if (stride % 256 == 0) stride += 64;
    sketch.levels = SP_NEW(ctx, uint8_t, p *stride + SP_BYTE_RUN);
    sketch.bytes = (sp_bytes){sketch.levels, round_up(n, SP_BYTE_RUN), p, stride, 0};
    sketch.low_level = -SP_TOP_LEVEL / 2;
    return sketch;
}

void sp_sketch_fill(sp_context *ctx, sp_sketch *sketch, sp_tile tile, sp_index row, sp_index column,
                    const double *low, const double *high) {
    if (!sketch->levels) return;
    /* An even number of steps spans the range, so 0/1 and 0/1/2 columns are stored exactly. */
    double gain[SP_MAX_TILE_WIDTH];
    for (sp_index j = 0; j < tile.width; j++) {
        double step = (high[j] - low[j]) * (1.0 / SP_TOP_LEVEL);
        sketch->low[column + j] = low[j], sketch->step[column + j] = step;
        gain[j] = step > 0 ? 1 / step : 0;
    }
    sp_index stride = sketch->bytes.stride;
    for (sp_index i = 0; i < tile.depth; i += SP_GROUP_DEPTH) {
        sp_tile group = {tile.rows + i, SP_MIN(SP_GROUP_DEPTH, tile.depth - i), tile.width};
        ctx->simd->tile_quantize(group, low, gain, sketch->levels + column * stride + row + i,
                                 stride, sketch->squared_error + column);
    }
}

void sp_sketch_multiply(sp_context *ctx, const sp_sketch *sketch, sp_selection columns,
                        const int16_t *v, double *out) {
    sp_index batch = 64 * (1 + (1 << 21) / sketch->bytes.n_rows);
    for (sp_index c = 0; c < columns.count; c += batch) {
        sp_selection part = sp_part(columns, c, batch);
        sp_bytes block = sketch->bytes;
        block.n_columns = part.count;
        if (!part.list) block.values += part.first * (sketch->by_row ? 1 : block.stride);
        if (sketch->by_row) {
            ctx->simd->byte_row_sums(block, v, out + c);
        } else {
            ctx->simd->byte_dots(block, part.list ? part.list + part.first : NULL, v, out + c);
        }
        if (sp_poll(ctx, (double)(block.n_rows * block.n_columns) / 8)) return;
    }
}
