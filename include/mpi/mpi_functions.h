/* The functions that tagwire has, with the signatures of the MPI standard. Include mpi.h instead.
 */
/* NOLINTBEGIN */

/* Start, end and the environment */
TW_MPI(int, MPI_Abi_get_info, (MPI_Info * info));
TW_MPI(int, MPI_Abi_get_version, (int* abi_major, int* abi_minor));
TW_MPI(int, MPI_Abort, (MPI_Comm comm, int errorcode));
TW_MPI(int, MPI_Alloc_mem, (MPI_Aint size, MPI_Info info, void* baseptr));
TW_MPI(int, MPI_Finalize, (void));
TW_MPI(int, MPI_Finalized, (int* flag));
TW_MPI(int, MPI_Free_mem, (void* base));
TW_MPI(int, MPI_Get_hw_resource_info, (MPI_Info * hw_info));
TW_MPI(int, MPI_Get_library_version, (char* version, int* resultlen));
TW_MPI(int, MPI_Get_processor_name, (char* name, int* resultlen));
TW_MPI(int, MPI_Get_version, (int* version, int* subversion));
TW_MPI(int, MPI_Init, (int* argc, char*** argv));
TW_MPI(int, MPI_Init_thread, (int* argc, char*** argv, int required, int* provided));
TW_MPI(int, MPI_Initialized, (int* flag));
TW_MPI(int, MPI_Is_thread_main, (int* flag));
TW_MPI(int, MPI_Pcontrol, (const int level, ...));
TW_MPI(int, MPI_Query_thread, (int* provided));
TW_MPI(double, MPI_Wtick, (void));
TW_MPI(double, MPI_Wtime, (void));

/* Sending, receiving and probing */
TW_MPI(int, MPI_Bsend,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm));
TW_MPI(int, MPI_Bsend_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm));
TW_MPI(int, MPI_Bsend_init,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Bsend_init_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Ibsend,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Ibsend_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Improbe,
       (int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message, MPI_Status* status));
TW_MPI(int, MPI_Imrecv,
       (void* buf, int count, MPI_Datatype datatype, MPI_Message* message, MPI_Request* request));
TW_MPI(int, MPI_Imrecv_c,
       (void* buf, MPI_Count count, MPI_Datatype datatype, MPI_Message* message,
        MPI_Request* request));
TW_MPI(int, MPI_Iprobe, (int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status));
TW_MPI(int, MPI_Irecv,
       (void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Irecv_c,
       (void* buf, MPI_Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Irsend,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Irsend_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Isend,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Isend_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Isendrecv,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
        void* recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Isendrecv_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest, int sendtag,
        void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int source, int recvtag,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Isendrecv_replace,
       (void* buf, int count, MPI_Datatype datatype, int dest, int sendtag, int source, int recvtag,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Isendrecv_replace_c,
       (void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int sendtag, int source,
        int recvtag, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Issend,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Issend_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Mprobe,
       (int source, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status));
TW_MPI(int, MPI_Mrecv,
       (void* buf, int count, MPI_Datatype datatype, MPI_Message* message, MPI_Status* status));
TW_MPI(int, MPI_Mrecv_c,
       (void* buf, MPI_Count count, MPI_Datatype datatype, MPI_Message* message,
        MPI_Status* status));
TW_MPI(int, MPI_Probe, (int source, int tag, MPI_Comm comm, MPI_Status* status));
TW_MPI(int, MPI_Recv,
       (void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
        MPI_Status* status));
TW_MPI(int, MPI_Recv_c,
       (void* buf, MPI_Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
        MPI_Status* status));
TW_MPI(int, MPI_Recv_init,
       (void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Recv_init_c,
       (void* buf, MPI_Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Rsend,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm));
TW_MPI(int, MPI_Rsend_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm));
TW_MPI(int, MPI_Rsend_init,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Rsend_init_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Send,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm));
TW_MPI(int, MPI_Send_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm));
TW_MPI(int, MPI_Send_init,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Send_init_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Sendrecv,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
        void* recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag, MPI_Comm comm,
        MPI_Status* status));
TW_MPI(int, MPI_Sendrecv_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest, int sendtag,
        void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int source, int recvtag,
        MPI_Comm comm, MPI_Status* status));
TW_MPI(int, MPI_Sendrecv_replace,
       (void* buf, int count, MPI_Datatype datatype, int dest, int sendtag, int source, int recvtag,
        MPI_Comm comm, MPI_Status* status));
TW_MPI(int, MPI_Sendrecv_replace_c,
       (void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int sendtag, int source,
        int recvtag, MPI_Comm comm, MPI_Status* status));
