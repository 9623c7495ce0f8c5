# Long LAPACK calls that NumPy lacks, and for which SciPy's own wrappers hold the GIL.

cdef extern from "linalg/blas.h":
    ctypedef int sp_blas_int

# Only the C header knows the width of LAPACK's integers, so the calls go through these types.
ctypedef sp_blas_int *ints
ctypedef void (*dgeqp3)(ints, ints, double *, ints, ints, double *, double *, ints,
                        ints) noexcept nogil
ctypedef void (*dgesvd)(char *, char *, ints, ints, double *, ints, double *, double *, ints,
                        double *, ints, double *, ints, ints) noexcept nogil


def qr_pivots(matrix):
    """The order of the columns in a QR factorization with pivoting."""
    cdef double[::1, :] a = np.array(matrix, dtype=np.float64, order="F")
    cdef sp_blas_int m = a.shape[0], n = a.shape[1], room = 66 * n + 64, info
    order = np.zeros(n, dtype=f"i{sizeof(sp_blas_int)}")
    cdef unsigned char[::1] pivots = order.view(np.uint8)
    cdef double[::1] tau = np.empty(n), work = np.empty(room)
    with nogil:
        (<dgeqp3><void *>cython_lapack.dgeqp3)(
            &m, &n, &a[0, 0], &m, <ints>&pivots[0], &tau[0], &work[0], &room, &info
        )
    return order.astype(np.int64) - 1


def svd_by_iteration(matrix):
    """U, d and Vᵀ of a matrix that is not wide, by the QR iteration."""
    cdef double[::1, :] a = np.array(matrix, dtype=np.float64, order="F")
    cdef sp_blas_int m = a.shape[0], n = a.shape[1], room = n * n + 128 * (m + n), info
    left, values, right = np.empty((m, n), order="F"), np.empty(n), np.empty((n, n), order="F")
    cdef double[::1, :] u = left, vt = right
    cdef double[::1] d = values, work = np.empty(room)
    cdef char thin = b"S"
    with nogil:
        (<dgesvd><void *>cython_lapack.dgesvd)(
            &thin, &thin, &m, &n, &a[0, 0], &m, &d[0], &u[0, 0], &m, &vt[0, 0], &n, &work[0],
            &room, &info
        )
    if info:
        raise np.linalg.LinAlgError("the SVD did not converge")
    return left, values, right
