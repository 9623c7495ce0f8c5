/* Zᵀr with a proved radius: from X, its sketch, the last two passes, or the Gram matrix. */
#include "design/scan.h"

#include "base/routes.h"

/* Covers the rounding in this arithmetic itself. */
static const double ROUNDING = 1e-13;

/* What a listed column of the sketch costs, over one in a pass. */
static const double LISTED_SKETCH_COST = 1.5;

static sp_pass pass_new(sp_context *ctx, const sp_design *design) {
    sp_index n = design->rows.count;
    return (sp_pass){SP_NEW(ctx, double, design->n_features), SP_NEW(ctx, double, n),
                     SP_NEW(ctx, double, n)};
}

sp_scan sp_scan_new(sp_context *ctx, const sp_design *design, const double *weights) {
    sp_index p = design->n_features;
    sp_scan scan = {.design = design, .weights = weights};
    scan.gradient = SP_NEW(ctx, double, p);
    scan.previous = SP_NEW(ctx, double, p);
    scan.error = SP_NEW(ctx, double, p);
    scan.scratch = SP_NEW(ctx, double, p);
    if (!design->matrix) return scan;
    if (!sp_choose_shared(ctx, SP_SCAN_SKETCH, design->sketch != NULL, true)) return scan;
    const sp_sketch *sketch = design->sketch;
    scan.sketch = sketch;
    sp_index n = design->rows.count;
    scan.spread = SP_NEW(ctx, double, p);
    scan.origin = SP_NEW(ctx, double, p);
    scan.vector = SP_NEW(ctx, double, n);
    scan.sketched = SP_NEW(ctx, double, n);
    scan.anchor = pass_new(ctx, design);
    scan.rounded = SP_NEW(ctx, int16_t, sketch->bytes.n_rows);
    if (ctx->status) return scan;
    double rounding = ROUNDING * sqrt((double)n);
    for (sp_index j = 0; j < p; j++) {
        double spread = sketch->step[j] * design->gain[j];
        scan.spread[j] = spread;
        scan.origin[j] =
            (sketch->low[j] - design->centre[j]) * design->gain[j] - spread * sketch->low_level;
        scan.error[j] = spread * sqrt(sketch->squared_error[j]) +
                        rounding * (SP_TOP_LEVEL * spread + fabs(scan.origin[j]));
    }
    return scan;
}

static void exact_products(sp_context *ctx, sp_scan *scan, sp_selection features, const double *r,
                           double *out) {
    sp_view z = sp_design_view(scan->design, &scan->workspace);
    z.matrix->ops->products(ctx, z, features, &r, 1, out);
    scan->a = scan->b = 0;
}

void sp_scan_exact(sp_context *ctx, sp_scan *scan, const double *r, const double *known) {
    const sp_design *design = scan->design;
    sp_index p = design->n_features;
    if (known) {
        for (sp_index j = 0; j < p; j++) scan->gradient[j] = known[j] * design->gain[j];
        scan->a = scan->b = 0;
    } else {
        exact_products(ctx, scan, sp_range(0, p), r, scan->gradient);
    }
    if (scan->sketch) {
        sp_assign(scan->anchor.products, scan->gradient, p);
        sp_assign(scan->anchor.vector, r, design->rows.count);
    }
}

/* With r = θ·r₀ + d + δ, where d is unit times 16-bit integers, and z = origin + spread·level + e,
 * zᵀr = θ·zᵀr₀ + origin·Σd + spread·levelᵀd + [eᵀd + zᵀδ],
 * and the bracket is at most ‖e‖‖d‖ + ‖δ/√w‖. */
static void sketch_products(sp_context *ctx, sp_scan *scan, sp_selection features, const double *r,
                            double *out) {
    const sp_design *design = scan->design;
    sp_index n = design->rows.count;
    const double *r0 = scan->anchor.vector;
    double square = ctx->simd->dot(n, r0, r0);
    double theta = square > 0 ? ctx->simd->dot(n, r, r0) / square : 0;
    double largest = 1e-290; /* so that the unit has an inverse */
    double *d = scan->sketched;
    for (sp_index i = 0; i < n; i++) {
        d[i] = r[i] - theta * r0[i];
        largest = SP_MAX(largest, fabs(d[i]));
    }
    double unit = largest / INT16_MAX;
    double gain = 1 / unit;
    double missed = 0;
    int64_t total = 0;
    for (sp_index i = 0; i < n; i++) {
        double exact = SP_MAX(d[i] * gain, -INT16_MAX); /* which also disposes of a NaN */
        int16_t level = (int16_t)((int32_t)(exact + 32768.5) - 32768);
        scan->rounded[sp_selected(design->rows, i)] = level;
        total += level;
        missed += (exact - level) * (exact - level) / scan->weights[i];
        d[i] = unit * level;
        scan->vector[i] = theta * r0[i] + d[i];
    }
    sp_sketch_multiply(ctx, scan->sketch, features, scan->rounded, out);
    for (sp_index c = 0; c < features.count; c++) {
        sp_index j = sp_selected(features, c);
        out[c] = unit * (scan->spread[j] * out[c] + scan->origin[j] * (double)total) +
                 theta * scan->anchor.products[j];
    }
    scan->a = sqrt(ctx->simd->dot(n, d, d));
    scan->b = unit * sqrt(missed);
}

