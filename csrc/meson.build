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
  'simd/class_tiles.c',
  'simd/codes.c',
  'simd/elementary.c',
  'simd/mixtures.c',
  'simd/flows.c',
  'simd/graphical.c',
  'simd/group_step.c',
  'simd/lane_sums.c',
  'simd/lane_sweeps.c',
  'simd/lanes.c',
  'simd/outer.c',
  'simd/panels.c',
  'simd/products.c',
  'simd/screening.c',
  'simd/singles.c',
  'simd/small_lasso.c',
  'simd/table.c',
  'simd/tableau.c',
  'simd/tiles.c',
  'simd/transpose.c',
)

variants = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  flags = cc.get_argument_syntax() == 'msvc' ? ['/arch:AVX2'] : ['-mavx2', '-mfma']
  # GCC does not align the stack for these vectors on Windows, so it must not assume so in a move.
  is_mingw = host_machine.system() == 'windows' and cc.get_id() == 'gcc'
  unaligned = '-Wa,-muse-unaligned-vector-move'
  if not is_mingw
    variants += {'avx2': flags + ['-DSP_USE_AVX2']}
  elif cc.has_argument(unaligned)
    variants += {'avx2': flags + ['-DSP_USE_AVX2', unaligned]}
  endif
  wide = ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mavx512vnni']
  # On Windows, MSVC's dialect lacks the builtin that detects AVX-512, and GCC's stack is as above.
  if host_machine.system() != 'windows' and cc.has_multi_arguments(wide)
    variants += {'avx512': variants['avx2'] + wide + ['-DSP_USE_AVX512']}
  endif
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
  'design/columns.c',
  'design/row_copy.c',
  'design/scan.c',
  'design/sketch.c',
  'lars/direction.c',
  'lars/lars.c',
  'lars/record.c',
  'lars/regression.c',
  'lars/stagewise.c',
  'lars/working_set.c',
  'linalg/anderson.c',
  'folds/model.c',
  'folds/pass.c',
  'fused/chain.c',
  'fused/chain_error.c',
  'fused/chain_path.c',
  'fused/decomposition.c',
  'fused/events.c',
  'fused/forest.c',
  'fused/graph.c',
  'fused/max_flow.c',
  'fused/projected_gradient.c',
  'graphical/certificate.c',
  'graphical/column.c',
  'graphical/components.c',
  'graphical/forecast.c',
  'graphical/inverse.c',
  'graphical/sweep.c',
  'levels/certificate.c',
  'levels/forecast.c',
  'levels/model.c',
  'levels/pass.c',
  'levels/steps.c',
  'linalg/cholesky.c',
  'linalg/mixtures.c',
  'linalg/triangle.c',
  'loss/concordance.c',
  'loss/cox.c',
  'loss/risk_sets.c',
  'loss/flat_tails.c',
  'loss/free_size.c',
  'loss/links.c',
  'loss/loss.c',
  'loss/multinomial.c',
  'matrix/code_pass.c',
  'matrix/codes.c',
  'matrix/column.c',
  'matrix/column_square.c',
  'matrix/covariance.c',
  'matrix/cross_table.c',
  'matrix/dense.c',
  'matrix/dense_covariance.c',
  'matrix/dense_read.c',
  'matrix/sparse.c',
  'matrix/sparse_kernel.c',
  'path/certificate.c',
  'path/forecast.c',
  'path/gap.c',
  'path/hessian.c',
  'path/ladder.c',
  'path/lanes.c',
  'path/lanes_anchor.c',
  'path/lanes_columns.c',
  'path/lanes_descent.c',
  'path/lanes_step.c',
  'path/model.c',
  'path/newton.c',
  'path/path.c',
  'path/refit.c',
  'path/screen.c',
  'path/targets.c',
  'path/working_set.c',
  'penalty/concave/escape.c',
  'penalty/concave/face.c',
  'penalty/concave/penalty.c',
  'penalty/constrained/minimize.c',
  'penalty/constrained/multipliers.c',
  'penalty/constrained/penalty.c',
  'penalty/constrained/screen.c',
  'penalty/group/batch.c',
  'penalty/group/batch_sweep.c',
  'penalty/group/block.c',
  'penalty/group/coordinate.c',
  'penalty/group/descent.c',
  'penalty/group/dual.c',
  'penalty/group/dual_factor.c',
  'penalty/group/dual_guess.c',
  'penalty/group/dual_pass.c',
  'penalty/group/dual_step.c',
  'penalty/group/newton.c',
  'penalty/group/outputs.c',
  'penalty/group/penalty.c',
  'penalty/group/screen.c',
  'penalty/l1/active_set.c',
  'penalty/l1/class_choice.c',
  'penalty/l1/class_factors.c',
  'penalty/l1/class_hessian.c',
  'penalty/l1/class_shifts.c',
  'penalty/l1/classes.c',
  'penalty/l1/coordinate.c',
  'penalty/l1/dual_system.c',
  'penalty/l1/penalty.c',
  'penalty/l1/projected_step.c',
  'penalty/l1/strategy.c',
  'penalty/l1/sweep.c',
  'penalty/l1/system.c',
  'quantile/certificate.c',
  'quantile/path.c',
  'quantile/pivot.c',
  'quantile/tableau.c',
  'quantile/vertex.c',
  'quantile/working_set.c',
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
