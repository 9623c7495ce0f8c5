py.extension_module(
  '_native',
  'bindings/_native.pyx',
  dependencies: kernels,
  cython_args: ['--module-name', 'shrinkpath._core._native'],
  # Warnings are for our C; the rest of this module is Cython's.
  override_options: ['warning_level=1'],
  limited_api: '3.11',
  subdir: 'shrinkpath/_core',
  install: true,
)
