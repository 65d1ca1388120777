// GPU memory for tests, from whichever libcuda.so.1 there is: the model's or a real one.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "../../lib/cuda/api.hpp"
#include "model/control.hpp"

namespace tagwire::test {

inline void must(int result, const char* what) {
  if (result == cuda::success) return;
  std::fprintf(stderr, "%s failed with CUDA error %d\n", what, result);
  std::abort();
}

inline void* cuda_library() {
  static void* const library = dlopen(cuda::library_name, RTLD_NOW);
  must(library == nullptr ? -1 : 0, "loading libcuda.so.1");
  return library;
}

/// Starts CUDA at the first call.
inline const cuda::Api& cuda_api() {
  static const cuda::Api api = [] {
    cuda::Api loaded;
    if (const char* missing = loaded.load(cuda_library())) must(-1, missing);
    must(loaded.cuInit(0), "cuInit");
    return loaded;
  }();
  return api;
}

/// Both are null on a real driver, where a test that needs them skips.
inline auto* model_fail() {
  return reinterpret_cast<decltype(cuda_model_fail)*>(dlsym(cuda_library(), "cuda_model_fail"));
}
inline auto* model_record() {
  return reinterpret_cast<decltype(cuda_model_record)*>(dlsym(cuda_library(), "cuda_model_record"));
}

/// Leaves no context current, so the library has to find its own.
class GpuBuffer {
 public:
  enum class Kind { device, managed, pooled };

  explicit GpuBuffer(std::size_t size, Kind kind = Kind::device, int device = 0) : size_(size) {
    must(api_.cuDevicePrimaryCtxRetain(&context_, device), "cuDevicePrimaryCtxRetain");
    in_context("an allocation", [&] {
      if (kind == Kind::managed)
        return api_.cuMemAllocManaged(&start_, size + 1, cuda::attach_global);
      if (kind == Kind::pooled) return api_.cuMemAllocAsync(&start_, size + 1, nullptr);
      return api_.cuMemAlloc_v2(&start_, size + 1);
    });
  }
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer() {
    in_context("cuMemFree", [&] { return api_.cuMemFree_v2(start_); });
  }

  [[nodiscard]] std::byte* data() const { return reinterpret_cast<std::byte*>(start_); }
  [[nodiscard]] std::size_t size() const { return size_; }
  void upload(const void* from, std::size_t bytes, std::size_t offset = 0) {
    in_context("an upload", [&] { return api_.cuMemcpyHtoD_v2(start_ + offset, from, bytes); });
  }
  void download(void* to, std::size_t bytes, std::size_t offset = 0) const {
    in_context("a download", [&] { return api_.cuMemcpyDtoH_v2(to, start_ + offset, bytes); });
  }
  template <class T = std::byte>
  [[nodiscard]] std::vector<T> contents() const {
    std::vector<T> all(size_ / sizeof(T));
    download(all.data(), all.size() * sizeof(T));
    return all;
  }

 private:
  /// Waits for the default stream only, so that it finishes no copy of the library's.
  template <class Call>
  void in_context(const char* what, const Call& call) const {
    cuda::Handle popped = nullptr;
    must(api_.cuCtxPushCurrent_v2(context_), "cuCtxPushCurrent");
    must(call(), what);
    must(api_.cuStreamSynchronize(nullptr), what);
    must(api_.cuCtxPopCurrent_v2(&popped), "cuCtxPopCurrent");
  }

  const cuda::Api& api_ = cuda_api();
  cuda::Handle context_ = nullptr;
  cuda::Pointer start_ = 0;
  std::size_t size_;
};

}  // namespace tagwire::test
