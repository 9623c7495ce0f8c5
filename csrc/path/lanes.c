/* The stretch of a path that is solved in lanes: when it starts, its Newton loop, and its end. */
#include "path/lanes.h"

static bool has_bounds(const sp_solver *s) {
    const sp_penalty *penalty = &s->problem.penalty;
    for (sp_index j = 0; penalty->lower && j < s->problem.design.n_features; j++) {
        if (isfinite(penalty->lower[j]) || isfinite(penalty->upper[j])) return true;
    }
    return false;
}

static bool is_possible(const sp_solver *s) {
    bool suits_loss = s->n_outputs == 1 && s->loss.by_rows && !s->loss.add_product;
    bool suits_data = s->is_sparse && s->n_rows <= INT32_MAX / SP_LANE_ROW;
    bool is_regular = s->has_deviance && !s->separated && s->mean_curvature > 0 &&
                      s->free_inflation <= MOST_LANE_INFLATION;
    bool suits_penalty = sp_is_l1_norm(s) && s->l1 > 0 && !s->reactions && !s->problem.is_inner;
    return suits_data && suits_loss && is_regular && suits_penalty && !has_bounds(s);
}

static bool goes_by_columns(const sp_solver *s) {
    sp_index p = s->problem.design.n_features;
    if (p > SP_MOST_COPIED_COLUMNS || sp_is_forced(s, SP_LANES_BY_COLUMNS)) return true;
    sp_index least_rows = s->is_quadratic ? LEAST_LANE_ROWS : LEAST_GLM_LANE_ROWS;
    return s->n_rows < least_rows * p && !sp_is_forced(s, SP_LANES_BY_ROWS);
}

/* Whether the λ from `first` to `last` are too far apart to share their columns. */
static bool are_far_apart(const sp_solver *s, double first, double last) {
    bool may_part = goes_by_columns(s) && !sp_is_forced(s, SP_LAMBDAS_IN_LANES);
    return may_part && last < WIDEST_LANES * first;
}

/* Of one product or sweep in all lanes, with the work on its vectors, at a support's order. */
static double product_cost(const sp_solver *s, sp_index order) {
    const sp_design *design = &s->problem.design;
    double growth = (double)(order + 1) / (double)(s->set.size + 1);
    if (goes_by_columns(s)) return LANE_SWEEP_COST * growth * s->set.pass_cost;
    return 2 * sp_design_costs(design).pass + (double)(16 * s->n_rows + 128 * design->n_features);
}

/* The products that eight λ may take: what they would cost singly, by a factor of this order or
 * at the rate of the last few. */
static double budget(const sp_solver *s, sp_index order) {
    if (sp_is_forced(s, SP_LAMBDAS_IN_LANES)) return MOST_LANE_BUDGET;
    double k = (double)order, factor = k * k * (FACTOR_SQUARE + FACTOR_CUBE * k);
    if (!s->is_quadratic) factor *= FACTOR_OF_GLM;
    double products = LEAST_LANE_BUDGET + SP_WAYS * factor / product_cost(s, order);
    double so_far = SP_WAYS * s->work_per_lambda / product_cost(s, order);
    return SP_MIN(SP_MAX(products, so_far), MOST_LANE_BUDGET);
}

/* Whether to solve the next of these `count` λ in lanes. */
bool sp_prefers_lanes(sp_solver *s, const double *lambdas, sp_index count, sp_limits limits) {
    if (count == 0 || lambdas[0] == 0 || s->ctx->status || !is_possible(s)) return false;
    /* The mean work of the last few λ. */
    double work = s->work_so_far > 0 ? s->ctx->work - s->work_so_far : 0;
    s->work_per_lambda += (work - s->work_per_lambda) / SWEEP_MEMORY;
    s->work_so_far = s->ctx->work;
    if (budget(s, s->set.size) < RETRY_GROWTH * s->failed_budget) return false;
    bool is_long =
        count >= SP_WAYS && lambdas[SP_WAYS - 1] > 0 && 4 * s->set.size <= limits.nonzero;
    is_long = is_long && !are_far_apart(s, s->lambda, lambdas[SP_WAYS - 1]);
    bool is_large = s->set.size >= LEAST_LANE_SET &&
                    s->set.pass_cost >= LEAST_LANE_SHARE * product_cost(s, s->set.size);
    if (goes_by_columns(s)) is_large = s->method == SP_BY_DESCENT;
    return sp_takes_route(s, SP_LAMBDAS_IN_LANES, SP_LAMBDAS_SINGLY, is_long && is_large);
}

