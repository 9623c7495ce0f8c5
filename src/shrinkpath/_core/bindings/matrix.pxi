# The user's X, and the passes that summarize it.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer

cdef extern from "design/survey.h" nogil:
    ctypedef enum sp_element:
        SP_FLOAT64
        SP_FLOAT32
        SP_FLOAT16
        SP_INT64
        SP_INT32
        SP_INT16
        SP_INT8
        SP_UINT64
        SP_UINT32
        SP_UINT16
        SP_UINT8
    ctypedef struct sp_matrix:
        sp_index n_rows, n_columns
        const void *values
        sp_element element
        sp_index row_stride, column_stride
        const int64_t *starts
        const int32_t *entry_rows
    ctypedef struct sp_selection:
        const sp_index *list
        sp_index first, count
    ctypedef struct sp_summary:
        double *shift
        double *mean
        double *fingerprint
        double *low
        double *high
    ctypedef struct sp_block_scaling:
        const double *row_gain
        const double *shift
        const double *remainder
        const double *column_gain
    ctypedef struct sp_sketch:
        pass

    bint sp_is_own_sketch(const sp_matrix *)
    sp_sketch sp_sketch_new(sp_context *, const sp_matrix *)
    void sp_matrix_pack(const sp_matrix *, sp_selection, sp_selection, double *, sp_index)
    bint sp_matrix_pack_scaled(const sp_matrix *, sp_selection, sp_selection, sp_block_scaling,
                               double *)
    void sp_matrix_add_product(sp_context *, const sp_matrix *, const double *, double *)
    void sp_fingerprint(sp_context *, const sp_matrix *, sp_selection, double *)
    void sp_survey(sp_context *, const sp_matrix *, sp_selection, const double *weights,
                   const double *r, sp_summary, double *variance, double *products, sp_sketch *)
    void sp_covariance(sp_context *, const sp_matrix *x, const sp_matrix *y, sp_selection,
                       const double *weights, sp_summary, double *covariance)

cdef extern from "design/sparse_square.h" nogil:
    void sp_add_sparse_square(sp_context *, const sp_matrix *, double *)


ELEMENT_TYPES = {
    np.dtype(np.float64): SP_FLOAT64,
    np.dtype(np.float32): SP_FLOAT32,
    np.dtype(np.float16): SP_FLOAT16,
    np.dtype(np.int64): SP_INT64,
    np.dtype(np.int32): SP_INT32,
    np.dtype(np.int16): SP_INT16,
    np.dtype(np.int8): SP_INT8,
    np.dtype(np.uint64): SP_UINT64,
    np.dtype(np.uint32): SP_UINT32,
    np.dtype(np.uint16): SP_UINT16,
    np.dtype(np.uint8): SP_UINT8,
    np.dtype(np.bool_): SP_UINT8,
}


cdef sp_selection select(chosen, sp_index count_of_all) except *:
    if isinstance(chosen, range):
        return sp_selection(NULL, chosen.start, len(chosen))
    return sp_selection(indices(chosen), 0, count_of_all if chosen is None else len(chosen))


cdef sp_summary summary_in(double[:, ::1] table) noexcept:
    return sp_summary(&table[0, 0], &table[1, 0], &table[2, 0], &table[3, 0], &table[4, 0])


cdef class Sketch:
    cdef Call owner
    cdef Matrix source
    cdef sp_sketch sketch


