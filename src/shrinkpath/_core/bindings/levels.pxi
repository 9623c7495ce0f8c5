# The elastic net on a matrix of codes.

cdef extern from "matrix/cross_table.h" nogil:
    ctypedef struct sp_cross_table:
        pass
    ctypedef struct sp_margins:
        pass
    ctypedef struct sp_table_moments:
        sp_index size, n_first
        const sp_index *feature
    sp_cross_table sp_cross_table_new(sp_context *, const sp_codes *, sp_selection,
                                      const double *centre, const void *extra, sp_index n_extra)
    sp_margins sp_cross_table_weigh(sp_context *, sp_cross_table *, const double *weights)
    sp_table_moments sp_cross_table_moments(const sp_cross_table *, const sp_margins *)
    void sp_write_moments(sp_context *, sp_table_moments, double *mean, double *rows)

cdef extern from "levels/levels.h" nogil:
    ctypedef struct sp_level_problem:
        sp_design design
        sp_response response
        const double *mean
        const double *sd
        const double *l1_factor
        const double *l2_factor
        double l1_ratio, tol, saturated_loss, response_size
        double largest_lambda, sigma, free_trace
        bint is_patient
    ctypedef struct sp_level_point:
        double intercept, loss, kkt, mean_curvature, largest_gradient
    ctypedef struct sp_levels:
        pass
    sp_levels *sp_levels_begin(sp_context *, const sp_level_problem *, double lam, double intercept,
                               const double *coef)
    bint sp_levels_take_as_null(sp_levels *, sp_level_point *, sp_level_problem *completed)
    bint sp_levels_solve(sp_levels *, double lam, sp_level_point *, double *coef)
    sp_table_moments sp_levels_moments(sp_levels *)
    double sp_levels_residual_rms(sp_levels *)


ctypedef fused narrow_code:
    signed char
    int16_t


def count_codes(const narrow_code[::1] codes, sp_index n_labels):
    counts = np.zeros(n_labels, np.int64)
    cdef int64_t[::1] sums = counts
    cdef sp_index i
    for i in range(codes.shape[0]):
        if not 0 <= codes[i] < n_labels:
            raise ValueError(f"the code {codes[i]} has no label")
        sums[codes[i]] += 1
    return counts


cdef read_moments(Call call, sp_table_moments m):
    mean, rows = np.empty(m.size), np.zeros((m.size - m.n_first, m.size))
    cdef double *to_mean = floats(mean)
    cdef double *to_rows = floats(rows.ravel())
    with call, nogil:
        sp_write_moments(&call.ctx, m, to_mean, to_rows)
    return copy_out(m.feature, m.size, np.int64), mean, rows


def table_moments(Matrix x not None, rows, const double[::1] weights, const double[::1] centre):
    assert x.coded is not None
    cdef sp_selection chosen = select(rows, x.matrix.n_rows)
    cdef sp_cross_table table
    cdef sp_margins margins
    cdef sp_table_moments moments
    cdef Call call = Call()
    with call, nogil:
        table = sp_cross_table_new(&call.ctx, &x.codes, chosen, &centre[0], NULL, 0)
        margins = sp_cross_table_weigh(&call.ctx, &table, &weights[0])
        moments = sp_cross_table_moments(&table, &margins)
    return read_moments(call, moments)


cdef class LevelSolver:
    cdef Call call
    cdef sp_levels *solver
    cdef sp_index n_features
    cdef object keep_alive

    def __cinit__(
        self, Design design not None, Response response not None, *, mean, sd, l1_factor, l2_factor,
        double l1_ratio, double tol, double saturated_loss, double response_size,
        double largest_lambda, double sigma, double free_trace, bint is_patient, double lam,
        double intercept, const double[::1] coef,
    ):
        self.keep_alive = (design, response, mean, sd, l1_factor, l2_factor)
        self.n_features = design.design.n_features
        cdef sp_level_problem problem = sp_level_problem(
            design.design, response.response, floats(mean), floats(sd), floats(l1_factor),
            floats(l2_factor), l1_ratio, tol, saturated_loss, response_size, largest_lambda, sigma,
            free_trace, is_patient,
        )
        self.call = Call()
        with self.call, nogil:
            self.solver = sp_levels_begin(&self.call.ctx, &problem, lam, intercept, &coef[0])

    def take_as_null(self):
        cdef sp_level_point p
        cdef sp_level_problem q
        if sp_levels_take_as_null(self.solver, &p, &q):
            return q.largest_lambda, p.loss, q.free_trace, q.sigma, p.mean_curvature, p.largest_gradient

    def solve(self, double lam):
        """β and the fields of sp_level_point, or None."""
        coef = np.zeros(self.n_features)
        cdef double *out = floats(coef)
        cdef sp_level_point p
        cdef bint is_proved
        with self.call, nogil:
            is_proved = sp_levels_solve(self.solver, lam, &p, out)
        if is_proved:
            return coef, p.intercept, p.loss, p.kkt, p.mean_curvature, p.largest_gradient

    def table_moments(self):
        cdef sp_table_moments moments
        with self.call, nogil:
            moments = sp_levels_moments(self.solver)
        return read_moments(self.call, moments)

    def residual_rms(self):
        cdef double rms
        with self.call, nogil:
            rms = sp_levels_residual_rms(self.solver)
        return rms
