/* tagwire's extensions of MPI. mpi.h includes this. */
#ifndef TAGWIRE_MPI_EXT_H
#define TAGWIRE_MPI_EXT_H

/* This header is C, and other libraries have fixed its names. NOLINTBEGIN */

#ifdef __cplusplus
extern "C" {
#endif

#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 0

/* 1 if buffers in such a GPU's memory can be used in this process, and otherwise 0. */
__attribute__((visibility("default"))) int MPIX_Query_cuda_support(void);
__attribute__((visibility("default"))) int MPIX_Query_rocm_support(void);
__attribute__((visibility("default"))) int MPIX_Query_hip_support(void);

#ifdef __cplusplus
}
#endif

/* NOLINTEND */

#endif
