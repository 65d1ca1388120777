fuzz_targets = declare_dependency(
  link_whole: static_library('fuzz-targets', 'job.cpp', 'peers.cpp', 'regions.cpp',
    'targets.cpp',
    dependencies: core, override_options: quick_to_build),
  dependencies: core,
)
executable('fuzz-replay', 'replay.cpp', dependencies: fuzz_targets,
  override_options: quick_to_build)

# ./dev fuzz asks for it by name, in a build whose every object is instrumented.
if cpp.get_id() == 'clang'
  executable('fuzzer', dependencies: fuzz_targets, link_args: '-fsanitize=fuzzer',
    build_by_default: false)
endif