static void estimate(sp_context *ctx, sp_scan *scan, sp_selection features, const double *r,
                     double *out) {
    (scan->sketch ? sketch_products : exact_products)(ctx, scan, features, r, out);
}

void sp_scan_estimate(sp_context *ctx, sp_scan *scan, const double *r) {
    estimate(ctx, scan, sp_range(0, scan->design->n_features), r, scan->gradient);
}

void sp_gram_products(sp_context *ctx, const sp_design *design, const sp_index *features,
                      const double *weight, sp_index count, bool with_y, double *out) {
    enum { BATCH = 64 };
    sp_index p = design->n_features;
    for (sp_index j = 0; j < p; j++) out[j] = with_y ? sp_gram_row(design, p)[j] : 0;
    for (sp_index first = 0; first < count; first += BATCH) {
        const double *rows[BATCH];
        double scaled[BATCH];
        sp_index size = SP_MIN(BATCH, count - first);
        for (sp_index c = 0; c < size; c++) {
            rows[c] = sp_gram_row(design, features[first + c]);
            scaled[c] = weight[first + c] * design->gain[features[first + c]];
        }
        ctx->simd->combine(p, rows, size, scaled, out);
        if (sp_poll(ctx, (double)(p * size))) return;
    }
    for (sp_index j = 0; j < p; j++) out[j] *= design->gain[j];
}

void sp_scan_gram(sp_context *ctx, sp_scan *scan, const sp_index *features, const double *weight,
                  sp_index count, const double *wanted) {
    const sp_design *design = scan->design;
    sp_index p = design->n_features, n_wanted = 0;
    for (sp_index j = 0; j < p; j++) n_wanted += wanted[j] < INFINITY;
    /* The Gram matrix is symmetric, so read whichever rows are fewer. */
    if (count <= n_wanted) {
        sp_gram_products(ctx, design, features, weight, count, true, scan->gradient);
        return;
    }
    double *by_feature = scan->scratch;
    sp_zero(by_feature, p);
    for (sp_index c = 0; c < count; c++)
        by_feature[features[c]] = weight[c] * design->gain[features[c]];
    for (sp_index j = 0; j < p; j++) {
        double product = sp_gram_row(design, p)[j];
        if (wanted[j] < INFINITY) product += ctx->simd->dot(p, sp_gram_row(design, j), by_feature);
        scan->gradient[j] = product * design->gain[j];
    }
    sp_poll(ctx, (double)(p * n_wanted));
}

void sp_scan_advance(sp_scan *scan) {
    double *latest = scan->gradient;
    scan->gradient = scan->previous;
    scan->previous = latest;
}

sp_index sp_scan_flag(sp_context *ctx, const sp_scan *scan, sp_flag_rule rule, sp_index *flagged) {
    sp_estimates estimates = {.part = {scan->gradient, scan->gradient},
                              .share = {1, 0},
                              .gradient = scan->gradient,
                              .previous = scan->previous,
                              .error = scan->error,
                              .a = scan->a,
                              .b = scan->b};
    return ctx->simd->flag(scan->design->n_features, &estimates, &rule, flagged);
}

/* Keeps the latest estimates, which are of all features at r, as the latest pass. */
static void remember_pass(sp_context *ctx, sp_scan *scan, const double *r) {
    const sp_design *design = scan->design;
    sp_pass pass = scan->recent[1];
    if (!pass.products) pass = pass_new(ctx, design);
    if (ctx->status) return;
    sp_assign(pass.products, scan->gradient, design->n_features);
    sp_assign(pass.vector, scan->sketch ? scan->vector : r, design->rows.count);
    if (scan->sketch) sp_assign(pass.sketched, scan->sketched, design->rows.count);
    scan->recent[1] = scan->recent[0];
    scan->recent[0] = pass;
    scan->screens = 1;
    scan->spent = 1;
}

/* Estimates from s·p + t·q, the combination of the last two passes that is nearest to r in the
 * norm ‖·/√w‖. A slight ridge keeps s and t bounded. */