TW_MPI(int, MPI_Ssend,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm));
TW_MPI(int, MPI_Ssend_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm));
TW_MPI(int, MPI_Ssend_init,
       (const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Ssend_init_c,
       (const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
        MPI_Request* request));

/* Requests */
TW_MPI(int, MPI_Cancel, (MPI_Request * request));
TW_MPI(int, MPI_Request_free, (MPI_Request * request));
TW_MPI(int, MPI_Request_get_status, (MPI_Request request, int* flag, MPI_Status* status));
TW_MPI(int, MPI_Request_get_status_all,
       (int count, const MPI_Request array_of_requests[], int* flag,
        MPI_Status* array_of_statuses));
TW_MPI(int, MPI_Request_get_status_any,
       (int count, const MPI_Request array_of_requests[], int* indx, int* flag,
        MPI_Status* status));
TW_MPI(int, MPI_Request_get_status_some,
       (int incount, const MPI_Request array_of_requests[], int* outcount, int array_of_indices[],
        MPI_Status* array_of_statuses));
TW_MPI(int, MPI_Start, (MPI_Request * request));
TW_MPI(int, MPI_Startall, (int count, MPI_Request array_of_requests[]));
TW_MPI(int, MPI_Test, (MPI_Request * request, int* flag, MPI_Status* status));
TW_MPI(int, MPI_Testall,
       (int count, MPI_Request array_of_requests[], int* flag, MPI_Status* array_of_statuses));
TW_MPI(int, MPI_Testany,
       (int count, MPI_Request array_of_requests[], int* indx, int* flag, MPI_Status* status));
TW_MPI(int, MPI_Testsome,
       (int incount, MPI_Request array_of_requests[], int* outcount, int array_of_indices[],
        MPI_Status* array_of_statuses));
TW_MPI(int, MPI_Wait, (MPI_Request * request, MPI_Status* status));
TW_MPI(int, MPI_Waitall,
       (int count, MPI_Request array_of_requests[], MPI_Status* array_of_statuses));
TW_MPI(int, MPI_Waitany,
       (int count, MPI_Request array_of_requests[], int* indx, MPI_Status* status));
TW_MPI(int, MPI_Waitsome,
       (int incount, MPI_Request array_of_requests[], int* outcount, int array_of_indices[],
        MPI_Status* array_of_statuses));

/* Statuses */
TW_MPI(int, MPI_Get_count, (const MPI_Status* status, MPI_Datatype datatype, int* count));
TW_MPI(int, MPI_Get_count_c, (const MPI_Status* status, MPI_Datatype datatype, MPI_Count* count));
TW_MPI(int, MPI_Get_elements, (const MPI_Status* status, MPI_Datatype datatype, int* count));
TW_MPI(int, MPI_Get_elements_c,
       (const MPI_Status* status, MPI_Datatype datatype, MPI_Count* count));
TW_MPI(int, MPI_Get_elements_x,
       (const MPI_Status* status, MPI_Datatype datatype, MPI_Count* count));
TW_MPI(int, MPI_Status_get_error, (const MPI_Status* status, int* error));
TW_MPI(int, MPI_Status_get_source, (const MPI_Status* status, int* source));
TW_MPI(int, MPI_Status_get_tag, (const MPI_Status* status, int* tag));
TW_MPI(int, MPI_Status_set_cancelled, (MPI_Status * status, int flag));
TW_MPI(int, MPI_Status_set_elements, (MPI_Status * status, MPI_Datatype datatype, int count));
TW_MPI(int, MPI_Status_set_elements_c,
       (MPI_Status * status, MPI_Datatype datatype, MPI_Count count));
TW_MPI(int, MPI_Status_set_elements_x,
       (MPI_Status * status, MPI_Datatype datatype, MPI_Count count));
TW_MPI(int, MPI_Status_set_error, (MPI_Status * status, int error));
TW_MPI(int, MPI_Status_set_source, (MPI_Status * status, int source));
TW_MPI(int, MPI_Status_set_tag, (MPI_Status * status, int tag));
TW_MPI(int, MPI_Test_cancelled, (const MPI_Status* status, int* flag));

/* Collectives */
TW_MPI(int, MPI_Allgather,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Allgather_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Allgather_init,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Allgather_init_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Allgatherv,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
        const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Allgatherv_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype,
        MPI_Comm comm));
TW_MPI(int, MPI_Allgatherv_init,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
        const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm,
        MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Allgatherv_init_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype, MPI_Comm comm,
        MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Allreduce,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm));
TW_MPI(int, MPI_Allreduce_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm));
TW_MPI(int, MPI_Allreduce_init,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Allreduce_init_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Alltoall,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Alltoall_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Alltoall_init,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Alltoall_init_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Alltoallv,
       (const void* sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
        void* recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
        MPI_Comm comm));
TW_MPI(int, MPI_Alltoallv_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        MPI_Datatype sendtype, void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Alltoallv_init,
       (const void* sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
        void* recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Alltoallv_init_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        MPI_Datatype sendtype, void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Alltoallw,
       (const void* sendbuf, const int sendcounts[], const int sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const int recvcounts[], const int rdispls[],
        const MPI_Datatype recvtypes[], MPI_Comm comm));
TW_MPI(int, MPI_Alltoallw_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm));
TW_MPI(int, MPI_Alltoallw_init,
       (const void* sendbuf, const int sendcounts[], const int sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const int recvcounts[], const int rdispls[],
        const MPI_Datatype recvtypes[], MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Alltoallw_init_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Barrier, (MPI_Comm comm));
TW_MPI(int, MPI_Barrier_init, (MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Bcast, (void* buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm));
TW_MPI(int, MPI_Bcast_c,
       (void* buffer, MPI_Count count, MPI_Datatype datatype, int root, MPI_Comm comm));
TW_MPI(int, MPI_Bcast_init,
       (void* buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Bcast_init_c,
       (void* buffer, MPI_Count count, MPI_Datatype datatype, int root, MPI_Comm comm,
        MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Exscan,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm));
TW_MPI(int, MPI_Exscan_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm));
TW_MPI(int, MPI_Exscan_init,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Exscan_init_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Gather,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, int root, MPI_Comm comm));
TW_MPI(int, MPI_Gather_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm));
TW_MPI(int, MPI_Gather_init,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Gather_init_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Gatherv,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
        const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
        MPI_Comm comm));
TW_MPI(int, MPI_Gatherv_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype, int root,
        MPI_Comm comm));
