# Scores of held-out errors that are mixtures of a few terms.

cdef extern from "simd/simd.h" nogil:
    ctypedef struct sp_mixtures:
        const double *shares
        const double *terms
        sp_index n_rows, n_points, n_terms, n_targets

cdef extern from "linalg/mixtures.h" nogil:
    void sp_mixture_moments(sp_context *, const sp_mixtures *, const double *weights,
                            const double *scale, double *second, double *fourth)


def add_mixture_moments(
    const double[:, :, ::1] shares,
    const double[:, :, ::1] terms,
    const double[::1] weights,
    const double[::1] scale,
    double[:, ::1] second,
    double[:, ::1] fourth,
):
    cdef sp_mixtures mixtures = sp_mixtures(
        &shares[0, 0, 0], &terms[0, 0, 0],
        shares.shape[0], shares.shape[1], terms.shape[1], terms.shape[2],
    )
    cdef Call call = Call()
    with call, nogil:
        sp_mixture_moments(&call.ctx, &mixtures, &weights[0], &scale[0], &second[0, 0],
                           &fourth[0, 0])
