/* Copies blocks of a dense X to float64, in the order that suits its strides. */
#include "matrix/dense.h"

#include <stdlib.h>

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#else
#define PREFETCH(address) ((void)(address))
#endif

typedef struct {
    uint16_t bits;
} float16;

/* Rebiases the exponent from 15 to 127. A subnormal gets a leading 1, which is then subtracted.
 * Without branches or subnormal arithmetic, so that a loop of these is vectorized. */
static inline double widen_float16(float16 value) {
    int32_t size = value.bits & 0x7fff;
    int32_t is_subnormal = -(size < 0x400);
    int32_t is_special = -(size >= 0x7c00);
    uint32_t bits = (uint32_t)((size << 13) + (112 << 23) + (is_special & (112 << 23)) +
                               (is_subnormal & (1 << 23)));
    uint32_t sign = (uint32_t)(value.bits & 0x8000) << 16;
    uint32_t excess_bits = ((uint32_t)is_subnormal & (113u << 23)) | sign;
    float result, excess;
    bits |= sign;
    memcpy(&result, &bits, sizeof result);
    memcpy(&excess, &excess_bits, sizeof excess);
    return (double)(result - excess);
}

static inline double widen_number(double value) { return value; }

#define WIDEN(value) _Generic((value), float16: widen_float16, default: widen_number)(value)

#define FOR_ELEMENT_TYPE(x, DO)                   \
    switch ((x)->element) {                       \
    case SP_ELEMENT('f', 8): DO(double); break;   \
    case SP_ELEMENT('f', 4): DO(float); break;    \
    case SP_ELEMENT('f', 2): DO(float16); break;  \
    case SP_ELEMENT('i', 8): DO(int64_t); break;  \
    case SP_ELEMENT('i', 4): DO(int32_t); break;  \
    case SP_ELEMENT('i', 2): DO(int16_t); break;  \
    case SP_ELEMENT('i', 1): DO(int8_t); break;   \
    case SP_ELEMENT('u', 8): DO(uint64_t); break; \
    case SP_ELEMENT('u', 4): DO(uint32_t); break; \
    case SP_ELEMENT('u', 2): DO(uint16_t); break; \
    case SP_ELEMENT('u', 1): DO(uint8_t); break;  \
    }

static bool is_row_major(const sp_dense *x) {
    return llabs(x->column_stride) <= llabs(x->row_stride) || x->base.n_rows == 1;
}

static void pack_row(const sp_dense *x, sp_index row, sp_selection columns, double *out) {
#define COPY(type)                                                                \
    {                                                                             \
        const type *from = (const type *)x->values + row * x->row_stride;         \
        if (!columns.list && x->column_stride == 1) {                             \
            for (sp_index j = 0; j < columns.count; j++) {                        \
                out[j] = WIDEN(from[columns.first + j]);                          \
            }                                                                     \
        } else {                                                                  \
            for (sp_index j = 0; j < columns.count; j++) {                        \
                out[j] = WIDEN(from[sp_selected(columns, j) * x->column_stride]); \
            }                                                                     \
        }                                                                         \
    }
    FOR_ELEMENT_TYPE(x, COPY)
#undef COPY
}

/* One cache line of each output row, from as many columns read side by side. */
enum { LINE = 8 };

static void pack_line_of_columns(const sp_dense *x, sp_selection rows, sp_selection columns,
                                 double *out, sp_index stride) {
#define COPY(type)                                                                          \
    {                                                                                       \
        const type *from[LINE];                                                             \
        for (int j = 0; j < LINE; j++) {                                                    \
            from[j] = (const type *)x->values + sp_selected(columns, j) * x->column_stride; \
        }                                                                                   \
        for (sp_index i = 0; i < rows.count; i++) {                                         \
            sp_index at = sp_selected(rows, i) * x->row_stride;                             \
            for (int j = 0; j < LINE; j++) out[i * stride + j] = WIDEN(from[j][at]);        \
        }                                                                                   \
    }
    FOR_ELEMENT_TYPE(x, COPY)
#undef COPY
}

