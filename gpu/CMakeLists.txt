add_subdirectory(kernels)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(mixtide_gpu STATIC ${sources})
target_include_directories(mixtide_gpu PUBLIC include)
target_link_libraries(mixtide_gpu PUBLIC mixtide_gpu_programs mixtide_algorithms PRIVATE fmt::fmt)

if(MIXTIDE_CUDA)
  target_sources(mixtide_gpu PRIVATE cuda/nccl.cpp cuda/runtime.cpp)
  target_link_libraries(mixtide_gpu PRIVATE mixtide_gpu_launch CUDA::cudart_static ${CMAKE_DL_LIBS})
else()
  target_sources(mixtide_gpu PRIVATE cuda/absent.cpp)
endif()
