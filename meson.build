project(
  'shrinkpath',
  'c', 'cython',
  meson_version: '>=1.3',
  default_options: [
    'c_std=c11',
    'buildtype=release',
    'warning_level=2',
    # Released wheels turn the stable ABI on. Free-threaded Python could not build with it.
    'python.allow_limited_api=false',
  ],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

subdir('csrc')
subdir('src/shrinkpath/_core')

install_subdir(
  'src/shrinkpath',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_core/bindings'],
  exclude_files: ['_core/meson.build'],
)