cdef class Matrix:
    cdef sp_matrix matrix
    cdef Py_buffer view
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] entry_rows

    def __cinit__(self, values):
        self.matrix.n_rows, self.matrix.n_columns = values.shape
        if isinstance(values, np.ndarray):
            self.matrix.element = ELEMENT_TYPES[values.dtype]
            self.matrix.row_stride = values.strides[0] // values.itemsize
            self.matrix.column_stride = values.strides[1] // values.itemsize
        else:
            # Our own indices: later edits to the caller's cannot send a kernel out of bounds.
            self.starts = values.indptr.astype(np.int64)
            self.entry_rows = values.indices.astype(np.int32)
            self.matrix.starts = &self.starts[0]
            self.matrix.entry_rows = &self.entry_rows[0]
            values = np.ascontiguousarray(values.data)
        PyObject_GetBuffer(values, &self.view, PyBUF_STRIDES)
        self.matrix.values = self.view.buf

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    @property
    def is_own_sketch(self):
        return sp_is_own_sketch(&self.matrix)

    def fingerprint(self, rows):
        cdef sp_selection chosen = select(rows, self.matrix.n_rows)
        result = np.empty(self.matrix.n_columns)
        cdef double *out = floats(result)
        cdef Call call = Call()
        with nogil:
            sp_fingerprint(&call.ctx, &self.matrix, chosen, out)
        call.check()
        return result

    def times(self, const double[::1] vector):
        result = np.zeros(self.matrix.n_rows)
        cdef double *out = floats(result)
        cdef Call call = Call()
        with nogil:
            sp_matrix_add_product(&call.ctx, &self.matrix, &vector[0], out)
        call.check()
        return result

    def half_square(self):
        half = np.zeros((self.matrix.n_rows, self.matrix.n_rows))
        cdef double *out = floats(half.ravel())
        cdef Call call = Call()
        with nogil:
            sp_add_sparse_square(&call.ctx, &self.matrix, out)
        call.check()
        return half

    def pack(self, rows, columns):
        cdef sp_selection down = select(rows, self.matrix.n_rows)
        cdef sp_selection across = select(columns, self.matrix.n_columns)
        block = np.empty((down.count, across.count))
        cdef double *out = floats(block.ravel())
        with nogil:
            sp_matrix_pack(&self.matrix, down, across, out, across.count)
        return block

    def pack_scaled(self, rows, columns, row_gain, shift, remainder, column_gain):
        cdef sp_selection down = select(rows, self.matrix.n_rows)
        cdef sp_selection across = select(columns, self.matrix.n_columns)
        cdef sp_block_scaling scaling = sp_block_scaling(
            floats(row_gain), floats(shift), floats(remainder), floats(column_gain)
        )
        block = np.empty((down.count, across.count))
        cdef double *out = floats(block.ravel())
        cdef bint by_rows
        with nogil:
            by_rows = sp_matrix_pack_scaled(&self.matrix, down, across, scaling, out)
        return block if by_rows else block.reshape(across.count, down.count).T

    def survey(self, rows, const double[::1] weights, const double[::1] r, bint with_sketch):
        cdef sp_selection chosen = select(rows, self.matrix.n_rows)
        result = np.empty((7, self.matrix.n_columns))
        cdef double[:, ::1] table = result
        cdef sp_summary summary = summary_in(table)
        cdef Sketch sketch = None
        cdef sp_sketch *target = NULL
        if with_sketch:
            sketch = Sketch()
            sketch.owner = Call()
            sketch.sketch = sp_sketch_new(&sketch.owner.ctx, &self.matrix)
            sketch.source = self
            sketch.owner.check()
            target = &sketch.sketch
        cdef Call call = Call()
        with nogil:
            sp_survey(&call.ctx, &self.matrix, chosen, &weights[0], &r[0], summary,
                      &table[5, 0], &table[6, 0], target)
        call.check()
        return result[:5], result[5], result[6], sketch

    def covariance(self, Matrix y not None, rows, const double[::1] weights):
        cdef sp_selection chosen = select(rows, self.matrix.n_rows)
        width = self.matrix.n_columns + y.matrix.n_columns
        table, covariance = np.empty((5, width)), np.zeros((width, width))
        cdef sp_summary summary = summary_in(table)
        cdef double *out = floats(covariance.ravel())
        cdef Call call = Call()
        with nogil:
            sp_covariance(&call.ctx, &self.matrix, &y.matrix, chosen, &weights[0], summary, out)
        call.check()
        return table, covariance
