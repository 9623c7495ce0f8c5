/* The operations of a matrix of codes. Sums by level have one more place, at −1. */
#include "matrix/cross_table.h"

/* Each factor's selected rows in the order of their levels. It is made at the first fetch. */
typedef struct {
    int32_t *rows, *ends; /* level l has rows[ends[l − 1]..ends[l]) */
} level_index;

typedef struct {
    level_index *indices;
    double *by_level, *by_feature;
} workspace;

typedef struct {
    double weight, product, fingerprint;
} level_sums;

static const sp_codes *as_codes(const sp_matrix *x) { return (const sp_codes *)x; }

static sp_index most_places(const sp_codes *x) { return x->n_factors ? x->width[0] + 1 : 1; }

static workspace *workspace_of(sp_context *ctx, sp_view z) {
    const sp_codes *x = as_codes(z.matrix);
    if (!*z.workspace && (*z.workspace = SP_NEW(ctx, workspace, 1))) {
        *(workspace *)*z.workspace =
            (workspace){SP_NEW(ctx, level_index, x->n_factors), SP_NEW(ctx, double, most_places(x)),
                        SP_NEW(ctx, double, x->base.n_columns)};
    }
    return ctx->status ? NULL : *z.workspace;
}

/* The sum over all other places than l. By subtraction it would be noise if l has nearly all. */
static double sum_of_others(const double *sums, sp_index stride, sp_index width, sp_index l) {
    double rest = 0;
    for (sp_index other = -1; other < width; other++) rest += other == l ? 0 : sums[other * stride];
    return rest;
}

/* out = (X − centre)ᵀv, where a `centre` of NULL is 0. */
static void transposed_times(sp_context *ctx, const sp_codes *x, sp_selection rows,
                             const double *centre, const double *v, double *scratch, double *out) {
    double *sums = scratch + 1;
    for (sp_index f = 0; f < x->n_parts && !sp_poll(ctx, 4.0 * (double)rows.count); f++) {
        sp_index first = x->first[f], width = x->width[f];
        if (f >= x->n_factors) {
            const double *values = sp_numbers_of(x, f);
            double c = centre ? centre[first] : 0, sum = 0;
            for (sp_index i = 0; i < rows.count; i++)
                sum += (values[sp_selected(rows, i)] - c) * v[i];
            out[first] = sum;
            continue;
        }
        const int16_t *codes = sp_codes_of(x, f);
        sp_zero(scratch, width + 1);
        for (sp_index i = 0; i < rows.count; i++) sums[codes[sp_selected(rows, i)]] += v[i];
        for (sp_index l = 0; l < width; l++) {
            double c = centre ? centre[first + l] : 0;
            out[first + l] = (1 - c) * sums[l] - (c ? c * sum_of_others(sums, 1, width, l) : 0);
        }
    }
}

static void fingerprint(sp_context *ctx, const sp_matrix *x, sp_selection rows, double *out) {
    double *u = sp_new_probes(ctx, rows);
    double *scratch = SP_NEW(ctx, double, most_places(as_codes(x)));
    sp_zero(out, x->n_columns);
    if (!ctx->status) transposed_times(ctx, as_codes(x), rows, NULL, u, scratch, out);
}

/* One column of a survey. `mean` and `squares` are those of x − shift. */
typedef struct {
    double shift, mean, squares, product, fingerprint, low, high;
} column_sums;

static void record(sp_survey out, sp_index j, column_sums s, double r_sum) {
    if (s.low == s.high) {
        s.shift = s.low;
        s.mean = s.squares = s.product = 0;
    }
    out.summary.shift[j] = s.shift;
    out.summary.mean[j] = s.mean;
    out.summary.low[j] = s.low;
    out.summary.high[j] = s.high;
    out.summary.fingerprint[j] = s.fingerprint;
    out.variance[j] = SP_MAX(s.squares - s.mean * s.mean, 0);
    out.products[j] = s.product - s.mean * r_sum;
}

/* A block of rows, with their weights, residuals and probes. */
typedef struct {
    sp_selection rows;
    const double *w, *r;
    double u[SP_TABLE_BLOCK];
} survey_block;

