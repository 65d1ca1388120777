! Runs the case that its argument names.
program main
  use arguments
  use callbacks
  use faults
  use files
  use processes
  use profiler
  use sections
  implicit none
  character(40) :: name
  call get_command_argument(1, name)
  call MPI_Init(ierror)
  call MPI_Comm_rank(world, rank, ierror)
  peer = 1 - rank
  select case (name)
  case ('requests'); call requests()
  case ('many_requests'); call many_requests()
  case ('sentinels'); call sentinels()
  case ('strings'); call strings()
  case ('arrays'); call arrays()
  case ('kinds'); call kinds()
  case ('large_counts'); call large_counts()
  case ('windows'); call windows()
  case ('operations'); call operations()
  case ('attributes'); call attributes()
  case ('attributes_across_languages'); call attributes_across_languages()
  case ('error_handlers'); call error_handlers()
  case ('generalized_requests'); call generalized_requests()
  case ('file_access'); call file_access()
  case ('file_conversion'); call file_conversion()
  case ('fault_tolerance'); call fault_tolerance()
  case ('spawning'); call spawning()
  case ('ports'); call ports()
  case ('interception'); call interception()
  case ('blocking_sections'); call blocking_sections()
#if BINDING == 2008
  case ('non_blocking_sections'); call non_blocking_sections()
  case ('collective_sections'); call collective_sections()
  case ('one_sided_sections'); call one_sided_sections()
  case ('component_sections'); call component_sections()
  case ('refused_sections'); call refused_sections()
#endif
  end select
  call MPI_Finalize(ierror)
  if (passed > 0) print '(a)', 'passed'
end program
