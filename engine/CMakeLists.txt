add_library(mixtide_engine STATIC
  src/archive.cpp
  src/array_source.cpp
  src/balancer.cpp
  src/block.cpp
  src/block_cache.cpp
  src/budget.cpp
  src/catalog.cpp
  src/cgroup.cpp
  src/communicator.cpp
  src/context.cpp
  src/dataset.cpp
  src/exact_sums.cpp
  src/graph.cpp
  src/heartbeat.cpp
  src/host.cpp
  src/journal.cpp
  src/mpi_thread.cpp
  src/mpi_transport.cpp
  src/pass.cpp
  src/pipeline.cpp
  src/scheduler.cpp
  src/smallest_keys.cpp
  src/trace.cpp
  src/watchdog.cpp)
target_include_directories(mixtide_engine PUBLIC include)
target_link_libraries(mixtide_engine PUBLIC Threads::Threads PRIVATE MPI::MPI_CXX TBB::tbb fmt::fmt)

if(MIXTIDE_SANITIZE)
  # oneTBB's flow graph casts a task after destroying it, only to learn its size.
  set_source_files_properties(src/pipeline.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=vptr)
endif()
