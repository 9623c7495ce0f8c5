/* One pass over the rows for all lanes. A panel stays in cache from Zβ to Zᵀr. */
#include "folds/folds.h"

void sp_store_panel(sp_context *ctx, const sp_panels *panels, sp_index t, const double *values) {
    sp_index size = panels->width * panels->depth;
    ctx->simd->split_halves(size, values, panels->high + t * size, panels->low + t * size);
}

/* The lanes that have the rows of a panel, with their coefficients in some columns. */
typedef struct {
    sp_index count, *lanes;
    double *coef, **gradient;
} present;

static present present_new(sp_context *ctx, const sp_fold_lanes *lanes, sp_index width) {
    return (present){0, SP_NEW(ctx, sp_index, lanes->count),
                     SP_NEW(ctx, double, lanes->count *width), SP_NEW(ctx, double *, lanes->count)};
}

/* Moves on to panel t. False if its lanes are those of the panel before. */
static bool update_present(present *p, const sp_panels *panels, const sp_fold_lanes *lanes,
                           sp_index t, sp_halves x) {
    if (t > 0 && panels->blocks[t - 1] == panels->blocks[t]) return false;
    p->count = 0;
    for (sp_index k = 0; k < lanes->count; k++) {
        if (lanes->left_out[k] == panels->blocks[t]) continue;
        for (sp_index c = 0; c < x.count; c++)
            p->coef[p->count * x.count + c] = lanes->coef[k * panels->width + x.columns[c]];
        p->gradient[p->count] = lanes->gradient + k * panels->width;
        p->lanes[p->count++] = k;
    }
    return true;
}

static sp_halves columns_of(const sp_panels *panels, sp_index t, const sp_index *columns,
                            sp_index count) {
    sp_index size = panels->width * panels->depth, ahead = t + 1 < panels->count ? size : 0;
    return (sp_halves){
        panels->high + t * size, panels->low + t * size, columns, count, panels->depth, ahead};
}

static double *rows_of(const sp_panels *panels, const sp_fold_lanes *lanes, sp_index lane,
                       sp_index t, int kind) {
    sp_index place = (lanes->slots[lane] * panels->count + t) * SP_FOLD_KINDS + kind;
    return lanes->rows + place * panels->depth;
}

/* The loss on the rows from `first`, so that its scratch space stays in cache. */
static sp_loss loss_from(const sp_loss *loss, sp_index first) {
    sp_loss part = *loss;
    part.data.y += first;
    part.data.weights += first;
    return part;
}

static void fetch_rows(sp_context *ctx, const sp_panels *panels, const sp_fold_lanes *lanes,
                       sp_index lane, sp_index t) {
    sp_index size = SP_FOLD_KINDS * panels->depth * (sp_index)sizeof *lanes->rows;
    if (t < panels->count) ctx->simd->fetch_ahead(rows_of(panels, lanes, lane, t, 0), size);
}

/* Lists the columns in which some lane has a coefficient. */
static sp_index list_used(const sp_fold_lanes *lanes, sp_index width, sp_index *used) {
    sp_index count = 0;
    for (sp_index j = 0; j < width; j++) {
        bool is_used = false;
        for (sp_index k = 0; k < lanes->count; k++) is_used |= lanes->coef[k * width + j] != 0;
        if (is_used) used[count++] = j;
    }
    return count;
}

/* Between the lanes' vectors, so that they do not crowd one set of the cache. */
enum { GAP = 16 };

