executable('damaging-bench', 'damaging_send.cpp',
  objects: tagwire_bench.extract_all_objects(recursive: false),
  dependencies: bench_deps,
)
