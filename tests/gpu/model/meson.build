# Without sanitizers, so that any program can load it.
shared_library('cuda', 'contexts.cpp', 'copies.cpp', 'memory.cpp', 'sharing.cpp',
  soversion: 1,
  dependencies: threads,
  cpp_args: '-fno-sanitize=all',
  link_args: ['-fno-sanitize=all', '-Wl,-Bsymbolic', '-Wl,-z,nodelete'],
  override_options: quick_to_build,
)

executable('model-tests', 'model_test.cpp', dependencies: gtest_main, override_options: unoptimized)