static void add_numbers(const double *values, const survey_block *b, column_sums *sums) {
    column_sums s = *sums;
    for (sp_index i = 0; i < b->rows.count; i++) {
        double value = values[sp_selected(b->rows, i)];
        s.shift += b->w[i] * value;
        s.fingerprint += b->u[i] * value;
        s.low = SP_MIN(s.low, value);
        s.high = SP_MAX(s.high, value);
    }
    *sums = s;
}

static void add_deviations(sp_context *ctx, const double *values, sp_selection rows,
                           const double *w, const double *r, column_sums *s) {
    double d[SP_TABLE_BLOCK];
    sp_margin sums = {0};
    for (sp_index i = 0; i < rows.count; i++) d[i] = values[sp_selected(rows, i)] - s->shift;
    s->squares += ctx->simd->margin_sums(rows.count, d, r, w, &sums);
    s->product += sums.gradient;
    s->mean += sums.mass;
}

/* Factors take turns on each row, or a small one would wait for its own last sum. */
static void add_levels(const sp_codes *x, const survey_block *b, level_sums *const *sums) {
    sp_index n_factors = x->n_factors, stride = x->base.n_rows;
    for (sp_index i = 0; i < b->rows.count; i++) {
        const int16_t *codes = x->codes + sp_selected(b->rows, i);
        level_sums row = {b->w[i], b->r[i], b->u[i]};
        for (sp_index f = 0; f < n_factors; f++) {
            level_sums *own = sums[f] + codes[f * stride];
            *own = (level_sums){own->weight + row.weight, own->product + row.product,
                                own->fingerprint + row.fingerprint};
        }
    }
}

/* Asks for the block after the one at `first`. The processor loses track of so many short reads. */
static void fetch_after(sp_context *ctx, const sp_codes *x, sp_selection rows, sp_index first,
                        const double *w, const double *r) {
    sp_index next = first + SP_TABLE_BLOCK;
    if (rows.list || next + SP_TABLE_BLOCK > rows.count) return;
    ctx->simd->fetch_ahead(w + next, SP_TABLE_BLOCK * sizeof *w);
    ctx->simd->fetch_ahead(r + next, SP_TABLE_BLOCK * sizeof *r);
    next += rows.first;
    for (sp_index f = 0; f < x->n_factors; f++)
        ctx->simd->fetch_ahead(sp_codes_of(x, f) + next, SP_TABLE_BLOCK * sizeof *x->codes);
    for (sp_index f = x->n_factors; f < x->n_parts; f++)
        ctx->simd->fetch_ahead(sp_numbers_of(x, f) + next, SP_TABLE_BLOCK * sizeof *x->numbers);
}

static column_sums survey_level(const level_sums *sums, sp_index width, sp_index l, double r_sum) {
    level_sums own = sums[l];
    double rest = 1 - own.weight, rest_product = r_sum - own.product;
    if (own.weight > 0.5) {
        sp_index stride = sizeof own / sizeof(double);
        rest = sum_of_others(&sums->weight, stride, width, l);
        rest_product = sum_of_others(&sums->product, stride, width, l);
    }
    double shift = own.weight / (own.weight + rest), gap = 1 - shift;
    return (column_sums){.shift = shift,
                         .mean = own.weight * gap - rest * shift,
                         .squares = own.weight * gap * gap + rest * shift * shift,
                         .product = own.product * gap - rest_product * shift,
                         .fingerprint = own.fingerprint,
                         .low = rest == 0,
                         .high = own.weight > 0};
}