/* Makes room for p columns, with the anchor's arrays in a new block of zeros. */
void sp_lanes_resize(sp_lanes *w, sp_index p) {
    sp_context *ctx = w->s->ctx;
    sp_lane_model *m = &w->model;
    sp_index size = (p + 1) * SP_WAYS;
    double **doubles[] = {&w->beta, &w->gradient, &w->last_beta, &w->sums, &w->squares};
    float **floats[] = {&m->beta,  &m->step, &m->rise,    &m->fall,     &m->diagonal,  &m->inverse,
                        &m->ridge, &m->mean, &m->urgency, &m->proximal, &m->direction, &m->product};
    SP_RESERVE(ctx, w->features, p);
    w->beta = SP_NEW(ctx, double, 5 * size);
    SP_RESERVE(ctx, m->beta, 12 * size);
    if (ctx->status) return;
    w->p = m->n_columns = p;
    for (int a = 1; a < 5; a++) *doubles[a] = w->beta + a * size;
    for (int a = 1; a < 12; a++) *floats[a] = m->beta + a * size;
}

static void begin_by_rows(sp_lanes *w) {
    sp_context *ctx = w->s->ctx;
    w->z = sp_row_copy_new(ctx, &w->s->columns, w->s->problem.intercept);
    w->tile = SP_NEW(ctx, double, (SP_TILE_ROWS * SP_WAYS));
    w->values = SP_NEW(ctx, double, w->z.most_entries);
    sp_lanes_resize(w, w->s->problem.design.n_features);
    for (sp_index j = 0; j < w->p; j++) w->features[j] = w->column_of[j] = (int32_t)j;
}

static void begin_by_columns(sp_lanes *w) {
    sp_solver *s = w->s;
    sp_lane_columns *own = &w->columns;
    sp_index n = s->n_rows, p = s->problem.design.n_features;
    w->tile = SP_NEW(s->ctx, double, (n * SP_WAYS));
    own->weights = SP_NEW(s->ctx, double, (n * SP_WAYS));
    own->is_wanted = SP_NEW(s->ctx, bool, p);
    own->outlook = SP_NEW(s->ctx, double, 2 * p);
    own->descent.n_rows = n;
    own->descent.rows = SP_NEW(s->ctx, float, (n * SP_LANE_ROW));
    own->descent.change = SP_NEW(s->ctx, float, (n * SP_WAYS));
    sp_lanes_resize(w, 0);
    if (s->ctx->status) return;
    for (sp_index j = 0; j < p; j++) {
        own->is_wanted[j] =
            isinf(s->screen.threshold[j]) && !isinf(s->problem.penalty.l1_factor[j]);
        w->column_of[j] = -1;
    }
    sp_lanes_choose_columns(w);
}

/* With the solver's present point in every lane. */
static sp_lanes lanes_new(sp_solver *s) {
    sp_context *ctx = s->ctx;
    sp_lanes w = {.s = s, .by_columns = goes_by_columns(s)};
    sp_record_route(s, w.by_columns ? SP_LANES_BY_COLUMNS : SP_LANES_BY_ROWS);
    w.column_of = SP_NEW(ctx, int32_t, s->problem.design.n_features);
    w.weights = SP_NEW(ctx, float, (s->n_rows + SP_BAND) * SP_WAYS);
    w.panels = SP_NEW(ctx, double, 3 * SP_PANEL_ROWS * SP_WAYS);
    (w.by_columns ? begin_by_columns : begin_by_rows)(&w);
    if (ctx->status) return w;
    for (sp_index i = 0; i < s->set.size; i++) {
        sp_index j = s->set.variables[i].feature, c = j == SP_INTERCEPT ? w.p : w.column_of[j];
        for (int l = 0; l < SP_WAYS; l++) w.beta[c * SP_WAYS + l] = s->set.beta[i];
    }
    for (int l = 0; l < SP_WAYS; l++)
        w.lane[l] = (sp_lane){.lambda = s->lambda, .l1 = s->l1, .l2 = s->l2};
    sp_lanes_evaluate(&w, SP_NEW_DIAGONAL);
    sp_lanes_certify(&w);
    if (w.by_columns) sp_lanes_screen(&w);
    return w;
}

static void lanes_free(sp_lanes *w) {
    const sp_lane_columns *own = &w->columns;
    const sp_lane_descent *d = &own->descent;
    void *blocks[] = {w->features,  w->column_of, w->tile,       w->values, w->panels,
                      w->beta,      w->weights,   w->model.beta, own->z,    own->is_wanted,
                      own->outlook, own->weights, own->moves,    d->starts, d->offsets,
                      d->values,    d->rows,      d->change};
    for (size_t b = 0; b < sizeof blocks / sizeof *blocks; b++) sp_free(w->s->ctx, blocks[b]);
    sp_row_copy_free(w->s->ctx, &w->z);
}

