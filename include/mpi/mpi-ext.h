/* tagwire's extensions of MPI. mpi.h includes this. */
#include "mpi.h"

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

/* Fault tolerance (ULFM). A death has one error class, under both of its names. */
#define MPIX_ERR_PROC_FAILED MPI_ERR_PROC_ABORTED
#define MPIX_ERR_PROC_FAILED_PENDING 102
#define MPIX_ERR_REVOKED 103

TW_MPI(int, MPIX_Comm_revoke, (MPI_Comm comm));
TW_MPI(int, MPIX_Comm_is_revoked, (MPI_Comm comm, int* flag));
TW_MPI(int, MPIX_Comm_agree, (MPI_Comm comm, int* flag));
TW_MPI(int, MPIX_Comm_iagree, (MPI_Comm comm, int* flag, MPI_Request* request));
TW_MPI(int, MPIX_Comm_shrink, (MPI_Comm comm, MPI_Comm* newcomm));
TW_MPI(int, MPIX_Comm_ishrink, (MPI_Comm comm, MPI_Comm* newcomm, MPI_Request* request));
TW_MPI(int, MPIX_Comm_get_failed, (MPI_Comm comm, MPI_Group* failedgrp));
TW_MPI(int, MPIX_Comm_ack_failed, (MPI_Comm comm, int num_to_ack, int* num_acked));
TW_MPI(int, MPIX_Comm_failure_ack, (MPI_Comm comm));
TW_MPI(int, MPIX_Comm_failure_get_acked, (MPI_Comm comm, MPI_Group* failedgrp));

#ifdef __cplusplus
}
#endif

/* NOLINTEND */

#endif