TW_MPI(int, MPI_Gatherv_init,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
        const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root, MPI_Comm comm,
        MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Gatherv_init_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype, int root,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Iallgather,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Iallgather_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Iallgatherv,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
        const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Iallgatherv_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Iallreduce,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Iallreduce_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ialltoall,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ialltoall_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ialltoallv,
       (const void* sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
        void* recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ialltoallv_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        MPI_Datatype sendtype, void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ialltoallw,
       (const void* sendbuf, const int sendcounts[], const int sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const int recvcounts[], const int rdispls[],
        const MPI_Datatype recvtypes[], MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ialltoallw_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Ibarrier, (MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ibcast,
       (void* buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Ibcast_c,
       (void* buffer, MPI_Count count, MPI_Datatype datatype, int root, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Iexscan,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Iexscan_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Igather,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Igather_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Igatherv,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
        const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Igatherv_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype, int root,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_allgather,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_allgather_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_allgatherv,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
        const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_allgatherv_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_alltoall,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_alltoall_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_alltoallv,
       (const void* sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
        void* recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_alltoallv_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        MPI_Datatype sendtype, void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_alltoallw,
       (const void* sendbuf, const int sendcounts[], const MPI_Aint sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const int recvcounts[],
        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Ineighbor_alltoallw_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Ireduce,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ireduce_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        int root, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ireduce_scatter,
       (const void* sendbuf, void* recvbuf, const int recvcounts[], MPI_Datatype datatype,
        MPI_Op op, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ireduce_scatter_c,
       (const void* sendbuf, void* recvbuf, const MPI_Count recvcounts[], MPI_Datatype datatype,
        MPI_Op op, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ireduce_scatter_block,
       (const void* sendbuf, void* recvbuf, int recvcount, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Ireduce_scatter_block_c,
       (const void* sendbuf, void* recvbuf, MPI_Count recvcount, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Iscan,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Iscan_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Iscatter,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Iscatter_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Iscatterv,
       (const void* sendbuf, const int sendcounts[], const int displs[], MPI_Datatype sendtype,
        void* recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
        MPI_Request* request));
TW_MPI(int, MPI_Iscatterv_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint displs[],
        MPI_Datatype sendtype, void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root,
        MPI_Comm comm, MPI_Request* request));
TW_MPI(int, MPI_Neighbor_allgather,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_allgather_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_allgather_init,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Neighbor_allgather_init_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Neighbor_allgatherv,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
        const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_allgatherv_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype,
        MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_allgatherv_init,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
        const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm,
        MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Neighbor_allgatherv_init_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype, MPI_Comm comm,
        MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Neighbor_alltoall,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_alltoall_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_alltoall_init,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Neighbor_alltoall_init_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Neighbor_alltoallv,
       (const void* sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
        void* recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
        MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_alltoallv_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        MPI_Datatype sendtype, void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], MPI_Datatype recvtype, MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_alltoallv_init,
       (const void* sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
        void* recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Neighbor_alltoallv_init_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        MPI_Datatype sendtype, void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Neighbor_alltoallw,
       (const void* sendbuf, const int sendcounts[], const MPI_Aint sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const int recvcounts[],
        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_alltoallw_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm));
TW_MPI(int, MPI_Neighbor_alltoallw_init,
       (const void* sendbuf, const int sendcounts[], const MPI_Aint sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const int recvcounts[],
        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Neighbor_alltoallw_init_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
        const MPI_Datatype sendtypes[], void* recvbuf, const MPI_Count recvcounts[],
        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Reduce,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root,
        MPI_Comm comm));
TW_MPI(int, MPI_Reduce_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        int root, MPI_Comm comm));
TW_MPI(int, MPI_Reduce_init,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Reduce_init_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        int root, MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Reduce_scatter,
       (const void* sendbuf, void* recvbuf, const int recvcounts[], MPI_Datatype datatype,
        MPI_Op op, MPI_Comm comm));
TW_MPI(int, MPI_Reduce_scatter_c,
       (const void* sendbuf, void* recvbuf, const MPI_Count recvcounts[], MPI_Datatype datatype,
        MPI_Op op, MPI_Comm comm));
TW_MPI(int, MPI_Reduce_scatter_block,
       (const void* sendbuf, void* recvbuf, int recvcount, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm));
TW_MPI(int, MPI_Reduce_scatter_block_c,
       (const void* sendbuf, void* recvbuf, MPI_Count recvcount, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm));
TW_MPI(int, MPI_Reduce_scatter_block_init,
       (const void* sendbuf, void* recvbuf, int recvcount, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Reduce_scatter_block_init_c,
       (const void* sendbuf, void* recvbuf, MPI_Count recvcount, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Reduce_scatter_init,
       (const void* sendbuf, void* recvbuf, const int recvcounts[], MPI_Datatype datatype,
        MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Reduce_scatter_init_c,
       (const void* sendbuf, void* recvbuf, const MPI_Count recvcounts[], MPI_Datatype datatype,
        MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Scan,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm));
TW_MPI(int, MPI_Scan_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm));
TW_MPI(int, MPI_Scan_init,
       (const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Scan_init_c,
       (const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Scatter,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, int root, MPI_Comm comm));
TW_MPI(int, MPI_Scatter_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm));
TW_MPI(int, MPI_Scatter_init,
       (const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
        MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Scatter_init_c,
       (const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
        MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Scatterv,
       (const void* sendbuf, const int sendcounts[], const int displs[], MPI_Datatype sendtype,
        void* recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm));
TW_MPI(int, MPI_Scatterv_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint displs[],
        MPI_Datatype sendtype, void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root,
        MPI_Comm comm));
TW_MPI(int, MPI_Scatterv_init,
       (const void* sendbuf, const int sendcounts[], const int displs[], MPI_Datatype sendtype,
        void* recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info,
        MPI_Request* request));
TW_MPI(int, MPI_Scatterv_init_c,
       (const void* sendbuf, const MPI_Count sendcounts[], const MPI_Aint displs[],
        MPI_Datatype sendtype, void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));

/* Reduction operations */
TW_MPI(int, MPI_Op_commutative, (MPI_Op op, int* commute));
TW_MPI(int, MPI_Op_create, (MPI_User_function * user_fn, int commute, MPI_Op* op));
TW_MPI(int, MPI_Op_create_c, (MPI_User_function_c * user_fn, int commute, MPI_Op* op));
TW_MPI(int, MPI_Op_free, (MPI_Op * op));
TW_MPI(int, MPI_Reduce_local,
       (const void* inbuf, void* inoutbuf, int count, MPI_Datatype datatype, MPI_Op op));
TW_MPI(int, MPI_Reduce_local_c,
       (const void* inbuf, void* inoutbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op));

/* Datatypes */
TW_MPI(int, MPI_Get_address, (const void* location, MPI_Aint* address));
TW_MPI(int, MPI_Pack,
       (const void* inbuf, int incount, MPI_Datatype datatype, void* outbuf, int outsize,
        int* position, MPI_Comm comm));
TW_MPI(int, MPI_Pack_c,
       (const void* inbuf, MPI_Count incount, MPI_Datatype datatype, void* outbuf,
        MPI_Count outsize, MPI_Count* position, MPI_Comm comm));
TW_MPI(int, MPI_Pack_size, (int incount, MPI_Datatype datatype, MPI_Comm comm, int* size));
TW_MPI(int, MPI_Pack_size_c,
       (MPI_Count incount, MPI_Datatype datatype, MPI_Comm comm, MPI_Count* size));
TW_MPI(int, MPI_Type_commit, (MPI_Datatype * datatype));
TW_MPI(int, MPI_Type_contiguous, (int count, MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_contiguous_c, (MPI_Count count, MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_darray,
       (int size, int rank, int ndims, const int array_of_gsizes[], const int array_of_distribs[],
        const int array_of_dargs[], const int array_of_psizes[], int order, MPI_Datatype oldtype,
        MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_darray_c,
       (int size, int rank, int ndims, const MPI_Count array_of_gsizes[],
        const int array_of_distribs[], const int array_of_dargs[], const int array_of_psizes[],
        int order, MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_hindexed,
       (int count, const int array_of_blocklengths[], const MPI_Aint array_of_displacements[],
        MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_hindexed_c,
       (MPI_Count count, const MPI_Count array_of_blocklengths[],
        const MPI_Count array_of_displacements[], MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_hindexed_block,
       (int count, int blocklength, const MPI_Aint array_of_displacements[], MPI_Datatype oldtype,
        MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_hindexed_block_c,
       (MPI_Count count, MPI_Count blocklength, const MPI_Count array_of_displacements[],
        MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_hvector,
       (int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_hvector_c,
       (MPI_Count count, MPI_Count blocklength, MPI_Count stride, MPI_Datatype oldtype,
        MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_indexed_block,
       (int count, int blocklength, const int array_of_displacements[], MPI_Datatype oldtype,
        MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_indexed_block_c,
       (MPI_Count count, MPI_Count blocklength, const MPI_Count array_of_displacements[],
        MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_resized,
       (MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_resized_c,
       (MPI_Datatype oldtype, MPI_Count lb, MPI_Count extent, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_struct,
       (int count, const int array_of_blocklengths[], const MPI_Aint array_of_displacements[],
        const MPI_Datatype array_of_types[], MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_struct_c,
       (MPI_Count count, const MPI_Count array_of_blocklengths[],
        const MPI_Count array_of_displacements[], const MPI_Datatype array_of_types[],
        MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_subarray,
       (int ndims, const int array_of_sizes[], const int array_of_subsizes[],
        const int array_of_starts[], int order, MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_create_subarray_c,
       (int ndims, const MPI_Count array_of_sizes[], const MPI_Count array_of_subsizes[],
        const MPI_Count array_of_starts[], int order, MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_dup, (MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_free, (MPI_Datatype * datatype));
TW_MPI(int, MPI_Type_get_contents,
       (MPI_Datatype datatype, int max_integers, int max_addresses, int max_datatypes,
        int array_of_integers[], MPI_Aint array_of_addresses[], MPI_Datatype array_of_datatypes[]));
TW_MPI(int, MPI_Type_get_contents_c,
       (MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
        MPI_Count max_large_counts, MPI_Count max_datatypes, int array_of_integers[],
        MPI_Aint array_of_addresses[], MPI_Count array_of_large_counts[],
        MPI_Datatype array_of_datatypes[]));
TW_MPI(int, MPI_Type_get_envelope,
       (MPI_Datatype datatype, int* num_integers, int* num_addresses, int* num_datatypes,
        int* combiner));
TW_MPI(int, MPI_Type_get_envelope_c,
       (MPI_Datatype datatype, MPI_Count* num_integers, MPI_Count* num_addresses,
        MPI_Count* num_large_counts, MPI_Count* num_datatypes, int* combiner));
TW_MPI(int, MPI_Type_get_extent, (MPI_Datatype datatype, MPI_Aint* lb, MPI_Aint* extent));
TW_MPI(int, MPI_Type_get_extent_c, (MPI_Datatype datatype, MPI_Count* lb, MPI_Count* extent));
TW_MPI(int, MPI_Type_get_extent_x, (MPI_Datatype datatype, MPI_Count* lb, MPI_Count* extent));
TW_MPI(int, MPI_Type_get_name, (MPI_Datatype datatype, char* type_name, int* resultlen));
TW_MPI(int, MPI_Type_get_true_extent,
       (MPI_Datatype datatype, MPI_Aint* true_lb, MPI_Aint* true_extent));
TW_MPI(int, MPI_Type_get_true_extent_c,
       (MPI_Datatype datatype, MPI_Count* true_lb, MPI_Count* true_extent));
TW_MPI(int, MPI_Type_get_true_extent_x,
       (MPI_Datatype datatype, MPI_Count* true_lb, MPI_Count* true_extent));
TW_MPI(int, MPI_Type_get_value_index,
       (MPI_Datatype value_type, MPI_Datatype index_type, MPI_Datatype* pair_type));
TW_MPI(int, MPI_Type_indexed,
       (int count, const int array_of_blocklengths[], const int array_of_displacements[],
        MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_indexed_c,
       (MPI_Count count, const MPI_Count array_of_blocklengths[],
        const MPI_Count array_of_displacements[], MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_match_size, (int typeclass, int size, MPI_Datatype* datatype));
TW_MPI(int, MPI_Type_set_name, (MPI_Datatype datatype, const char* type_name));
TW_MPI(int, MPI_Type_size, (MPI_Datatype datatype, int* size));
TW_MPI(int, MPI_Type_size_c, (MPI_Datatype datatype, MPI_Count* size));
TW_MPI(int, MPI_Type_size_x, (MPI_Datatype datatype, MPI_Count* size));
TW_MPI(int, MPI_Type_vector,
       (int count, int blocklength, int stride, MPI_Datatype oldtype, MPI_Datatype* newtype));
TW_MPI(int, MPI_Type_vector_c,
       (MPI_Count count, MPI_Count blocklength, MPI_Count stride, MPI_Datatype oldtype,
        MPI_Datatype* newtype));
TW_MPI(int, MPI_Unpack,
       (const void* inbuf, int insize, int* position, void* outbuf, int outcount,
        MPI_Datatype datatype, MPI_Comm comm));
TW_MPI(int, MPI_Unpack_c,
       (const void* inbuf, MPI_Count insize, MPI_Count* position, void* outbuf, MPI_Count outcount,
        MPI_Datatype datatype, MPI_Comm comm));
TW_MPI(MPI_Aint, MPI_Aint_add, (MPI_Aint base, MPI_Aint disp));
TW_MPI(MPI_Aint, MPI_Aint_diff, (MPI_Aint addr1, MPI_Aint addr2));

/* Communicators */
TW_MPI(int, MPI_Comm_compare, (MPI_Comm comm1, MPI_Comm comm2, int* result));
TW_MPI(int, MPI_Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm* newcomm));
TW_MPI(int, MPI_Comm_create_from_group,
       (MPI_Group group, const char* stringtag, MPI_Info info, MPI_Errhandler errhandler,
        MPI_Comm* newcomm));
TW_MPI(int, MPI_Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* newcomm));
TW_MPI(int, MPI_Comm_disconnect, (MPI_Comm * comm));
TW_MPI(int, MPI_Comm_dup, (MPI_Comm comm, MPI_Comm* newcomm));
TW_MPI(int, MPI_Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm* newcomm));
TW_MPI(int, MPI_Comm_free, (MPI_Comm * comm));
TW_MPI(int, MPI_Comm_get_info, (MPI_Comm comm, MPI_Info* info_used));
TW_MPI(int, MPI_Comm_get_name, (MPI_Comm comm, char* comm_name, int* resultlen));
TW_MPI(int, MPI_Comm_get_parent, (MPI_Comm * parent));
TW_MPI(int, MPI_Comm_group, (MPI_Comm comm, MPI_Group* group));
TW_MPI(int, MPI_Comm_idup, (MPI_Comm comm, MPI_Comm* newcomm, MPI_Request* request));
TW_MPI(int, MPI_Comm_idup_with_info,
       (MPI_Comm comm, MPI_Info info, MPI_Comm* newcomm, MPI_Request* request));
TW_MPI(int, MPI_Comm_rank, (MPI_Comm comm, int* rank));
TW_MPI(int, MPI_Comm_set_info, (MPI_Comm comm, MPI_Info info));
TW_MPI(int, MPI_Comm_set_name, (MPI_Comm comm, const char* comm_name));
TW_MPI(int, MPI_Comm_size, (MPI_Comm comm, int* size));
TW_MPI(int, MPI_Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm* newcomm));
TW_MPI(int, MPI_Comm_split_type,
       (MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm* newcomm));
TW_MPI(int, MPI_Comm_test_inter, (MPI_Comm comm, int* flag));

/* Topologies */
TW_MPI(int, MPI_Cart_coords, (MPI_Comm comm, int rank, int maxdims, int coords[]));
TW_MPI(int, MPI_Cart_create,
       (MPI_Comm comm_old, int ndims, const int dims[], const int periods[], int reorder,
        MPI_Comm* comm_cart));
TW_MPI(int, MPI_Cart_get, (MPI_Comm comm, int maxdims, int dims[], int periods[], int coords[]));
TW_MPI(int, MPI_Cart_map,
       (MPI_Comm comm, int ndims, const int dims[], const int periods[], int* newrank));
TW_MPI(int, MPI_Cart_rank, (MPI_Comm comm, const int coords[], int* rank));
TW_MPI(int, MPI_Cart_shift,
       (MPI_Comm comm, int direction, int disp, int* rank_source, int* rank_dest));
TW_MPI(int, MPI_Cart_sub, (MPI_Comm comm, const int remain_dims[], MPI_Comm* newcomm));
TW_MPI(int, MPI_Cartdim_get, (MPI_Comm comm, int* ndims));
TW_MPI(int, MPI_Dims_create, (int nnodes, int ndims, int dims[]));
TW_MPI(int, MPI_Dist_graph_create,
       (MPI_Comm comm_old, int n, const int sources[], const int degrees[],
        const int destinations[], const int* weights, MPI_Info info, int reorder,
        MPI_Comm* comm_dist_graph));
TW_MPI(int, MPI_Dist_graph_create_adjacent,
       (MPI_Comm comm_old, int indegree, const int sources[], const int* sourceweights,
        int outdegree, const int destinations[], const int* destweights, MPI_Info info, int reorder,
        MPI_Comm* comm_dist_graph));
TW_MPI(int, MPI_Dist_graph_neighbors,
       (MPI_Comm comm, int maxindegree, int sources[], int* sourceweights, int maxoutdegree,
        int destinations[], int* destweights));
TW_MPI(int, MPI_Dist_graph_neighbors_count,
       (MPI_Comm comm, int* indegree, int* outdegree, int* weighted));
TW_MPI(int, MPI_Graph_create,
       (MPI_Comm comm_old, int nnodes, const int indx[], const int edges[], int reorder,
        MPI_Comm* comm_graph));
TW_MPI(int, MPI_Graph_get, (MPI_Comm comm, int maxindex, int maxedges, int indx[], int edges[]));
TW_MPI(int, MPI_Graph_map,
       (MPI_Comm comm, int nnodes, const int indx[], const int edges[], int* newrank));
TW_MPI(int, MPI_Graph_neighbors, (MPI_Comm comm, int rank, int maxneighbors, int neighbors[]));
TW_MPI(int, MPI_Graph_neighbors_count, (MPI_Comm comm, int rank, int* nneighbors));
TW_MPI(int, MPI_Graphdims_get, (MPI_Comm comm, int* nnodes, int* nedges));
TW_MPI(int, MPI_Topo_test, (MPI_Comm comm, int* status));

/* Buffers for buffered sends */
TW_MPI(int, MPI_Buffer_attach, (void* buffer, int size));
TW_MPI(int, MPI_Buffer_attach_c, (void* buffer, MPI_Count size));
TW_MPI(int, MPI_Buffer_detach, (void* buffer_addr, int* size));
TW_MPI(int, MPI_Buffer_detach_c, (void* buffer_addr, MPI_Count* size));
TW_MPI(int, MPI_Buffer_flush, (void));
TW_MPI(int, MPI_Buffer_iflush, (MPI_Request * request));
TW_MPI(int, MPI_Comm_attach_buffer, (MPI_Comm comm, void* buffer, int size));
TW_MPI(int, MPI_Comm_attach_buffer_c, (MPI_Comm comm, void* buffer, MPI_Count size));
TW_MPI(int, MPI_Comm_detach_buffer, (MPI_Comm comm, void* buffer_addr, int* size));
TW_MPI(int, MPI_Comm_detach_buffer_c, (MPI_Comm comm, void* buffer_addr, MPI_Count* size));
TW_MPI(int, MPI_Comm_flush_buffer, (MPI_Comm comm));
TW_MPI(int, MPI_Comm_iflush_buffer, (MPI_Comm comm, MPI_Request* request));

/* Attributes */
TW_MPI(int, MPI_Attr_delete, (MPI_Comm comm, int keyval));
TW_MPI(int, MPI_Attr_get, (MPI_Comm comm, int keyval, void* attribute_val, int* flag));
TW_MPI(int, MPI_Attr_put, (MPI_Comm comm, int keyval, void* attribute_val));
TW_MPI(int, MPI_Comm_create_keyval,
       (MPI_Comm_copy_attr_function * comm_copy_attr_fn,
        MPI_Comm_delete_attr_function* comm_delete_attr_fn, int* comm_keyval, void* extra_state));
TW_MPI(int, MPI_Comm_delete_attr, (MPI_Comm comm, int comm_keyval));
TW_MPI(int, MPI_Comm_free_keyval, (int* comm_keyval));
TW_MPI(int, MPI_Comm_get_attr, (MPI_Comm comm, int comm_keyval, void* attribute_val, int* flag));
TW_MPI(int, MPI_Comm_set_attr, (MPI_Comm comm, int comm_keyval, void* attribute_val));
TW_MPI(int, MPI_Keyval_create,
       (MPI_Copy_function * copy_fn, MPI_Delete_function* delete_fn, int* keyval,
        void* extra_state));
TW_MPI(int, MPI_Keyval_free, (int* keyval));
TW_MPI(int, MPI_Type_create_keyval,
       (MPI_Type_copy_attr_function * type_copy_attr_fn,
        MPI_Type_delete_attr_function* type_delete_attr_fn, int* type_keyval, void* extra_state));
TW_MPI(int, MPI_Type_delete_attr, (MPI_Datatype datatype, int type_keyval));
TW_MPI(int, MPI_Type_free_keyval, (int* type_keyval));
TW_MPI(int, MPI_Type_get_attr,
       (MPI_Datatype datatype, int type_keyval, void* attribute_val, int* flag));
TW_MPI(int, MPI_Type_set_attr, (MPI_Datatype datatype, int type_keyval, void* attribute_val));

/* Groups */
TW_MPI(int, MPI_Group_compare, (MPI_Group group1, MPI_Group group2, int* result));
TW_MPI(int, MPI_Group_difference, (MPI_Group group1, MPI_Group group2, MPI_Group* newgroup));
TW_MPI(int, MPI_Group_excl, (MPI_Group group, int n, const int ranks[], MPI_Group* newgroup));
TW_MPI(int, MPI_Group_free, (MPI_Group * group));
TW_MPI(int, MPI_Group_incl, (MPI_Group group, int n, const int ranks[], MPI_Group* newgroup));
TW_MPI(int, MPI_Group_intersection, (MPI_Group group1, MPI_Group group2, MPI_Group* newgroup));
TW_MPI(int, MPI_Group_range_excl, (MPI_Group group, int n, int ranges[][3], MPI_Group* newgroup));
TW_MPI(int, MPI_Group_range_incl, (MPI_Group group, int n, int ranges[][3], MPI_Group* newgroup));
TW_MPI(int, MPI_Group_rank, (MPI_Group group, int* rank));
TW_MPI(int, MPI_Group_size, (MPI_Group group, int* size));
TW_MPI(int, MPI_Group_translate_ranks,
       (MPI_Group group1, int n, const int ranks1[], MPI_Group group2, int ranks2[]));
TW_MPI(int, MPI_Group_union, (MPI_Group group1, MPI_Group group2, MPI_Group* newgroup));

/* Info objects */
TW_MPI(int, MPI_Info_create, (MPI_Info * info));
TW_MPI(int, MPI_Info_create_env, (int argc, char* argv[], MPI_Info* info));
TW_MPI(int, MPI_Info_delete, (MPI_Info info, const char* key));
TW_MPI(int, MPI_Info_dup, (MPI_Info info, MPI_Info* newinfo));
TW_MPI(int, MPI_Info_free, (MPI_Info * info));
TW_MPI(int, MPI_Info_get, (MPI_Info info, const char* key, int valuelen, char* value, int* flag));
TW_MPI(int, MPI_Info_get_nkeys, (MPI_Info info, int* nkeys));
TW_MPI(int, MPI_Info_get_nthkey, (MPI_Info info, int n, char* key));
TW_MPI(int, MPI_Info_get_string,
       (MPI_Info info, const char* key, int* buflen, char* value, int* flag));
TW_MPI(int, MPI_Info_get_valuelen, (MPI_Info info, const char* key, int* valuelen, int* flag));
TW_MPI(int, MPI_Info_set, (MPI_Info info, const char* key, const char* value));

/* Errors */
TW_MPI(int, MPI_Add_error_class, (int* errorclass));
TW_MPI(int, MPI_Add_error_code, (int errorclass, int* errorcode));
TW_MPI(int, MPI_Add_error_string, (int errorcode, const char* string));
TW_MPI(int, MPI_Comm_call_errhandler, (MPI_Comm comm, int errorcode));
TW_MPI(int, MPI_Comm_create_errhandler,
       (MPI_Comm_errhandler_function * comm_errhandler_fn, MPI_Errhandler* errhandler));
TW_MPI(int, MPI_Comm_get_errhandler, (MPI_Comm comm, MPI_Errhandler* errhandler));
TW_MPI(int, MPI_Comm_set_errhandler, (MPI_Comm comm, MPI_Errhandler errhandler));
TW_MPI(int, MPI_Errhandler_free, (MPI_Errhandler * errhandler));
TW_MPI(int, MPI_Error_class, (int errorcode, int* errorclass));
TW_MPI(int, MPI_Error_string, (int errorcode, char* string, int* resultlen));
TW_MPI(int, MPI_Remove_error_class, (int errorclass));
TW_MPI(int, MPI_Remove_error_code, (int errorcode));
TW_MPI(int, MPI_Remove_error_string, (int errorcode));

/* Sessions */
TW_MPI(int, MPI_Group_from_session_pset,
       (MPI_Session session, const char* pset_name, MPI_Group* newgroup));
TW_MPI(int, MPI_Session_attach_buffer, (MPI_Session session, void* buffer, int size));
TW_MPI(int, MPI_Session_attach_buffer_c, (MPI_Session session, void* buffer, MPI_Count size));
TW_MPI(int, MPI_Session_call_errhandler, (MPI_Session session, int errorcode));
TW_MPI(int, MPI_Session_create_errhandler,
       (MPI_Session_errhandler_function * session_errhandler_fn, MPI_Errhandler* errhandler));
TW_MPI(int, MPI_Session_detach_buffer, (MPI_Session session, void* buffer_addr, int* size));
TW_MPI(int, MPI_Session_detach_buffer_c, (MPI_Session session, void* buffer_addr, MPI_Count* size));
TW_MPI(int, MPI_Session_finalize, (MPI_Session * session));
TW_MPI(int, MPI_Session_flush_buffer, (MPI_Session session));
TW_MPI(int, MPI_Session_get_errhandler, (MPI_Session session, MPI_Errhandler* errhandler));
TW_MPI(int, MPI_Session_get_info, (MPI_Session session, MPI_Info* info_used));
TW_MPI(int, MPI_Session_get_nth_pset,
       (MPI_Session session, MPI_Info info, int n, int* pset_len, char* pset_name));
TW_MPI(int, MPI_Session_get_num_psets, (MPI_Session session, MPI_Info info, int* npset_names));
TW_MPI(int, MPI_Session_get_pset_info,
       (MPI_Session session, const char* pset_name, MPI_Info* info));
TW_MPI(int, MPI_Session_iflush_buffer, (MPI_Session session, MPI_Request* request));
TW_MPI(int, MPI_Session_init, (MPI_Info info, MPI_Errhandler errhandler, MPI_Session* session));
TW_MPI(int, MPI_Session_set_errhandler, (MPI_Session session, MPI_Errhandler errhandler));

/* Handles as integers */
TW_MPI(MPI_Comm, MPI_Comm_fromint, (int comm));
TW_MPI(int, MPI_Comm_toint, (MPI_Comm comm));
TW_MPI(MPI_Errhandler, MPI_Errhandler_fromint, (int errhandler));
TW_MPI(int, MPI_Errhandler_toint, (MPI_Errhandler errhandler));
TW_MPI(MPI_File, MPI_File_fromint, (int file));
TW_MPI(int, MPI_File_toint, (MPI_File file));
TW_MPI(MPI_Group, MPI_Group_fromint, (int group));
TW_MPI(int, MPI_Group_toint, (MPI_Group group));
TW_MPI(MPI_Info, MPI_Info_fromint, (int info));
TW_MPI(int, MPI_Info_toint, (MPI_Info info));
TW_MPI(MPI_Message, MPI_Message_fromint, (int message));
TW_MPI(int, MPI_Message_toint, (MPI_Message message));
TW_MPI(MPI_Op, MPI_Op_fromint, (int op));
TW_MPI(int, MPI_Op_toint, (MPI_Op op));
TW_MPI(MPI_Request, MPI_Request_fromint, (int request));
TW_MPI(int, MPI_Request_toint, (MPI_Request request));
TW_MPI(MPI_Session, MPI_Session_fromint, (int session));
TW_MPI(int, MPI_Session_toint, (MPI_Session session));
TW_MPI(MPI_Datatype, MPI_Type_fromint, (int datatype));
TW_MPI(int, MPI_Type_toint, (MPI_Datatype datatype));
TW_MPI(MPI_Win, MPI_Win_fromint, (int win));
TW_MPI(int, MPI_Win_toint, (MPI_Win win));

/* The older names of those, which are not in the standard ABI */
TW_MPI(MPI_Fint, MPI_Comm_c2f, (MPI_Comm handle));
TW_MPI(MPI_Comm, MPI_Comm_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_Errhandler_c2f, (MPI_Errhandler handle));
TW_MPI(MPI_Errhandler, MPI_Errhandler_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_File_c2f, (MPI_File handle));
TW_MPI(MPI_File, MPI_File_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_Group_c2f, (MPI_Group handle));
TW_MPI(MPI_Group, MPI_Group_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_Info_c2f, (MPI_Info handle));
TW_MPI(MPI_Info, MPI_Info_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_Message_c2f, (MPI_Message handle));
TW_MPI(MPI_Message, MPI_Message_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_Op_c2f, (MPI_Op handle));
TW_MPI(MPI_Op, MPI_Op_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_Request_c2f, (MPI_Request handle));
TW_MPI(MPI_Request, MPI_Request_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_Session_c2f, (MPI_Session handle));
TW_MPI(MPI_Session, MPI_Session_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_Type_c2f, (MPI_Datatype handle));
TW_MPI(MPI_Datatype, MPI_Type_f2c, (MPI_Fint number));
TW_MPI(MPI_Fint, MPI_Win_c2f, (MPI_Win handle));
TW_MPI(MPI_Win, MPI_Win_f2c, (MPI_Fint number));
TW_MPI(int, MPI_Status_c2f, (const MPI_Status* c_status, MPI_Fint* f_status));
TW_MPI(int, MPI_Status_f2c, (const MPI_Fint* f_status, MPI_Status* c_status));

/* Inter-communicators */
TW_MPI(int, MPI_Comm_remote_group, (MPI_Comm comm, MPI_Group* group));
TW_MPI(int, MPI_Comm_remote_size, (MPI_Comm comm, int* size));
TW_MPI(int, MPI_Intercomm_create,
       (MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm, int remote_leader, int tag,
        MPI_Comm* newintercomm));
TW_MPI(int, MPI_Intercomm_create_from_groups,
       (MPI_Group local_group, int local_leader, MPI_Group remote_group, int remote_leader,
        const char* stringtag, MPI_Info info, MPI_Errhandler errhandler, MPI_Comm* newintercomm));
TW_MPI(int, MPI_Intercomm_merge, (MPI_Comm intercomm, int high, MPI_Comm* newintracomm));

/* Generalized requests and partitioned messages */
TW_MPI(int, MPI_Grequest_complete, (MPI_Request request));
TW_MPI(int, MPI_Grequest_start,
       (MPI_Grequest_query_function * query_fn, MPI_Grequest_free_function* free_fn,
        MPI_Grequest_cancel_function* cancel_fn, void* extra_state, MPI_Request* request));
TW_MPI(int, MPI_Parrived, (MPI_Request request, int partition, int* flag));
TW_MPI(int, MPI_Pready, (int partition, MPI_Request request));
TW_MPI(int, MPI_Pready_list, (int length, const int array_of_partitions[], MPI_Request request));
TW_MPI(int, MPI_Pready_range, (int partition_low, int partition_high, MPI_Request request));
TW_MPI(int, MPI_Precv_init,
       (void* buf, int partitions, MPI_Count count, MPI_Datatype datatype, int source, int tag,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));
TW_MPI(int, MPI_Psend_init,
       (const void* buf, int partitions, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
        MPI_Comm comm, MPI_Info info, MPI_Request* request));

/* Packing in a portable form */
TW_MPI(int, MPI_Pack_external,
       (const char* datarep, const void* inbuf, int incount, MPI_Datatype datatype, void* outbuf,
        MPI_Aint outsize, MPI_Aint* position));
TW_MPI(int, MPI_Pack_external_c,
       (const char* datarep, const void* inbuf, MPI_Count incount, MPI_Datatype datatype,
        void* outbuf, MPI_Count outsize, MPI_Count* position));
TW_MPI(int, MPI_Pack_external_size,
       (const char* datarep, int incount, MPI_Datatype datatype, MPI_Aint* size));
TW_MPI(int, MPI_Pack_external_size_c,
       (const char* datarep, MPI_Count incount, MPI_Datatype datatype, MPI_Count* size));
TW_MPI(int, MPI_Unpack_external,
       (const char* datarep, const void* inbuf, MPI_Aint insize, MPI_Aint* position, void* outbuf,
        int outcount, MPI_Datatype datatype));
TW_MPI(int, MPI_Unpack_external_c,
       (const char* datarep, const void* inbuf, MPI_Count insize, MPI_Count* position, void* outbuf,
        MPI_Count outcount, MPI_Datatype datatype));

/* One-sided communication */
TW_MPI(int, MPI_Accumulate,
       (const void* origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
        MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Op op,
        MPI_Win win));
TW_MPI(int, MPI_Accumulate_c,
       (const void* origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
        int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
        MPI_Op op, MPI_Win win));
TW_MPI(int, MPI_Compare_and_swap,
       (const void* origin_addr, const void* compare_addr, void* result_addr, MPI_Datatype datatype,
        int target_rank, MPI_Aint target_disp, MPI_Win win));
TW_MPI(int, MPI_Fetch_and_op,
       (const void* origin_addr, void* result_addr, MPI_Datatype datatype, int target_rank,
        MPI_Aint target_disp, MPI_Op op, MPI_Win win));
TW_MPI(int, MPI_Get,
       (void* origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
        MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win));
TW_MPI(int, MPI_Get_accumulate,
       (const void* origin_addr, int origin_count, MPI_Datatype origin_datatype, void* result_addr,
        int result_count, MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
        int target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win));
TW_MPI(int, MPI_Get_accumulate_c,
       (const void* origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
        void* result_addr, MPI_Count result_count, MPI_Datatype result_datatype, int target_rank,
        MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Op op,
        MPI_Win win));
TW_MPI(int, MPI_Get_c,
       (void* origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype, int target_rank,
        MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Win win));
TW_MPI(int, MPI_Put,
       (const void* origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
        MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win));
TW_MPI(int, MPI_Put_c,
       (const void* origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
        int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
        MPI_Win win));
TW_MPI(int, MPI_Raccumulate,
       (const void* origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
        MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Op op,
        MPI_Win win, MPI_Request* request));
TW_MPI(int, MPI_Raccumulate_c,
       (const void* origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
        int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
        MPI_Op op, MPI_Win win, MPI_Request* request));
TW_MPI(int, MPI_Rget,
       (void* origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
        MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win,
        MPI_Request* request));
TW_MPI(int, MPI_Rget_accumulate,
       (const void* origin_addr, int origin_count, MPI_Datatype origin_datatype, void* result_addr,
        int result_count, MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
        int target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win,
        MPI_Request* request));
TW_MPI(int, MPI_Rget_accumulate_c,
       (const void* origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
        void* result_addr, MPI_Count result_count, MPI_Datatype result_datatype, int target_rank,
        MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Op op,
        MPI_Win win, MPI_Request* request));
TW_MPI(int, MPI_Rget_c,
       (void* origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype, int target_rank,
        MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Win win,
        MPI_Request* request));
TW_MPI(int, MPI_Rput,
       (const void* origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
        MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win,
        MPI_Request* request));
TW_MPI(int, MPI_Rput_c,
       (const void* origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
        int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
        MPI_Win win, MPI_Request* request));
TW_MPI(int, MPI_Win_allocate,
       (MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm, void* baseptr, MPI_Win* win));
TW_MPI(int, MPI_Win_allocate_c,
       (MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm, void* baseptr,
        MPI_Win* win));
TW_MPI(int, MPI_Win_allocate_shared,
       (MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm, void* baseptr, MPI_Win* win));
TW_MPI(int, MPI_Win_allocate_shared_c,
       (MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm, void* baseptr,
        MPI_Win* win));
TW_MPI(int, MPI_Win_attach, (MPI_Win win, void* base, MPI_Aint size));
TW_MPI(int, MPI_Win_call_errhandler, (MPI_Win win, int errorcode));
TW_MPI(int, MPI_Win_complete, (MPI_Win win));
TW_MPI(int, MPI_Win_create,
       (void* base, MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm, MPI_Win* win));
TW_MPI(int, MPI_Win_create_c,
       (void* base, MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm, MPI_Win* win));
TW_MPI(int, MPI_Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win* win));
TW_MPI(int, MPI_Win_create_errhandler,
       (MPI_Win_errhandler_function * win_errhandler_fn, MPI_Errhandler* errhandler));
TW_MPI(int, MPI_Win_create_keyval,
       (MPI_Win_copy_attr_function * win_copy_attr_fn,
        MPI_Win_delete_attr_function* win_delete_attr_fn, int* win_keyval, void* extra_state));
TW_MPI(int, MPI_Win_delete_attr, (MPI_Win win, int win_keyval));
TW_MPI(int, MPI_Win_detach, (MPI_Win win, const void* base));
TW_MPI(int, MPI_Win_fence, (int assertions, MPI_Win win));
TW_MPI(int, MPI_Win_flush, (int rank, MPI_Win win));
TW_MPI(int, MPI_Win_flush_all, (MPI_Win win));
TW_MPI(int, MPI_Win_flush_local, (int rank, MPI_Win win));
TW_MPI(int, MPI_Win_flush_local_all, (MPI_Win win));
TW_MPI(int, MPI_Win_free, (MPI_Win * win));
TW_MPI(int, MPI_Win_free_keyval, (int* win_keyval));
TW_MPI(int, MPI_Win_get_attr, (MPI_Win win, int win_keyval, void* attribute_val, int* flag));
TW_MPI(int, MPI_Win_get_errhandler, (MPI_Win win, MPI_Errhandler* errhandler));
TW_MPI(int, MPI_Win_get_group, (MPI_Win win, MPI_Group* group));
TW_MPI(int, MPI_Win_get_info, (MPI_Win win, MPI_Info* info_used));
TW_MPI(int, MPI_Win_get_name, (MPI_Win win, char* win_name, int* resultlen));
TW_MPI(int, MPI_Win_lock, (int lock_type, int rank, int assertions, MPI_Win win));
TW_MPI(int, MPI_Win_lock_all, (int assertions, MPI_Win win));
TW_MPI(int, MPI_Win_post, (MPI_Group group, int assertions, MPI_Win win));
TW_MPI(int, MPI_Win_set_attr, (MPI_Win win, int win_keyval, void* attribute_val));
TW_MPI(int, MPI_Win_set_errhandler, (MPI_Win win, MPI_Errhandler errhandler));
TW_MPI(int, MPI_Win_set_info, (MPI_Win win, MPI_Info info));
TW_MPI(int, MPI_Win_set_name, (MPI_Win win, const char* win_name));
TW_MPI(int, MPI_Win_shared_query,
       (MPI_Win win, int rank, MPI_Aint* size, int* disp_unit, void* baseptr));
TW_MPI(int, MPI_Win_shared_query_c,
       (MPI_Win win, int rank, MPI_Aint* size, MPI_Aint* disp_unit, void* baseptr));
TW_MPI(int, MPI_Win_start, (MPI_Group group, int assertions, MPI_Win win));
TW_MPI(int, MPI_Win_sync, (MPI_Win win));
TW_MPI(int, MPI_Win_test, (MPI_Win win, int* flag));
TW_MPI(int, MPI_Win_unlock, (int rank, MPI_Win win));
TW_MPI(int, MPI_Win_unlock_all, (MPI_Win win));
TW_MPI(int, MPI_Win_wait, (MPI_Win win));

/* NOLINTEND */
