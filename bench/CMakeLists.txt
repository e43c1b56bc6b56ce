# It measures the host that builds it, so unlike mixtide it may be built for that host alone.
add_executable(fma_peak fma_peak.cpp)
target_compile_options(fma_peak PRIVATE -O3 -march=native -ffp-contract=fast)

if(MIXTIDE_CUDA)
  add_executable(gpu_training gpu_training.cpp)
  target_link_libraries(gpu_training PRIVATE mixtide_app fmt::fmt)
  add_executable(gpu_kernels gpu_kernels.cpp)
  target_link_libraries(gpu_kernels PRIVATE mixtide_gpu_device mixtide_gpu_launch mixtide_gpu_programs mixtide_io
    Boost::program_options fmt::fmt)
endif()

add_executable(uneven_ranks uneven_ranks.cpp)
target_link_libraries(uneven_ranks PRIVATE mixtide_app fmt::fmt)
