# The graphical lasso.

cdef extern from "graphical/sweep.h" nogil:
    double sp_graphical_sweep(sp_context *, sp_index p, const double *correlation, const double *u,
                              double *gram, double *coef)


def graphical_sweep(const double[:, ::1] correlation, const double[::1] u, double[:, ::1] gram,
                    double[:, ::1] coef):
    cdef Call call = Call()
    cdef double change
    with nogil:
        change = sp_graphical_sweep(
            &call.ctx, u.shape[0], &correlation[0, 0], &u[0], &gram[0, 0], &coef[0, 0]
        )
    call.check()
    return change