enum { LAST = SP_LAST_LANE };

/* Each lane goes on from the last one, by multiples of that one's differences from its neighbour
 * and from the first. */
typedef struct {
    double of_step[SP_WAYS], of_span[SP_WAYS];
} forecast;

static void extrapolate(const sp_lanes *w, const forecast *f, double *array) {
    for (double *own = array; own <= array + w->p * SP_WAYS; own += SP_WAYS) {
        double last = own[LAST], step = last - own[LAST - 1], span = last - own[0];
        for (int l = 0; l < SP_WAYS; l++)
            own[l] = last + f->of_step[l] * step + f->of_span[l] * span;
    }
}

static forecast linear_forecast(const sp_lanes *w, const double *lambdas) {
    forecast f = {0};
    double last = w->lane[LAST].lambda, step = w->lane[LAST - 1].lambda - last;
    for (int l = 0; l < SP_WAYS && step > 0; l++)
        f.of_step[l] = SP_MIN((last - lambdas[l]) / step, SP_WAYS);
    return f;
}

/* Exact for a + b·λ + c·log λ. A GLM's coefficient goes like log λ where its column separates. */
static forecast curved_forecast(const sp_lanes *w, const double *lambdas) {
    forecast f;
    double last = w->lane[LAST].lambda;
    double step = w->lane[LAST - 1].lambda / last, span = w->lane[0].lambda / last;
    double reach = log(last / lambdas[LAST]);
    bool is_even = reach < LONGEST_CURVE * log(span) && reach < LONGEST_CURVE * SP_WAYS * log(step);
    if (!(is_even && log(span) > 2 * log(step))) return linear_forecast(w, lambdas);
    double determinant = (step - 1) * log(span) - (span - 1) * log(step);
    for (int l = 0; l < SP_WAYS; l++) {
        double x = lambdas[l] / last;
        f.of_step[l] = ((span - 1) * log(x) - (x - 1) * log(span)) / determinant;
        f.of_span[l] = ((x - 1) * log(step) - (step - 1) * log(x)) / determinant;
    }
    return f;
}

/* Gives each lane its λ, and the last lane's curvature. β and the gradient are extrapolated alike,
 * as in forecast.c, so the first model needs no anchor. `before` is the last lane's real point. */
static void move_on(sp_lanes *w, const double *lambdas, sp_lane *before) {
    const sp_solver *s = w->s;
    double ratio = s->problem.penalty.l1_ratio,
           tightening = SPARSE_TIGHTENING * sqrt(s->free_inflation);
    forecast line = linear_forecast(w, lambdas), none = {0};
    forecast ahead = s->is_quadratic ? line : curved_forecast(w, lambdas);
    sp_lane last = w->lane[LAST];
    for (int l = 0; l < SP_WAYS; l++) {
        sp_lane lane = {.lambda = lambdas[l], .loss = last.loss};
        lane.l1 = lane.lambda * ratio;
        lane.l2 = lane.lambda * (1 - ratio);
        lane.penalty = last.penalty * (lane.lambda / last.lambda);
        double least = SP_MIN(lane.l1 * s->screen.least_factor, s->sigma);
        lane.free_tolerance = AIMED_SHARE * s->problem.tol * least / tightening;
        w->lane[l] = before[l] = lane;
    }
    if (w->by_columns) sp_lanes_look_ahead(w, line.of_step[LAST], w->lane[LAST].l1);
    if (s->ctx->status) return;
    sp_assign(w->last_beta, w->beta, (w->p + 1) * SP_WAYS);
    extrapolate(w, &none, w->last_beta);
    extrapolate(w, &ahead, w->beta);
    extrapolate(w, &ahead, w->gradient);
    extrapolate(w, &none, w->sums);
    extrapolate(w, &none, w->squares);
    for (sp_index at = 0; !s->is_quadratic && at < s->n_rows * SP_WAYS; at += SP_WAYS) {
        for (int l = 0; l < LAST; l++) w->weights[at + l] = w->weights[at + LAST];
    }
    sp_lanes_certify(w);
}

/* Keeps a share of the step of each lane whose objective is above `before`. Says if there was one.
 */
