/* An ordinary program of CUDA's driver interface. With an argument, it reads device memory. */
#include <stdio.h>
#include <string.h>

#if __has_include(<cuda.h>)
#include <cuda.h>
#else
/* NOLINTBEGIN(readability-identifier-naming) */
typedef void* CUcontext;
typedef unsigned long long CUdeviceptr;
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(CUcontext* context, int device);
int cuCtxSetCurrent(CUcontext context);
int cuMemAlloc_v2(CUdeviceptr* block, size_t size);
int cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t size);
int cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t size);
int cuMemFree_v2(CUdeviceptr block);
/* NOLINTEND(readability-identifier-naming) */
#endif

#define TRY(call)                           \
  do {                                      \
    const int error = (call);               \
    if (error != 0) {                       \
      printf("%s gave %d\n", #call, error); \
      return 1;                             \
    }                                       \
  } while (0)

int main(int argc, char** argv) {
  char text[] = "there and back";
  CUcontext context = NULL;
  CUdeviceptr block = 0;
  TRY(cuInit(0));
  TRY(cuDevicePrimaryCtxRetain(&context, 0));
  TRY(cuCtxSetCurrent(context));
  TRY(cuMemAlloc_v2(&block, sizeof text));
  TRY(cuMemcpyHtoD_v2(block, text, sizeof text));
  if (argc > 1) printf("%s %c\n", argv[1], *(volatile char*)block);
  memset(text, 0, sizeof text);
  TRY(cuMemcpyDtoH_v2(text, block, sizeof text));
  TRY(cuMemFree_v2(block));
  puts(text);
  return 0;
}
