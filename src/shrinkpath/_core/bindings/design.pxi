# The centred and scaled view of X that solvers work on.

cdef extern from "design/design.h" nogil:
    ctypedef struct sp_design:
        sp_index n_features
        const double *centre
        const double *gain
        const sp_matrix *matrix
        sp_selection rows
        const sp_sketch *sketch
        const double *gram
    sp_view sp_design_view(const sp_design *, void **workspace)


cdef class Design:
    cdef sp_design design
    cdef object keep_alive

    def __cinit__(self, centre, gain, Matrix matrix=None, rows=None, Sketch sketch=None, gram=None):
        self.keep_alive = (centre, gain, matrix, rows, sketch, gram)
        self.design.n_features = len(gain)
        self.design.centre = floats(centre)
        self.design.gain = floats(gain)
        if matrix is None:
            self.design.gram = floats(gram.reshape(-1))
        else:
            self.design.matrix = matrix.matrix
            self.design.rows = select(rows, matrix.matrix.n_rows)
            self.design.sketch = NULL if sketch is None else &sketch.sketch

    def products(self, const double[:, ::1] vectors):
        cdef sp_index count = vectors.shape[0], p = self.design.n_features
        cdef size_t[::1] addresses = np.empty(count, np.uintp)
        for k in range(count):
            addresses[k] = <size_t>&vectors[k, 0]
        result = np.empty((count, p))
        cdef double *out = floats(result.ravel())
        cdef void *workspace = NULL
        cdef Call call = Call()
        with call, nogil:
            self.design.matrix.ops.products(
                &call.ctx, sp_design_view(&self.design, &workspace), sp_selection(NULL, 0, p),
                <const double **>&addresses[0], count, out,
            )
        return result