static void survey(sp_context *ctx, const sp_matrix *matrix, sp_selection rows, const double *w,
                   const double *r, sp_survey out) {
    const sp_codes *x = as_codes(matrix);
    sp_index n_factors = x->n_factors, n_numeric = x->n_parts - n_factors;
    level_sums **levels = SP_NEW(ctx, level_sums *, n_factors);
    level_sums *places = SP_NEW(ctx, level_sums, matrix->n_columns + n_factors);
    column_sums *numbers = SP_NEW(ctx, column_sums, n_numeric);
    if (ctx->status) return;
    for (sp_index f = 0; f < n_factors; places += x->width[f++] + 1) levels[f] = places + 1;
    for (sp_index k = 0; k < n_numeric; k++)
        numbers[k] = (column_sums){.low = INFINITY, .high = -INFINITY};

    double r_sum = 0;
    survey_block b;
    for (sp_index first = 0; first < rows.count; first += SP_TABLE_BLOCK) {
        b.rows = sp_part(rows, first, SP_TABLE_BLOCK);
        b.w = w + first;
        b.r = r + first;
        for (sp_index i = 0; i < b.rows.count; i++) {
            b.u[i] = sp_row_probe(sp_selected(b.rows, i));
            r_sum += b.r[i];
        }
        fetch_after(ctx, x, rows, first, w, r);
        add_levels(x, &b, levels);
        for (sp_index k = 0; k < n_numeric; k++)
            add_numbers(sp_numbers_of(x, n_factors + k), &b, numbers + k);
        if (sp_poll(ctx, 8.0 * (double)(b.rows.count * x->n_parts))) return;
    }
    for (sp_index first = 0; first < rows.count; first += SP_TABLE_BLOCK) {
        sp_selection block = sp_part(rows, first, SP_TABLE_BLOCK);
        for (sp_index k = 0; k < n_numeric; k++) {
            const double *values = sp_numbers_of(x, n_factors + k);
            add_deviations(ctx, values, block, w + first, r + first, numbers + k);
        }
        if (sp_poll(ctx, 4.0 * (double)(block.count * n_numeric))) return;
    }

    for (sp_index j = 0; j < matrix->n_columns; j++) record(out, j, (column_sums){0}, 0);
    for (sp_index k = 0; k < n_numeric; k++)
        record(out, x->first[n_factors + k], numbers[k], r_sum);
    for (sp_index f = 0; f < n_factors; f++) {
        for (sp_index l = 0; l < x->width[f]; l++)
            record(out, x->first[f] + l, survey_level(levels[f], x->width[f], l, r_sum), r_sum);
    }
}

/* A counting sort. */
static level_index index_levels(sp_context *ctx, const sp_codes *x, sp_selection rows, sp_index f) {
    int32_t *sorted = SP_NEW(ctx, int32_t, rows.count);
    int32_t *places = SP_NEW(ctx, int32_t, x->width[f] + 2);
    if (ctx->status) return (level_index){0};
    const int16_t *codes = sp_codes_of(x, f);
    int32_t *next = places + 1;
    for (sp_index i = 0; i < rows.count; i++) next[codes[sp_selected(rows, i)] + 1]++;
    for (sp_index l = 0; l < x->width[f]; l++) next[l] += next[l - 1];
    for (sp_index i = 0; i < rows.count; i++)
        sorted[next[codes[sp_selected(rows, i)]]++] = (int32_t)i;
    return (level_index){sorted, next};
}

/* The part that has feature j, or n_parts. */
static sp_index part_of(const sp_codes *x, sp_index j) {
    sp_index f = 0;
    while (f < x->n_parts && (j < x->first[f] || j >= x->first[f] + x->width[f])) f++;
    return f;
}

/* A column that is 1 in these rows, and otherwise 0. */
static sp_column indicator(sp_context *ctx, sp_view z, sp_index j, const int32_t *rows,
                           sp_index count) {
    double centre = z.centre[j], gain = z.gain[j];
    sp_column column = {.count = centre != 0 ? z.rows.count : count};
    column.values = SP_NEW(ctx, double, centre != 0 ? z.rows.count : count * 3 / 2 + 1);
    if (!column.values) return column;
    if (centre != 0) {
        for (sp_index i = 0; i < column.count; i++) column.values[i] = -centre * gain;
        for (sp_index e = 0; e < count; e++) column.values[rows[e]] = (1 - centre) * gain;
        return column;
    }
    column.rows = (int32_t *)(column.values + count);
    for (sp_index e = 0; e < count; e++) {
        column.values[e] = gain;
        column.rows[e] = rows[e];
    }
    return column;
}