static sp_estimates extrapolate(const sp_scan *scan, const double *r) {
    const sp_pass *p = &scan->recent[0];
    const sp_pass *q = scan->recent[1].products ? &scan->recent[1] : p;
    sp_index n = scan->design->rows.count;
    double pp = 0, pq = 0, qq = 0, pr = 0, qr = 0;
    for (sp_index i = 0; i < n; i++) {
        double inverse = 1 / scan->weights[i];
        double u = p->vector[i] * inverse;
        double v = q->vector[i] * inverse;
        pp += u * p->vector[i];
        pq += u * q->vector[i];
        qq += v * q->vector[i];
        pr += u * r[i];
        qr += v * r[i];
    }
    pp *= 1 + 1e-8;
    qq *= 1 + 1e-8;
    double t = (qr - pq / pp * pr) / (qq - pq / pp * pq);
    double s = (pr - t * pq) / pp;
    /* A denormal weight has no inverse, and a radius of NaN would clear every feature. */
    double size = fabs(s) * sqrt(pp) + fabs(t) * sqrt(qq);
    if (!isfinite(size)) s = t = size = 0;
    double sketched = 0, missed = 0;
    for (sp_index i = 0; i < n; i++) {
        double d = s * p->sketched[i] + t * q->sketched[i];
        double delta = r[i] - s * p->vector[i] - t * q->vector[i];
        sketched += d * d;
        missed += delta * (delta / scan->weights[i]);
    }
    return (sp_estimates){.part = {p->products, q->products},
                          .share = {s, t},
                          .gradient = scan->gradient,
                          .previous = scan->previous,
                          .error = scan->error,
                          .a = sqrt(sketched),
                          .b = sqrt(missed) * (1 + 1e-6) + ROUNDING * size};
}

/* What a listed column costs, over one in a pass; ∞ if only a pass is possible. */
static double listed_cost(const sp_scan *scan) {
    if (!scan->sketch) return sp_design_costs(scan->design).listed;
    return scan->sketch->by_row ? INFINITY : LISTED_SKETCH_COST;
}

static void estimate_listed(sp_context *ctx, sp_scan *scan, const double *r, const sp_index *list,
                            sp_index count) {
    estimate(ctx, scan, (sp_selection){list, 0, count}, r, scan->scratch);
    for (sp_index c = 0; c < count; c++) scan->gradient[list[c]] = scan->scratch[c];
}

void sp_scan_estimate_some(sp_context *ctx, sp_scan *scan, const double *r, const sp_index *list,
                           sp_index count) {
    bool is_cheaper = listed_cost(scan) * (double)count < (double)scan->design->n_features;
    if (sp_choose_shared(ctx, SP_RESCAN_LISTED, listed_cost(scan) < INFINITY, is_cheaper)) {
        estimate_listed(ctx, scan, r, list, count);
    } else {
        sp_scan_estimate(ctx, scan, r);
    }
}

bool sp_scan_estimate_many(sp_context *ctx, sp_scan *scan, sp_vectors r, sp_index n_residuals,
                           sp_selection features, sp_scan_result *out) {
    enum { CACHED_BYTES = 1 << 20, LEAST_COLUMNS = 512 }; /* the latter repay rounding r again */
    if (!scan->sketch || scan->sketch->by_row) return false;
    sp_index width = SP_MAX(CACHED_BYTES / scan->sketch->bytes.n_rows, LEAST_COLUMNS);
    double a = scan->a, b = scan->b;
    for (sp_index first = 0; first < features.count && !ctx->status; first += width) {
        sp_selection part = sp_part(features, first, width);
        for (sp_index k = 0; k < n_residuals; k++) {
            sketch_products(ctx, scan, part, r[k], scan->scratch);
            for (sp_index c = 0; c < part.count; c++)
                out[k].gradient[sp_selected(part, c)] = scan->scratch[c];
            out[k].a = scan->a;
            out[k].b = scan->b;
        }
    }
    scan->a = a;
    scan->b = b;
    return true;
}

sp_index sp_scan_screen(sp_context *ctx, sp_scan *scan, const double *r, sp_flag_rule rule,
                        sp_index *flagged) {
    sp_index p = scan->design->n_features;
    if (scan->recent[0].products) {
        sp_estimates estimates = extrapolate(scan, r);
        sp_index count = ctx->simd->flag(p, &estimates, &rule, flagged);
        /* The list grows from call to call. A new pass is due once it costs more than the average
         * since the last one, that pass included. */
        double cost = listed_cost(scan) * (double)count / (double)p;
        if (sp_choose_shared(ctx, SP_RESCAN_LISTED, true, cost * scan->screens < scan->spent)) {
            scan->screens++;
            scan->spent += cost;
            estimate_listed(ctx, scan, r, flagged, count);
            return count;
        }
    }
    sp_scan_estimate(ctx, scan, r);
    if (listed_cost(scan) < INFINITY) remember_pass(ctx, scan, r);
    return sp_scan_flag(ctx, scan, rule, flagged);
}
