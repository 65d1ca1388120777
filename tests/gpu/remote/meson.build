executable('gpu-regions', 'regions.cpp',
  include_directories: all_headers, dependencies: queue_harness, override_options: unoptimized)
executable('gpu-windows', 'windows.cpp', dependencies: mpi_dep, override_options: unoptimized)
if ibverbs.found()
  shared_module('dma-buf-verbs', 'dma_buf_verbs.cpp', dependencies: ibverbs)
endif