static bool backtrack(sp_lanes *w, const sp_lane *before, double share) {
    bool has_risen = false;
    for (int l = 0; l < SP_WAYS; l++) {
        double noise = VALUE_NOISE * (fabs(before[l].loss) + before[l].penalty);
        double change = w->lane[l].loss + w->lane[l].penalty - before[l].loss - before[l].penalty;
        if (change <= noise || w->lane[l].is_proved) continue;
        for (sp_index at = l; at < (w->p + 1) * SP_WAYS; at += SP_WAYS)
            w->beta[at] = w->last_beta[at] + share * (w->beta[at] - w->last_beta[at]);
        has_risen = true;
    }
    return has_risen;
}

static bool are_proved(const sp_lanes *w) {
    bool is_proved = true;
    for (int l = 0; l < SP_WAYS; l++) is_proved &= w->lane[l].is_proved;
    return is_proved;
}

static double largest_kkt(const sp_lanes *w) {
    double kkt = 0;
    for (int l = 0; l < SP_WAYS; l++) kkt = SP_MAX(kkt, w->lane[l].kkt);
    return kkt;
}

/* The share of the violation that a step may leave. By columns, more may be yet to join. */
static double forcing_term(const sp_lanes *w, double kkt, bool is_first) {
    double share = LANE_FORCING * SP_MIN(kkt, 1);
    if (w->by_columns) return SP_MAX(share, HALF_PRECISION);
    if (!w->s->is_quadratic) return SP_MAX(share, LANE_PRECISION);
    return is_first && w->z.longest_column > LONG_LANE_COLUMN ? HALF_PRECISION : LANE_PRECISION;
}

/* Screens the features without a column, and makes sure that none of them violates. */
static void screen(sp_lanes *w) {
    if (!sp_lanes_screen(w) && are_proved(w)) return;
    if (!w->s->ctx->status) sp_lanes_choose_columns(w);
    if (!w->s->ctx->status) sp_lanes_certify(w);
}

/* Newton's method, from the model that `move_on` left. Returns whether it proved every lane. */
static bool solve_block(sp_lanes *w, sp_lane *before, double products) {
    const sp_solver *s = w->s;
    /* A GLM's first step tells early whether the products will run out. */
    w->products_left = s->is_quadratic ? products : FIRST_STEP_SHARE * products;
    bool takes_step = true, is_forecast = true;
    double kkt = 1;
    for (int anchors = 0; anchors < MOST_ANCHORS && !s->ctx->status; anchors++) {
        if (takes_step && !sp_lanes_step(w, forcing_term(w, kkt, anchors == 0))) return false;
        if (anchors == 0) w->products_left += products;
        bool was_far = kkt > FAR_VIOLATION;
        sp_renewal renewal = anchors == 0 || kkt > 1 ? SP_NEW_DIAGONAL : SP_NEW_WEIGHTS;
        sp_lanes_evaluate(w, s->is_quadratic || !was_far ? SP_OLD_WEIGHTS : renewal);
        if (s->ctx->status) return false;
        sp_lanes_certify(w);
        /* No part of the step from a forecast need help, so it is halved only once. */
        takes_step = !backtrack(w, before, is_forecast && anchors > 0 ? 0 : 0.5);
        is_forecast &= !takes_step;
        if (takes_step && w->by_columns && (was_far || are_proved(w))) screen(w);
        if (s->ctx->status) return false;
        kkt = largest_kkt(w);
        if (are_proved(w)) return true;
        if (!takes_step) continue;
        memcpy(before, w->lane, sizeof w->lane);
        sp_assign(w->last_beta, w->beta, (w->p + 1) * SP_WAYS);
    }
    return false;
}

/* Appends one lane's point as far as the limits allow, as sp_path_extend does. */
static void record(sp_lanes *w, int l, sp_path *path, sp_index n_lambdas, sp_limits limits) {
    sp_solver *s = w->s;
    const sp_lane *lane = &w->lane[l];
    sp_index start = path->points[path->n_points - 1].end, end = start;
    SP_RESERVE(s->ctx, path->positions, start + w->p);
    SP_RESERVE(s->ctx, path->values, start + w->p);
    if (s->ctx->status) return;
    for (sp_index j = 0; j < s->problem.design.n_features; j++) {
        if (w->column_of[j] < 0) continue;
        path->positions[end] = j;
        path->values[end] = w->beta[(sp_index)w->column_of[j] * SP_WAYS + l];
        end += path->values[end] != 0;
    }
    if (end - start > limits.nonzero) {
        path->stop = SP_TOO_MANY_NONZERO;
        return;
    }
    double explained = (s->null_value - lane->loss) / (s->null_value - s->problem.saturated_loss);
    path->intercepts[path->n_points] = w->beta[w->p * SP_WAYS + l];
    path->points[path->n_points++] = (sp_point){
        .kkt = lane->kkt, .deviance_ratio = SP_MIN(explained, 1), .end = end, .converged = true};
    if (sp_report_progress(s->ctx) || path->n_points == n_lambdas) return;
    if (sp_explains_enough(s, lane->loss, limits) && end - start >= limits.saturating_nonzero)
        path->stop = SP_DEVIANCE_EXPLAINED;
}

