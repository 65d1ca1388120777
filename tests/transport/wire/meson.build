# What every wire must do. A program links it, and instantiates WireConformance with its factory.
wire_conformance = declare_dependency(
  link_whole: static_library('wire-conformance', 'conformance.cpp',
    dependencies: [core, gtest], override_options: quick_to_build),
  dependencies: [core, gtest],
)