static sp_column fetch_column(sp_context *ctx, sp_view z, workspace *work, sp_index j) {
    const sp_codes *x = as_codes(z.matrix);
    sp_index f = part_of(x, j);
    if (f == x->n_parts) return indicator(ctx, z, j, NULL, 0);
    if (f >= x->n_factors) {
        const double *values = sp_numbers_of(x, f);
        sp_column column = {SP_NEW(ctx, double, z.rows.count), NULL, z.rows.count};
        for (sp_index i = 0; column.values && i < column.count; i++)
            column.values[i] = (values[sp_selected(z.rows, i)] - z.centre[j]) * z.gain[j];
        return column;
    }
    if (!work->indices[f].rows) work->indices[f] = index_levels(ctx, x, z.rows, f);
    if (ctx->status) return (sp_column){0};
    const int32_t *end = work->indices[f].ends + (j - x->first[f]);
    return indicator(ctx, z, j, work->indices[f].rows + end[-1], end[0] - end[-1]);
}

static void fetch(sp_context *ctx, sp_view z, sp_selection columns, sp_column *out) {
    workspace *work = workspace_of(ctx, z);
    for (sp_index c = 0; work && c < columns.count; c++) {
        out[c] = fetch_column(ctx, z, work, sp_selected(columns, c));
        sp_poll(ctx, sp_column_cost(out[c]));
    }
}

static void products(sp_context *ctx, sp_view z, sp_selection columns, sp_vectors v,
                     sp_index n_vectors, double *out) {
    workspace *work = workspace_of(ctx, z);
    for (sp_index k = 0; k < n_vectors && !ctx->status; k++) {
        transposed_times(ctx, as_codes(z.matrix), z.rows, z.centre, v[k], work->by_level,
                         work->by_feature);
        for (sp_index c = 0; c < columns.count; c++) {
            sp_index j = sp_selected(columns, c);
            out[k * columns.count + c] = work->by_feature[j] * z.gain[j];
        }
    }
}

static sp_matrix_costs costs(const sp_matrix *x, sp_index n_rows) {
    double n_entries = (double)n_rows * (double)as_codes(x)->n_parts;
    return (sp_matrix_costs){.pass = 4 * n_entries + 16.0 * (double)x->n_columns,
                             .listed = INFINITY,
                             .cross_speedup = 1};
}

/* Adds one part's terms on a block of rows. */
INLINE void add_part(const sp_codes *x, sp_index f, sp_selection rows, const double *restrict coef,
                     sp_index count, double *restrict out) {
    coef += x->first[f] * count;
    for (sp_index i = 0; i < rows.count; i++, out += count) {
        if (f >= x->n_factors) {
            double value = sp_numbers_of(x, f)[sp_selected(rows, i)];
            for (sp_index k = 0; k < count; k++) out[k] += value * coef[k];
            continue;
        }
        sp_index code = sp_codes_of(x, f)[sp_selected(rows, i)];
        for (sp_index k = 0; code >= 0 && k < count; k++) out[k] += coef[code * count + k];
    }
}

void sp_codes_add_product(sp_context *ctx, const sp_codes *x, sp_selection rows, const double *coef,
                          sp_index count, double *out) {
    enum { CACHED = 2048 }; /* numbers of `out` */
    sp_index depth = 1 + CACHED / SP_MAX(count, 1);
    for (sp_index first = 0; first < rows.count; first += depth) {
        sp_selection block = sp_part(rows, first, depth);
        for (sp_index f = 0; f < x->n_parts; f++) {
            if (count == 1) {
                add_part(x, f, block, coef, 1, out + first);
            } else {
                add_part(x, f, block, coef, count, out + first * count);
            }
        }
        if (sp_poll(ctx, (double)(depth * count * x->n_parts))) return;
    }
}

static const sp_matrix_ops OPS = {
    .fingerprint = fingerprint,
    .survey = survey,
    .covariance = sp_covariance_by_table,
    .fetch = fetch,
    .products = products,
    .costs = costs,
};

sp_codes sp_codes_new(sp_index n_rows, sp_index n_columns, sp_index n_factors, sp_index n_parts,
                      const int16_t *codes, const double *numbers, const sp_index *first,
                      const sp_index *width) {
    sp_matrix base = {&OPS, n_rows, n_columns, .has_sparse_columns = true};
    return (sp_codes){base, n_factors, n_parts, codes, numbers, first, width};
}
