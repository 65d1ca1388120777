executable('gpu-messages', 'messages.cpp', dependencies: queue_harness,
  override_options: quick_to_build)
