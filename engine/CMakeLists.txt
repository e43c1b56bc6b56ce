file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(mixtide_engine STATIC ${sources})
target_include_directories(mixtide_engine PUBLIC include)
target_link_libraries(mixtide_engine PUBLIC Threads::Threads PRIVATE MPI::MPI_CXX TBB::tbb fmt::fmt)

if(MIXTIDE_SANITIZE)
  # oneTBB's flow graph casts a task after destroying it, only to learn its size.
  set_source_files_properties(src/pipeline.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=vptr)
endif()
