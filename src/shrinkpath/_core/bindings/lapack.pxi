# BLAS and LAPACK without the GIL, which SciPy's own wrappers hold.

from cpython.buffer cimport PyBUF_F_CONTIGUOUS

LAPACK_INT = np.dtype(f"i{sizeof(sp_blas_int)}")

cdef enum:
    MOST_ARGUMENTS = 14

ctypedef void *ref
ctypedef void (*takes_5)(ref, ref, ref, ref, ref) noexcept nogil
ctypedef void (*takes_6)(ref, ref, ref, ref, ref, ref) noexcept nogil
ctypedef void (*takes_9)(ref, ref, ref, ref, ref, ref, ref, ref, ref) noexcept nogil
ctypedef void (*takes_10)(ref, ref, ref, ref, ref, ref, ref, ref, ref, ref) noexcept nogil
ctypedef void (*takes_12)(ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref) noexcept nogil
ctypedef void (*takes_14)(ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref,
                          ref) noexcept nogil

cdef dict ROUTINES = {
    ("dpotrf", 5): <size_t><void *>cython_lapack.dpotrf,
    ("dpotri", 5): <size_t><void *>cython_lapack.dpotri,
    ("dtrtri", 6): <size_t><void *>cython_lapack.dtrtri,
    ("dgeqp3", 9): <size_t><void *>cython_lapack.dgeqp3,
    ("dpstrf", 9): <size_t><void *>cython_lapack.dpstrf,
    ("dsyrk", 10): <size_t><void *>cython_blas.dsyrk,
    ("dtrtrs", 10): <size_t><void *>cython_lapack.dtrtrs,
    ("dtpqrt", 12): <size_t><void *>cython_lapack.dtpqrt,
    ("dgesvd", 14): <size_t><void *>cython_lapack.dgesvd,
    ("dgesvj", 14): <size_t><void *>cython_lapack.dgesvj,
}


cdef union scalar:
    sp_blas_int integer
    double real
    char letter


def call_fortran(str name, *arguments):
    """Passes each by reference. Arrays are in Fortran order, and outputs must be arrays."""
    cdef int count = len(arguments), i
    cdef void *routine = <void *><size_t>ROUTINES[name, count]
    cdef scalar scalars[MOST_ARGUMENTS]
    cdef ref a[MOST_ARGUMENTS]
    cdef Py_buffer view
    for i, value in enumerate(arguments):
        a[i] = &scalars[i]
        if isinstance(value, str):
            scalars[i].letter = ord(value)
        elif isinstance(value, float):
            scalars[i].real = value
        elif isinstance(value, int):
            scalars[i].integer = value
        else:
            PyObject_GetBuffer(value, &view, PyBUF_F_CONTIGUOUS)
            a[i] = view.buf
            PyBuffer_Release(&view)
    with nogil:
        if count == 5:
            (<takes_5>routine)(a[0], a[1], a[2], a[3], a[4])
        elif count == 6:
            (<takes_6>routine)(a[0], a[1], a[2], a[3], a[4], a[5])
        elif count == 9:
            (<takes_9>routine)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8])
        elif count == 10:
            (<takes_10>routine)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9])
        elif count == 12:
            (<takes_12>routine)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10],
                                a[11])
        else:
            (<takes_14>routine)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10],
                                a[11], a[12], a[13])


def clear_below_diagonal(double[::1, :] square):
    cdef Py_ssize_t i, j
    with nogil:
        for j in range(square.shape[1]):
            for i in range(j + 1, square.shape[0]):
                square[i, j] = 0