void sp_dense_pack(const sp_dense *x, sp_selection rows, sp_selection columns, double *out,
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

static sp_dense transposed(const sp_dense *x) {
    sp_dense turned = *x;
    turned.base.n_rows = x->base.n_columns;
    turned.base.n_columns = x->base.n_rows;
    turned.row_stride = x->column_stride;
    turned.column_stride = x->row_stride;
    return turned;
}

static void gather_column(const sp_dense *x, sp_selection rows, sp_index column, double *out) {
    sp_dense turned = transposed(x);
    pack_row(&turned, column, rows, out);
}

/* A list of consecutive places as a range, which is read faster. */
static sp_selection simplified(sp_selection s) {
    for (sp_index k = 1; k < s.count; k++) {
        if (sp_selected(s, k) != sp_selected(s, 0) + k) return s;
    }
    return s.count > 0 ? sp_range(sp_selected(s, 0), s.count) : s;
}

bool sp_dense_pack_scaled(const sp_dense *x, sp_selection rows, sp_selection columns,
                          sp_block_scaling s, double *out) {
    rows = simplified(rows);
    columns = simplified(columns);
    if (!is_row_major(x)) {
        for (sp_index j = 0; j < columns.count; j++, out += rows.count) {
            double shift = s.shift[j];
            double remainder = s.remainder[j];
            double gain = s.column_gain[j];
            gather_column(x, rows, sp_selected(columns, j), out);
            for (sp_index i = 0; i < rows.count; i++) {
                out[i] = ((out[i] - shift) - remainder) * gain * s.row_gain[i];
            }
        }
        return false;
    }
    for (sp_index i = 0; i < rows.count; i++, out += columns.count) {
        double gain = s.row_gain[i];
        pack_row(x, sp_selected(rows, i), columns, out);
        for (sp_index j = 0; j < columns.count; j++) {
            out[j] = ((out[j] - s.shift[j]) - s.remainder[j]) * s.column_gain[j] * gain;
        }
    }
    return true;
}

/* Each entry is on a cache line of its own, so it asks for those of a later row meanwhile. */
static void gather_by_rows(const sp_dense *x, sp_selection rows, sp_selection columns,
                           const sp_column *out) {
    enum { ENTRIES_AHEAD = 256 };
    sp_index lead = 1 + ENTRIES_AHEAD / columns.count;
#define COPY(type)                                                                              \
    for (sp_index i = 0; i < rows.count; i++) {                                                 \
        sp_index later = SP_MIN(i + lead, rows.count - 1);                                      \
        const type *from = (const type *)x->values + sp_selected(rows, i) * x->row_stride;      \
        const type *ahead = (const type *)x->values + sp_selected(rows, later) * x->row_stride; \
        for (sp_index j = 0; j < columns.count; j++) {                                          \
            sp_index at = sp_selected(columns, j) * x->column_stride;                           \
            PREFETCH(ahead + at);                                                               \
            out[j].values[i] = WIDEN(from[at]);                                                 \
        }                                                                                       \
    }
    FOR_ELEMENT_TYPE(x, COPY)
#undef COPY
}

/* Whether most of the columns do not follow the one before. */
static bool is_scattered(sp_selection columns) {
    sp_index n_runs = columns.count > 0;
    for (sp_index j = 1; j < columns.count; j++)
        n_runs += sp_selected(columns, j) != sp_selected(columns, j - 1) + 1;
    return 2 * n_runs > columns.count;
}

void sp_dense_gather(const sp_dense *x, sp_selection rows, sp_selection columns,
                     const sp_column *out) {
    /* Prefetching took two thirds of the time on 600 and 1,000 rows, but longer on 200, and on the
     * neighbouring columns of groups. */
    enum { LEAST_ROWS = 256, SHARED_ROWS = 64 };
    if (is_row_major(x) && rows.count >= LEAST_ROWS && is_scattered(columns)) {
        gather_by_rows(x, rows, columns, out);
        return;
    }
    /* A few rows at a time, so that columns share the pages and lines that those rows bring in. */
    sp_index depth = is_row_major(x) ? SHARED_ROWS : rows.count;
    for (sp_index i = 0; i < rows.count; i += depth) {
        for (sp_index j = 0; j < columns.count; j++) {
            gather_column(x, sp_part(rows, i, depth), sp_selected(columns, j), out[j].values + i);
        }
    }
}

static bool tiles_in_place(const sp_dense *x) {
    return x->element == SP_ELEMENT('f', 8) && x->column_stride == 1;
}

sp_tiler sp_tiler_new(sp_context *ctx, const sp_dense *x, sp_index depth, sp_index width) {
    /* An odd number of cache lines per row keeps a column from falling in one cache set. */
    sp_index stride = width < LINE ? width : ((width + LINE - 1) / LINE | 1) * LINE;
    sp_tiler tiler = {x, ctx->simd, SP_NEW(ctx, const double *, depth), NULL, stride};
    if (!tiles_in_place(x)) tiler.buffer = SP_NEW(ctx, double, (depth * stride));
    return tiler;
}

static void fill_buffer(sp_tiler *tiler, sp_selection rows, sp_selection columns) {
    const sp_dense *x = tiler->matrix;
    const double *values = x->values;
    bool has_runs = x->element == SP_ELEMENT('f', 8) && x->row_stride == 1 && !rows.list;
    sp_index done = 0;
    for (; has_runs && done + SP_ROTATED_ROWS <= columns.count; done += SP_ROTATED_ROWS) {
        const double *from[SP_ROTATED_ROWS];
        for (int j = 0; j < SP_ROTATED_ROWS; j++)
            from[j] = values + sp_selected(columns, done + j) * x->column_stride;
        tiler->simd->interleave(from, rows.first, rows.count, tiler->buffer + done, tiler->stride);
    }
    sp_selection rest = sp_part(columns, done, columns.count);
    sp_dense_pack(x, rows, rest, tiler->buffer + done, tiler->stride);
    for (sp_index i = 0; i < rows.count; i++) tiler->rows[i] = tiler->buffer + i * tiler->stride;
}

sp_tile sp_tiler_read(sp_tiler *tiler, sp_selection rows, sp_selection columns) {
    const sp_dense *x = tiler->matrix;
    if (tiler->buffer) {
        fill_buffer(tiler, rows, columns);
    } else {
        const double *first = (const double *)x->values + columns.first;
        for (sp_index i = 0; i < rows.count; i++)
            tiler->rows[i] = first + sp_selected(rows, i) * x->row_stride;
    }
    return (sp_tile){tiler->rows, rows.count, columns.count};
}

void sp_tiler_free(sp_context *ctx, sp_tiler *tiler) {
    sp_free(ctx, (void *)tiler->rows);
    sp_free(ctx, tiler->buffer);
}

void sp_dense_add_product(sp_context *ctx, const sp_dense *x, const double *vector, double *out) {
    /* Tiles follow the memory, so those of a column-major X are tiles of its transpose. */
    enum { DEPTH = 4, WIDTH = 512, WIDTH_IN_PLACE = 1 << 14 };
    bool by_rows = is_row_major(x) && (x->base.n_columns > 1 || x->base.n_rows == 1);
    sp_dense lines = by_rows ? *x : transposed(x);
    sp_index width = tiles_in_place(&lines) ? WIDTH_IN_PLACE : WIDTH;
    width = SP_MIN(width, lines.base.n_columns);
    sp_index depth = SP_MAX(DEPTH, DEPTH * WIDTH / width / DEPTH * DEPTH);
    sp_tiler tiler = sp_tiler_new(ctx, &lines, depth, width);
    double *dots = SP_NEW(ctx, double, depth);
    for (sp_index i = 0; i < lines.base.n_rows && !ctx->status; i += depth) {
        sp_selection rows = sp_part(sp_range(0, lines.base.n_rows), i, depth);
        for (sp_index j = 0; j < lines.base.n_columns; j += width) {
            sp_tile tile =
                sp_tiler_read(&tiler, rows, sp_part(sp_range(0, lines.base.n_columns), j, width));
            if (by_rows) {
                ctx->simd->dots(tile.width, tile.rows, tile.depth, vector + j, dots);
                for (sp_index k = 0; k < tile.depth; k++) out[i + k] += dots[k];
            } else {
                ctx->simd->combine(tile.width, tile.rows, tile.depth, vector + i, out + j);
            }
        }
        sp_poll(ctx, (double)(depth * lines.base.n_columns));
    }
}

sp_index sp_tile_width(const sp_dense *x, sp_index depth) {
    /* Rows want long runs for the prefetcher; columns are long runs already. */
    enum { CACHED_ELEMENTS = 1 << 15 };
    sp_index least = is_row_major(x) ? SP_MAX_TILE_WIDTH / 2 : 2 * LINE;
    sp_index fitting = CACHED_ELEMENTS / depth / LINE * LINE;
    sp_index width = SP_MIN(SP_MAX(fitting, least), SP_MAX_TILE_WIDTH);
    return SP_MIN(width, x->base.n_columns);
}