/* Whether the columns of points [first, end) are independent: all together, or in a lane each. */
static bool probe(sp_lanes *w, const sp_path *path, sp_index first, sp_index end, bool together) {
    bool *is_used = SP_NEW(w->s->ctx, bool, (w->p * SP_WAYS));
    if (!is_used) return false;
    for (sp_index i = first; i < end; i++) {
        for (sp_index e = path->points[i - 1].end; e < path->points[i].end; e++) {
            bool *own = is_used + path->positions[e] * SP_WAYS;
            for (int l = 0; l < SP_WAYS; l++) own[l] |= together || l == i - first;
        }
    }
    w->products_left = w->most_products * (together ? 1 : 2) + SP_WAYS;
    double residual = together ? SHARED_PROBE_RESIDUAL : SINGLE_PROBE_RESIDUAL;
    bool is_proved = sp_lanes_have_full_rank(w, is_used, residual);
    sp_free(w->s->ctx, is_used);
    return is_proved;
}

/* The lasso's df is a count at the points that this marks. Elsewhere it would take a factor. */
static void mark_independent(sp_lanes *w, sp_path *path, sp_index first) {
    bool is_proved = probe(w, path, first, path->n_points, true);
    for (sp_index end = path->n_points; end > first; end -= SP_WAYS) {
        sp_index start = SP_MAX(end - SP_WAYS, first);
        if (!is_proved && !probe(w, path, start, end, false)) return;
        for (sp_index i = start; i < end; i++) path->points[i].independent = true;
    }
}

/* Puts the solver at the path's last point, with no memory of those before. */
static void hand_back(sp_solver *s, const sp_path *path, double lambda) {
    sp_index last = path->n_points - 1, start = last ? path->points[last - 1].end : 0;
    sp_move_to(s, lambda, path->positions + start, path->values + start,
               path->points[last].end - start, path->intercepts + last);
    if (s->ctx->status) return;
    sp_model_renew(s);
    sp_screen_exact(s, 0, NULL);
    s->screen.n_candidates = 0;
    s->past.count = 0;
}

/* Extends the path from the solver's present point, which is its last, for as long as the lanes
 * prove their points soon enough. */
void sp_follow_in_lanes(sp_solver *s, const double *lambdas, sp_index n_lambdas, sp_limits limits,
                        sp_path *path) {
    sp_context *ctx = s->ctx;
    sp_index first = path->n_points, end = first;
    while (end < n_lambdas && lambdas[end] > 0) end++;
    sp_history_release(s);
    sp_free(ctx, s->block);
    s->block = NULL;
    sp_lanes w = lanes_new(s);
    while (path->n_points < end && !path->stop && !ctx->status) {
        /* The spare lanes repeat the present λ in the first block, which costs the least. */
        int spare = (int)(SP_WAYS - 1 - (end - path->n_points - 1) % SP_WAYS);
        double block[SP_WAYS];
        sp_lane before[SP_WAYS];
        for (int l = 0; l < SP_WAYS; l++)
            block[l] = lambdas[path->n_points + SP_MAX(l - spare, -1)];
        if (are_far_apart(s, w.lane[LAST].lambda, block[LAST])) break;
        move_on(&w, block, before);
        double products = budget(s, w.size);
        w.n_products = 0;
        if (!solve_block(&w, before, products)) {
            sp_record_route(s, SP_LAMBDAS_SINGLY);
            s->failed_budget = products;
            break;
        }
        w.most_products = SP_MAX(w.most_products, w.n_products);
        for (int l = spare; l < SP_WAYS && !path->stop && !ctx->status; l++)
            record(&w, l, path, n_lambdas, limits);
    }
    bool can_probe = s->l2 == 0 && !w.by_columns;
    if (can_probe && path->n_points > first && !ctx->status) mark_independent(&w, path, first);
    if (ctx->status) return;
    s->work_so_far = 0;
    lanes_free(&w);
    if (path->n_points > first) {
        hand_back(s, path, lambdas[path->n_points - 1]);
    } else {
        sp_evaluate(s); /* The lanes have overwritten its residual. */
    }
}
