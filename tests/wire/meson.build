# What every wire must do. A program links it, and instantiates WireConformance with its factory.
wire_conformance = declare_dependency(
  link_whole: static_library('wire-conformance', 'conformance.cpp',
    dependencies: [core, gtest], override_options: quick_to_build),
  dependencies: [core, gtest],
)

executable('udp-wire-tests', 'udp_test.cpp',
  dependencies: [wire_conformance, gtest_main], override_options: quick_to_build)
