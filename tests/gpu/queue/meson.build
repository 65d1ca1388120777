executable('gpu-messages', 'messages.cpp', dependencies: queue_harness)
