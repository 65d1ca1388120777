if 'mlx5' not in built_modules
  subdir_done()
endif

model_sources = files('model/adapter.cpp', 'model/counters.cpp', 'model/hooks.cpp',
  'model/kernel.cpp', 'model/packets.cpp')
mlx5_model = shared_library('mlx5-model', model_sources, dependencies: [libmnl, threads])

mlx5_objects = [built_modules['mlx5'].extract_all_objects(recursive: false), rdma_device_objects]
mlx5_libraries = modules['mlx5']['dependencies']
executable('mlx5-tests', 'rings_test.cpp', 'wire_test.cpp', objects: mlx5_objects,
  link_with: mlx5_model, dependencies: [wire_conformance, mlx5_libraries, gtest_main],
  override_options: quick_to_build)
executable('costs', 'costs.cpp', objects: mlx5_objects, link_with: mlx5_model,
  dependencies: [core, mlx5_libraries])
