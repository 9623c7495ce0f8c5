# Least angle regression and forward stagewise.

cdef extern from "lars/lars.h" nogil:
    ctypedef struct sp_regression:
        sp_design design
        const double *factor
        double sigma
        const double *y
        const double *weights
        const double *mean
        const double *null_products
    ctypedef enum sp_lars_method:
        SP_LAR
        SP_LASSO
        SP_STAGEWISE
    ctypedef struct sp_lars_options:
        sp_lars_method method
        bint positive
        sp_index max_steps, max_rank
        double lambda_min, tol
    ctypedef struct sp_lars_path:
        sp_index n_knots, n_values, n_events
        void *knots
        sp_index *features
        double *values
        void *events
    sp_lars_path sp_lars(sp_context *, const sp_regression *, sp_lars_options)

cdef extern from "lars/stagewise.h" nogil:
    ctypedef struct sp_steps:
        sp_index n_steps
        void *steps
        bint has_settled
        double drift
    sp_steps sp_stagewise(sp_context *, const sp_regression *, double size, sp_index max_steps)

cdef extern from "design/rounding.h" nogil:
    double sp_gradient_noise(double size)
    double sp_gradient_floor(double size)


# Per unit of size, for the solvers that are written in Python.
GRADIENT_NOISE = sp_gradient_noise(1)
GRADIENT_FLOOR = sp_gradient_floor(1)

cdef dict LARS_METHODS = {"lar": SP_LAR, "lasso": SP_LASSO, "stagewise": SP_STAGEWISE}

# The fields of sp_knot and sp_step.
KNOT = np.dtype(
    [(name, "f8") for name in ("lambda", "intercept", "deviance_ratio", "kkt")]
    + [("is_stationary", "i4"), ("converged", "i4"), ("end", "i8")]
)
cdef object STEP = np.dtype(
    [("feature", "i4"), ("level", "i4"), ("deviance_ratio", "f8"), ("sign", "i8")]
)


cdef class Regression:
    cdef sp_regression data
    cdef object keep_alive

    def __cinit__(self, Design design not None, Response response, factor, double sigma, mean,
                  null_products):
        self.keep_alive = (design, response, factor, mean, null_products)
        self.data.design = design.design
        self.data.factor = floats(factor)
        self.data.sigma = sigma
        if response is not None:
            self.data.y = response.response.y
            self.data.weights = response.response.weights
            self.data.mean = floats(mean)
            self.data.null_products = floats(null_products)

    def lars(self, str method, bint positive, sp_index max_steps, sp_index max_rank,
             double lambda_min, double tol):
        cdef sp_lars_options options = sp_lars_options(
            LARS_METHODS[method], positive, max_steps, max_rank, lambda_min, tol
        )
        cdef Call call = Call()
        cdef sp_lars_path path
        with call, nogil:
            path = sp_lars(&call.ctx, &self.data, options)
        return (
            copy_out(path.knots, path.n_knots, KNOT),
            copy_out(path.features, path.n_values, np.int64),
            copy_out(path.values, path.n_values, np.float64),
            copy_out(path.events, 3 * path.n_events, np.int64).reshape(-1, 3),
        )

    def stagewise(self, double size, sp_index max_steps):
        cdef Call call = Call()
        cdef sp_steps path
        with call, nogil:
            path = sp_stagewise(&call.ctx, &self.data, size, max_steps)
        return copy_out(path.steps, path.n_steps, STEP), path.has_settled, path.drift