void sp_exact_pass(sp_context *ctx, const sp_loss *loss, const sp_panels *panels,
                   const sp_fold_lanes *lanes) {
    sp_index width = panels->width, depth = panels->depth, length = SP_FOLD_KINDS * depth;
    present p = present_new(ctx, lanes, width);
    sp_index *used = SP_NEW(ctx, sp_index, width), *all = SP_NEW(ctx, sp_index, width);
    double *first_column = SP_NEW(ctx, double, depth);
    double *room = SP_NEW(ctx, double, lanes->count *(length + GAP));
    double **eta = SP_NEW(ctx, double *, lanes->count);
    double **residual = SP_NEW(ctx, double *, lanes->count);
    if (ctx->status) return;
    sp_index n_used = list_used(lanes, width, used);
    for (sp_index j = 0; j < width; j++) all[j] = j;
    for (sp_index k = 0; k < lanes->count; k++) {
        eta[k] = room + k * (length + GAP);
        residual[k] = eta[k] + depth;
    }

    for (sp_index t = 0; t < panels->count; t++) {
        sp_index first = panels->starts[t], count = panels->starts[t + 1] - first;
        sp_halves x = columns_of(panels, t, used, n_used);
        update_present(&p, panels, lanes, t, x);
        for (sp_index k = 0; k < p.count; k++) {
            sp_zero(eta[k], length);
            if (loss->data.offset) sp_assign(eta[k], loss->data.offset + first, count);
        }
        ctx->simd->exact_combine(x, p.coef, eta, p.count);
        sp_loss part = loss_from(loss, first);
        for (sp_index i = 0; i < count; i++) first_column[i] = x.high[i];
        for (sp_index k = 0; k < p.count; k++) {
            lanes->loss[p.lanes[k]] += part.evaluate(ctx, &part, 0, count, eta[k], residual[k]);
            lanes->curvature[p.lanes[k]] += ctx->simd->dot(count, first_column, part.latest);
            sp_assign(rows_of(panels, lanes, p.lanes[k], t, SP_FOLD_ETA), eta[k], length);
        }
        ctx->simd->exact_cross(columns_of(panels, t, all, width), residual, p.count, p.gradient);
        if (sp_poll(ctx, (double)(count * p.count * (n_used + width)))) return;
    }
}

void sp_rough_pass(sp_context *ctx, const sp_loss *loss, const sp_panels *panels,
                   const sp_fold_lanes *lanes, const sp_index *columns, sp_index n_columns) {
    sp_index depth = panels->depth;
    present p = present_new(ctx, lanes, n_columns);
    float *steps = SP_NEW(ctx, float, lanes->count *n_columns);
    float *room = SP_NEW(ctx, float, lanes->count *(depth + GAP));
    float **changes = SP_NEW(ctx, float *, lanes->count); /* of η, and then of the residual */
    double *eta = SP_NEW(ctx, double, depth), *residual = SP_NEW(ctx, double, depth);
    if (ctx->status) return;
    for (sp_index k = 0; k < lanes->count; k++) changes[k] = room + k * (depth + GAP);

    for (sp_index t = 0; t < panels->count; t++) {
        sp_index first = panels->starts[t], count = panels->starts[t + 1] - first;
        sp_halves x = columns_of(panels, t, columns, n_columns);
        if (update_present(&p, panels, lanes, t, x)) {
            for (sp_index c = 0; c < p.count * n_columns; c++) steps[c] = (float)p.coef[c];
        }
        sp_singles_clear((sp_singles){room, p.count, depth + GAP});
        ctx->simd->rough_combine(x, steps, changes, p.count);
        sp_loss part = loss_from(loss, first);
        for (sp_index k = 0; k < p.count; k++) {
            const double *old_eta = rows_of(panels, lanes, p.lanes[k], t, SP_FOLD_ETA);
            const double *old_residual = rows_of(panels, lanes, p.lanes[k], t, SP_FOLD_RESIDUAL);
            ctx->simd->add_singles(count, old_eta, changes[k], eta);
            fetch_rows(ctx, panels, lanes, p.lanes[k], t + 1);
            part.evaluate(ctx, &part, 0, count, eta, residual);
            ctx->simd->single_differences(count, residual, old_residual, changes[k]);
        }
        ctx->simd->rough_cross(x, changes, p.count, p.gradient);
        if (sp_poll(ctx, (double)(count * p.count * n_columns))) return;
    }
}
