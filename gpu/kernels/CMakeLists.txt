# Plans and packs the kernels' work; plain C++, built with or without CUDA.
add_library(mixtide_gpu_programs STATIC
  src/cluster_program.cpp
  src/column_program.cpp
  src/full_program.cpp
  src/full_tables.cpp
  src/levels.cpp
  src/mixture_program.cpp
  src/mixture_tables.cpp
  src/program.cpp
  src/tied_program.cpp)
target_include_directories(mixtide_gpu_programs PUBLIC include PRIVATE .)
target_link_libraries(mixtide_gpu_programs PUBLIC mixtide_algorithms)

# The kernels' source, which the tests' emulator compiles too.
add_library(mixtide_gpu_device INTERFACE)
target_include_directories(mixtide_gpu_device INTERFACE . include)

if(NOT MIXTIDE_CUDA)
  return()
endif()

add_library(mixtide_gpu_hopper OBJECT cuda/hopper.cu)
set_target_properties(mixtide_gpu_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(mixtide_gpu_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)

add_library(mixtide_gpu_launch STATIC cuda/ampere.cu cuda/launch.cu $<TARGET_OBJECTS:mixtide_gpu_hopper>)
target_include_directories(mixtide_gpu_launch PUBLIC include)
target_link_libraries(mixtide_gpu_launch PUBLIC CUDA::cudart_static)

foreach(target mixtide_gpu_hopper mixtide_gpu_launch)
  target_include_directories(${target} PRIVATE . include)
  # Both sweeps of the E-step must round a score alike, so only the source fuses operations.
  target_compile_options(${target} PRIVATE --fmad=false)
endforeach()
