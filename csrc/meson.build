# SciPy 1.18 may be built on a BLAS with 64-bit integers.
blas_int = run_command(py, '-c', '''
import pathlib, scipy
header = pathlib.Path(scipy.__file__).with_name("linalg") / "cython_blas.pxd"
lines = [line for line in header.read_text().splitlines() if line.endswith(" blas_int")]
print("int" if lines in ([], ["ctypedef int blas_int"]) else "int64_t")
''', check: true).stdout().strip()

# Fused multiply-adds appear only where the source asks for them.
kernel_args = ['-DSP_BLAS_INT=' + blas_int] + cc.get_supported_arguments('-ffp-contract=off')
kernel_include = include_directories('.')

simd_sources = files(
  'simd/bytes.c',
  'simd/elementary.c',
  'simd/mixtures.c',
  'simd/flows.c',
  'simd/outer.c',
  'simd/products.c',
  'simd/screening.c',
  'simd/singles.c',
  'simd/table.c',
  'simd/tiles.c',
  'simd/transpose.c',
)

variants = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  flags = cc.get_argument_syntax() == 'msvc' ? ['/arch:AVX2'] : ['-mavx2', '-mfma']
  variants += {'avx2': flags + ['-DSP_USE_AVX2']}
elif host_machine.cpu_family() == 'aarch64'
  variants += {'neon': ['-DSP_USE_NEON']}
endif

simd_libraries = []
dispatch_args = []
foreach variant, flags : variants
  simd_libraries += static_library(
    'simd_' + variant,
    simd_sources,
    c_args: kernel_args + flags + ['-DSP_VARIANT=' + variant],
    gnu_symbol_visibility: 'hidden',
  )
  dispatch_args += '-DSP_HAVE_' + variant.to_upper()
endforeach

kernel_sources = files(
  'base/context.c',
  'descent/active_set.c',
  'descent/certificate.c',
  'descent/classes.c',
  'descent/coordinate.c',
  'descent/dual_face.c',
  'descent/face.c',
  'descent/forecast.c',
  'descent/gap.c',
  'descent/hessian.c',
  'descent/model.c',
  'descent/newton.c',
  'descent/path.c',
  'descent/projected_step.c',
  'descent/refit.c',
  'descent/screen.c',
  'descent/strategy.c',
  'descent/sweep.c',
  'descent/working_set.c',
  'design/columns.c',
  'design/scan.c',
  'design/sketch.c',
  'lars/direction.c',
  'lars/lars.c',
  'lars/record.c',
  'lars/regression.c',
  'lars/stagewise.c',
  'lars/watch.c',
  'linalg/anderson.c',
  'fused/chain.c',
  'fused/chain_path.c',
  'fused/events.c',
  'fused/forest.c',
  'fused/graph.c',
  'fused/guess.c',
  'fused/max_flow.c',
  'fused/settle.c',
  'graphical/sweep.c',
  'groups/block.c',
  'groups/descent.c',
  'groups/dual.c',
  'groups/dual_factor.c',
  'groups/dual_pass.c',
  'groups/dual_step.c',
  'groups/hessian.c',
  'groups/newton.c',
  'groups/penalty.c',
  'groups/screen.c',
  'linalg/cholesky.c',
  'linalg/mixtures.c',
  'linalg/triangle.c',
  'loss/concordance.c',
  'loss/cox.c',
  'loss/loss.c',
  'loss/multinomial.c',
  'matrix/column.c',
  'matrix/column_square.c',
  'matrix/covariance.c',
  'matrix/dense.c',
  'matrix/dense_covariance.c',
  'matrix/dense_read.c',
  'matrix/sparse.c',
  'simd/dispatch.c',
  'trend/active_set.c',
  'trend/basis.c',
  'trend/spline.c',
  'trend/stiff.c',
)

kernels = declare_dependency(
  link_with: static_library(
    'kernels',
    kernel_sources,
    c_args: kernel_args + dispatch_args,
    link_with: simd_libraries,
    gnu_symbol_visibility: 'hidden',
  ),
  compile_args: kernel_args,
  include_directories: kernel_include,
  dependencies: cc.find_library('m', required: false),
)
