/* The functions that link, and raise MPI_ERR_UNSUPPORTED_OPERATION. Include mpi.h instead. */
/* NOLINTBEGIN */

TW_MPI(int, MPI_Abi_get_fortran_booleans, (int, void*, void*, int*));
TW_MPI(int, MPI_Abi_get_fortran_info, (MPI_Info*));
TW_MPI(int, MPI_Abi_set_fortran_booleans, (int, void*, void*));
TW_MPI(int, MPI_Abi_set_fortran_info, (MPI_Info));
TW_MPI(int, MPI_Close_port, (const char*));
TW_MPI(int, MPI_Comm_accept, (const char*, MPI_Info, int, MPI_Comm comm, MPI_Comm*));
TW_MPI(int, MPI_Comm_connect, (const char*, MPI_Info, int, MPI_Comm comm, MPI_Comm*));
TW_MPI(int, MPI_Comm_join, (int, MPI_Comm*));
TW_MPI(int, MPI_Comm_spawn,
       (const char*, char**, int, MPI_Info, int, MPI_Comm comm, MPI_Comm*, int*));
TW_MPI(int, MPI_Comm_spawn_multiple,
       (int, char**, char***, const int*, const MPI_Info*, int, MPI_Comm comm, MPI_Comm*, int*));
TW_MPI(int, MPI_File_call_errhandler, (MPI_File, int));
TW_MPI(int, MPI_File_close, (MPI_File*));
TW_MPI(int, MPI_File_create_errhandler, (MPI_File_errhandler_function*, MPI_Errhandler*));
TW_MPI(int, MPI_File_delete, (const char*, MPI_Info));
TW_MPI(int, MPI_File_get_amode, (MPI_File, int*));
TW_MPI(int, MPI_File_get_atomicity, (MPI_File, int*));
TW_MPI(int, MPI_File_get_byte_offset, (MPI_File, MPI_Offset, MPI_Offset*));
TW_MPI(int, MPI_File_get_errhandler, (MPI_File, MPI_Errhandler*));
TW_MPI(int, MPI_File_get_group, (MPI_File, MPI_Group*));
TW_MPI(int, MPI_File_get_info, (MPI_File, MPI_Info*));
TW_MPI(int, MPI_File_get_position, (MPI_File, MPI_Offset*));
TW_MPI(int, MPI_File_get_position_shared, (MPI_File, MPI_Offset*));
TW_MPI(int, MPI_File_get_size, (MPI_File, MPI_Offset*));
TW_MPI(int, MPI_File_get_type_extent, (MPI_File, MPI_Datatype, MPI_Aint*));
TW_MPI(int, MPI_File_get_type_extent_c, (MPI_File, MPI_Datatype, MPI_Count*));
TW_MPI(int, MPI_File_get_view, (MPI_File, MPI_Offset*, MPI_Datatype*, MPI_Datatype*, char*));
TW_MPI(int, MPI_File_iread, (MPI_File, void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iread_c, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iread_all, (MPI_File, void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iread_all_c, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iread_at, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iread_at_c,
       (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iread_at_all, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iread_at_all_c,
       (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iread_shared, (MPI_File, void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iread_shared_c, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite, (MPI_File, const void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite_c, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite_all, (MPI_File, const void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite_all_c, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite_at,
       (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite_at_c,
       (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite_at_all,
       (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite_at_all_c,
       (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite_shared, (MPI_File, const void*, int, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_iwrite_shared_c,
       (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Request*));
TW_MPI(int, MPI_File_open, (MPI_Comm comm, const char*, int, MPI_Info, MPI_File*));
TW_MPI(int, MPI_File_preallocate, (MPI_File, MPI_Offset));
TW_MPI(int, MPI_File_read, (MPI_File, void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_c, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_all, (MPI_File, void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_all_c, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_all_begin, (MPI_File, void*, int, MPI_Datatype));
TW_MPI(int, MPI_File_read_all_begin_c, (MPI_File, void*, MPI_Count, MPI_Datatype));
TW_MPI(int, MPI_File_read_all_end, (MPI_File, void*, MPI_Status*));
TW_MPI(int, MPI_File_read_at, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_at_c,
       (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_at_all, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_at_all_c,
       (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_at_all_begin, (MPI_File, MPI_Offset, void*, int, MPI_Datatype));
TW_MPI(int, MPI_File_read_at_all_begin_c, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype));
TW_MPI(int, MPI_File_read_at_all_end, (MPI_File, void*, MPI_Status*));
TW_MPI(int, MPI_File_read_ordered, (MPI_File, void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_ordered_c, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_ordered_begin, (MPI_File, void*, int, MPI_Datatype));
TW_MPI(int, MPI_File_read_ordered_begin_c, (MPI_File, void*, MPI_Count, MPI_Datatype));
TW_MPI(int, MPI_File_read_ordered_end, (MPI_File, void*, MPI_Status*));
TW_MPI(int, MPI_File_read_shared, (MPI_File, void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_read_shared_c, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_seek, (MPI_File, MPI_Offset, int));
TW_MPI(int, MPI_File_seek_shared, (MPI_File, MPI_Offset, int));
TW_MPI(int, MPI_File_set_atomicity, (MPI_File, int));
TW_MPI(int, MPI_File_set_errhandler, (MPI_File, MPI_Errhandler));
TW_MPI(int, MPI_File_set_info, (MPI_File, MPI_Info));
TW_MPI(int, MPI_File_set_size, (MPI_File, MPI_Offset));
TW_MPI(int, MPI_File_set_view,
       (MPI_File, MPI_Offset, MPI_Datatype, MPI_Datatype, const char*, MPI_Info));
TW_MPI(int, MPI_File_sync, (MPI_File));
TW_MPI(int, MPI_File_write, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_c, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_all, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_all_c, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_all_begin, (MPI_File, const void*, int, MPI_Datatype));
TW_MPI(int, MPI_File_write_all_begin_c, (MPI_File, const void*, MPI_Count, MPI_Datatype));
TW_MPI(int, MPI_File_write_all_end, (MPI_File, const void*, MPI_Status*));
TW_MPI(int, MPI_File_write_at, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_at_c,
       (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_at_all,
       (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_at_all_c,
       (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_at_all_begin, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype));
TW_MPI(int, MPI_File_write_at_all_begin_c,
       (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype));
TW_MPI(int, MPI_File_write_at_all_end, (MPI_File, const void*, MPI_Status*));
TW_MPI(int, MPI_File_write_ordered, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_ordered_c,
       (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_ordered_begin, (MPI_File, const void*, int, MPI_Datatype));
TW_MPI(int, MPI_File_write_ordered_begin_c, (MPI_File, const void*, MPI_Count, MPI_Datatype));
TW_MPI(int, MPI_File_write_ordered_end, (MPI_File, const void*, MPI_Status*));
TW_MPI(int, MPI_File_write_shared, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_File_write_shared_c, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*));
TW_MPI(int, MPI_Lookup_name, (const char*, MPI_Info, char*));
TW_MPI(int, MPI_Open_port, (MPI_Info, char*));
TW_MPI(int, MPI_Publish_name, (const char*, MPI_Info, const char*));
TW_MPI(int, MPI_Register_datarep,
       (const char*, MPI_Datarep_conversion_function*, MPI_Datarep_conversion_function*,
        MPI_Datarep_extent_function*, void*));
TW_MPI(int, MPI_Register_datarep_c,
       (const char*, MPI_Datarep_conversion_function_c*, MPI_Datarep_conversion_function_c*,
        MPI_Datarep_extent_function*, void*));
TW_MPI(int, MPI_Type_create_f90_complex, (int, int, MPI_Datatype*));
TW_MPI(int, MPI_Type_create_f90_integer, (int, MPI_Datatype*));
TW_MPI(int, MPI_Type_create_f90_real, (int, int, MPI_Datatype*));
TW_MPI(int, MPI_Unpublish_name, (const char*, MPI_Info, const char*));
TW_MPI(int, MPI_T_category_changed, (int*));
TW_MPI(int, MPI_T_category_get_categories, (int, int, int*));
TW_MPI(int, MPI_T_category_get_cvars, (int, int, int*));
TW_MPI(int, MPI_T_category_get_events, (int, int, int*));
TW_MPI(int, MPI_T_category_get_index, (const char*, int*));
TW_MPI(int, MPI_T_category_get_info, (int, char*, int*, char*, int*, int*, int*, int*));
TW_MPI(int, MPI_T_category_get_num, (int*));
TW_MPI(int, MPI_T_category_get_num_events, (int, int*));
TW_MPI(int, MPI_T_category_get_pvars, (int, int, int*));
TW_MPI(int, MPI_T_cvar_get_index, (const char*, int*));
TW_MPI(int, MPI_T_cvar_get_info,
       (int, char*, int*, int*, MPI_Datatype*, MPI_T_enum*, char*, int*, int*, int*));
TW_MPI(int, MPI_T_cvar_get_num, (int*));
TW_MPI(int, MPI_T_cvar_handle_alloc, (int, void*, MPI_T_cvar_handle*, int*));
TW_MPI(int, MPI_T_cvar_handle_free, (MPI_T_cvar_handle*));
TW_MPI(int, MPI_T_cvar_read, (MPI_T_cvar_handle, void*));
TW_MPI(int, MPI_T_cvar_write, (MPI_T_cvar_handle, const void*));
TW_MPI(int, MPI_T_enum_get_info, (MPI_T_enum, int*, char*, int*));
TW_MPI(int, MPI_T_enum_get_item, (MPI_T_enum, int, int*, char*, int*));
TW_MPI(int, MPI_T_event_callback_get_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info*));
TW_MPI(int, MPI_T_event_callback_set_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info));
TW_MPI(int, MPI_T_event_copy, (MPI_T_event_instance, void*));
TW_MPI(int, MPI_T_event_get_index, (const char*, int*));
TW_MPI(int, MPI_T_event_get_info,
       (int, char*, int*, int*, MPI_Datatype*, MPI_Aint*, int*, MPI_T_enum*, MPI_Info*, char*, int*,
        int*));
TW_MPI(int, MPI_T_event_get_num, (int*));
TW_MPI(int, MPI_T_event_get_source, (MPI_T_event_instance, int*));
TW_MPI(int, MPI_T_event_get_timestamp, (MPI_T_event_instance, MPI_Count*));
TW_MPI(int, MPI_T_event_handle_alloc, (int, void*, MPI_Info, MPI_T_event_registration*));
TW_MPI(int, MPI_T_event_handle_free,
       (MPI_T_event_registration, void*, MPI_T_event_free_cb_function));
TW_MPI(int, MPI_T_event_handle_get_info, (MPI_T_event_registration, MPI_Info*));
TW_MPI(int, MPI_T_event_handle_set_info, (MPI_T_event_registration, MPI_Info));
TW_MPI(int, MPI_T_event_read, (MPI_T_event_instance, int, void*));
TW_MPI(int, MPI_T_event_register_callback,
       (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info, void*, MPI_T_event_cb_function));
TW_MPI(int, MPI_T_event_set_dropped_handler,
       (MPI_T_event_registration, MPI_T_event_dropped_cb_function));
TW_MPI(int, MPI_T_finalize, (void));
TW_MPI(int, MPI_T_init_thread, (int, int*));
TW_MPI(int, MPI_T_pvar_get_index, (const char*, int, int*));
TW_MPI(int, MPI_T_pvar_get_info,
       (int, char*, int*, int*, int*, MPI_Datatype*, MPI_T_enum*, char*, int*, int*, int*, int*,
        int*));
TW_MPI(int, MPI_T_pvar_get_num, (int*));
TW_MPI(int, MPI_T_pvar_handle_alloc, (MPI_T_pvar_session, int, void*, MPI_T_pvar_handle*, int*));
TW_MPI(int, MPI_T_pvar_handle_free, (MPI_T_pvar_session, MPI_T_pvar_handle*));
TW_MPI(int, MPI_T_pvar_read, (MPI_T_pvar_session, MPI_T_pvar_handle, void*));
TW_MPI(int, MPI_T_pvar_readreset, (MPI_T_pvar_session, MPI_T_pvar_handle, void*));
TW_MPI(int, MPI_T_pvar_reset, (MPI_T_pvar_session, MPI_T_pvar_handle));
TW_MPI(int, MPI_T_pvar_session_create, (MPI_T_pvar_session*));
TW_MPI(int, MPI_T_pvar_session_free, (MPI_T_pvar_session*));
TW_MPI(int, MPI_T_pvar_start, (MPI_T_pvar_session, MPI_T_pvar_handle));
TW_MPI(int, MPI_T_pvar_stop, (MPI_T_pvar_session, MPI_T_pvar_handle));
TW_MPI(int, MPI_T_pvar_write, (MPI_T_pvar_session, MPI_T_pvar_handle, const void*));
TW_MPI(int, MPI_T_source_get_info,
       (int, char*, int*, char*, int*, MPI_T_source_order*, MPI_Count*, MPI_Count*, MPI_Info*));
TW_MPI(int, MPI_T_source_get_num, (int*));
TW_MPI(int, MPI_T_source_get_timestamp, (int, MPI_Count*));

/* NOLINTEND */
