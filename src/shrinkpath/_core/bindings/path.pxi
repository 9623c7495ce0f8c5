# The path solver.

cdef extern from "penalty/tables.h" nogil:
    ctypedef struct sp_penalty_ops:
        void *begin
    sp_penalty_ops sp_penalty_named(const char *name)

cdef extern from "path/path.h" nogil:
    ctypedef struct sp_groups:
        sp_index count
        const sp_index *of_feature
        const sp_index *starts
        const sp_index *members
    ctypedef struct sp_penalty:
        sp_penalty_ops ops
        double l1_ratio
        const double *l1_factor
        const double *l2_factor
        const double *lower
        const double *upper
        const double *spread
        sp_groups groups
        const double *parameters
    ctypedef struct sp_problem:
        sp_design design
        sp_response response
        sp_penalty penalty
        const double *intercept
        const double *null_products
        double saturated_loss, response_size, tol
        bint is_inner
        unsigned int forced_routes
    ctypedef struct sp_limits:
        sp_index nonzero, working_set
        double deviance_ratio
        sp_index saturating_nonzero
    ctypedef struct sp_path:
        sp_index n_points
        void *points
        sp_index *positions
        double *values
        double *intercepts
        int stop
        unsigned int routes
    ctypedef struct sp_remainder:
        double null_loss, residual_rms, mean_curvature, largest_gradient
    ctypedef struct sp_solver:
        pass

    sp_solver *sp_path_begin(sp_context *, const sp_problem *, double *largest_lambda)
    void sp_path_jump(sp_solver *, double lam, const sp_index *positions, const double *values,
                      sp_index count, const double *intercepts)
    sp_path sp_path_solve(sp_solver *, const double *lambdas, sp_index n_lambdas, sp_limits)
    sp_path sp_path_solve_targets(sp_solver *, double lam, const double *last_rows, sp_index count)
    double sp_path_free_fit(const sp_solver *, double *trace)
    sp_remainder sp_path_remainder(const sp_solver *)
    sp_path sp_path_refit(sp_solver *, const sp_index *starts, const sp_index *features,
                          sp_index n_supports)


# The fields of sp_point.
cdef object POINT = np.dtype(
    [("kkt", "f8"), ("deviance_ratio", "f8"), ("end", "i8")]
    + [(name, "?") for name in ("converged", "rank_deficient", "ill_conditioned", "separated", "independent")],
    align=True,
)


cdef class PathSolver:
    cdef Call call
    cdef sp_solver *solver
    cdef sp_index n_outputs
    cdef object keep_alive
    cdef readonly double largest_lambda

    def __cinit__(
        self, Design design not None, Response response, *, str table, parameters, groups,
        double l1_ratio, l1_factor, l2_factor, lower, upper, spread, intercept, null_products,
        double saturated_loss, double response_size, double tol, tick, unsigned int forced_routes,
    ):
        self.keep_alive = (
            design, response, parameters, groups, l1_factor, l2_factor, lower, upper, spread, intercept
        )
        of_feature, starts, members = groups or (None, None, None)
        cdef sp_problem problem
        problem.design = design.design
        self.n_outputs = 1
        if response is not None:
            problem.response = response.response
            self.n_outputs = response.response.n_outputs
        cdef sp_penalty_ops ops = sp_penalty_named(table.encode())
        if ops.begin == NULL:
            raise ValueError(f"sp_penalty_named knows no penalty {table!r}")
        problem.penalty = sp_penalty(
            ops, l1_ratio, floats(l1_factor), floats(l2_factor), floats(lower), floats(upper),
            floats(spread),
            sp_groups(len(starts) - 1 if groups else 0, indices(of_feature), indices(starts), indices(members)),
            floats(parameters),
        )
        problem.intercept = floats(intercept)
        problem.null_products = floats(null_products)
        problem.saturated_loss = saturated_loss
        problem.response_size = response_size
        problem.tol = tol
        problem.is_inner = False
        problem.forced_routes = forced_routes
        self.call = Call(tick)
        with self.call, nogil:
            self.solver = sp_path_begin(&self.call.ctx, &problem, &self.largest_lambda)

    def jump(self, double lam, const sp_index[::1] positions, const double[::1] values,
             const double[::1] intercepts):
        with self.call, nogil:
            sp_path_jump(self.solver, lam, &positions[0], &values[0], values.shape[0], &intercepts[0])

    def solve(self, const double[::1] lambdas, sp_index max_nonzero, sp_index largest_set,
              double max_deviance_ratio, sp_index saturating_nonzero):
        cdef sp_limits limits = sp_limits(
            max_nonzero, largest_set, max_deviance_ratio, saturating_nonzero
        )
        cdef sp_path path
        with nogil:
            path = sp_path_solve(self.solver, &lambdas[0], lambdas.shape[0], limits)
        return self.read(path)

    def solve_targets(self, double lam, const double[:, ::1] last_rows):
        cdef sp_path path
        with nogil:
            path = sp_path_solve_targets(self.solver, lam, &last_rows[0, 0], last_rows.shape[0])
        return self.read(path)

    def refit(self, const sp_index[::1] starts, const sp_index[::1] features):
        cdef sp_path path
        with nogil:
            path = sp_path_refit(self.solver, &starts[0], &features[0], starts.shape[0] - 1)
        return self.read(path)

    def free_fit(self):
        cdef double trace
        cdef double loss = sp_path_free_fit(self.solver, &trace)
        return loss, trace

    def remainder(self):
        cdef sp_remainder left = sp_path_remainder(self.solver)
        return left.null_loss, left.residual_rms, left.mean_curvature, left.largest_gradient

    cdef read(self, sp_path path):
        self.call.check()
        points = copy_out(path.points, path.n_points, POINT)
        cdef sp_index count = points["end"][path.n_points - 1] if path.n_points else 0
        return (
            points,
            copy_out(path.positions, count, np.int64),
            copy_out(path.values, count, np.float64),
            copy_out(path.intercepts, path.n_points * self.n_outputs, np.float64),
            path.stop,
            path.routes,
        )
