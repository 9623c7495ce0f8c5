#include "design/matrix.h"

#include <stdlib.h>

#define FOR_ELEMENT_TYPE(x, DO)         \
    switch ((x)->element) {             \
    case SP_FLOAT64: DO(double); break; \
    case SP_FLOAT32: DO(float); break;  \
    case SP_INT64: DO(int64_t); break;  \
    case SP_INT32: DO(int32_t); break;  \
    case SP_INT16: DO(int16_t); break;  \
    case SP_INT8: DO(int8_t); break;    \
    case SP_UINT8: DO(uint8_t); break;  \
    }

static bool is_row_major(const sp_matrix *x) {
    return llabs(x->column_stride) <= llabs(x->row_stride) || x->n_rows == 1;
}

static void pack_row(const sp_matrix *x, sp_index row, sp_selection columns, double *out) {
#define COPY(type)                                                                 \
    {                                                                              \
        const type *from = (const type *)x->values + row * x->row_stride;          \
        if (!columns.list && x->column_stride == 1) {                              \
            for (sp_index j = 0; j < columns.count; j++) {                         \
                out[j] = (double)from[columns.first + j];                          \
            }                                                                      \
        } else {                                                                   \
            for (sp_index j = 0; j < columns.count; j++) {                         \
                out[j] = (double)from[sp_selected(columns, j) * x->column_stride]; \
            }                                                                      \
        }                                                                          \
    }
    FOR_ELEMENT_TYPE(x, COPY)
#undef COPY
}

/* One cache line of each output row, from as many columns read side by side. */
enum { LINE = 8 };

static void pack_line_of_columns(const sp_matrix *x, sp_selection rows, sp_selection columns,
                                 double *out, sp_index stride) {
#define COPY(type)                                                                          \
    {                                                                                       \
        const type *from[LINE];                                                             \
        for (int j = 0; j < LINE; j++) {                                                    \
            from[j] = (const type *)x->values + sp_selected(columns, j) * x->column_stride; \
        }                                                                                   \
        for (sp_index i = 0; i < rows.count; i++) {                                         \
            sp_index at = sp_selected(rows, i) * x->row_stride;                             \
            for (int j = 0; j < LINE; j++) out[i * stride + j] = (double)from[j][at];       \
        }                                                                                   \
    }
    FOR_ELEMENT_TYPE(x, COPY)
#undef COPY
}

void sp_matrix_pack(const sp_matrix *x, sp_selection rows, sp_selection columns, double *out,
                    sp_index stride) {
    sp_index done = 0;
    for (; !is_row_major(x) && done + LINE <= columns.count; done += LINE) {
        pack_line_of_columns(x, rows, sp_part(columns, done, LINE), out + done, stride);
    }
    sp_selection rest = sp_part(columns, done, columns.count);
    for (sp_index i = 0; rest.count > 0 && i < rows.count; i++) {
        pack_row(x, sp_selected(rows, i), rest, out + i * stride + done);
    }
}

void sp_matrix_pack_scaled(const sp_matrix *x, sp_selection rows, sp_selection columns,
                           sp_block_scaling s, double *out) {
    sp_index width = columns.count, depth = is_row_major(x) ? 1 : rows.count;
    if (columns.list && width > 0) {
        bool is_run = true;
        for (sp_index j = 0; j < width; j++) {
            is_run &= sp_selected(columns, j) == sp_selected(columns, 0) + j;
        }
        if (is_run) columns = sp_range(sp_selected(columns, 0), width);
    }
    for (sp_index i = 0; i < rows.count; i++) {
        double *row = out + i * width, gain = s.row_gain[i];
        if (i % depth == 0) sp_matrix_pack(x, sp_part(rows, i, depth), columns, row, width);
        for (sp_index j = 0; j < width; j++) {
            row[j] = ((row[j] - s.shift[j]) - s.remainder[j]) * s.column_gain[j] * gain;
        }
    }
}

static void gather_column(const sp_matrix *x, sp_selection rows, sp_index column, double *out) {
    sp_matrix transposed = *x;
    transposed.row_stride = x->column_stride;
    transposed.column_stride = x->row_stride;
    pack_row(&transposed, column, rows, out);
}

void sp_matrix_gather(const sp_matrix *x, sp_selection rows, sp_selection columns,
                      double *const *out) {
    /* A few rows at a time, so that columns share the pages and lines that those rows bring in. */
    sp_index depth = is_row_major(x) ? 64 : rows.count;
    for (sp_index i = 0; i < rows.count; i += depth) {
        for (sp_index j = 0; j < columns.count; j++) {
            gather_column(x, sp_part(rows, i, depth), sp_selected(columns, j), out[j] + i);
        }
    }
}

static bool tiles_in_place(const sp_matrix *x) {
    return x->element == SP_FLOAT64 && x->column_stride == 1;
}

sp_tiler sp_tiler_new(sp_context *ctx, const sp_matrix *x, sp_index depth, sp_index width) {
    /* An odd number of cache lines per row keeps a column from falling in one cache set. */
    sp_index stride = width < LINE ? width : ((width + LINE - 1) / LINE | 1) * LINE;
    sp_tiler tiler = {x, SP_NEW(ctx, const double *, depth), NULL, stride};
    if (!tiles_in_place(x)) tiler.buffer = SP_NEW(ctx, double, depth *stride);
    return tiler;
}

sp_tile sp_tiler_read(sp_tiler *tiler, sp_selection rows, sp_selection columns) {
    const sp_matrix *x = tiler->matrix;
    if (tiler->buffer) sp_matrix_pack(x, rows, columns, tiler->buffer, tiler->stride);
    for (sp_index i = 0; i < rows.count; i++) {
        tiler->rows[i] = tiler->buffer ? tiler->buffer + i * tiler->stride
                                       : (const double *)x->values +
                                             sp_selected(rows, i) * x->row_stride + columns.first;
    }
    return (sp_tile){tiler->rows, rows.count, columns.count};
}

void sp_tiler_free(sp_context *ctx, sp_tiler *tiler) {
    sp_free(ctx, (void *)tiler->rows);
    sp_free(ctx, tiler->buffer);
}

void sp_scatter(sp_selection rows, const double *v, double *all) {
    for (sp_index i = 0; i < rows.count; i++) all[sp_selected(rows, i)] = v[i];
}

sp_index sp_tile_width(const sp_matrix *x, sp_index depth) {
    /* Rows want long runs for the prefetcher; columns are long runs already. */
    enum { CACHED_ELEMENTS = 1 << 15 };
    sp_index least = is_row_major(x) ? SP_MAX_TILE_WIDTH / 2 : 2 * LINE;
    sp_index fitting = CACHED_ELEMENTS / depth / LINE * LINE;
    return SP_MIN(SP_MAX(fitting, least), SP_MAX_TILE_WIDTH);
}
