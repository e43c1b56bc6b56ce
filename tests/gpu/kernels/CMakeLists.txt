# Every test runs in the emulator, and again on the first card if there is one.
mixtide_add_tests(gpu_kernel_tests LABEL unit
  SOURCES card_backend.cpp checks.cpp cluster_test.cpp covariance_test.cpp fault_test.cpp forms.cpp
    mixture_test.cpp rig.cpp sums_test.cpp weights_test.cpp
  LIBRARIES mixtide_gpu_emulator mixtide_gpu_programs mixtide_test_arrays)

if(MIXTIDE_CUDA)
  target_compile_definitions(gpu_kernel_tests PRIVATE MIXTIDE_HAS_CUDA)
  target_link_libraries(gpu_kernel_tests PRIVATE mixtide_gpu_launch)

  # ptxas reports each tensor-core kernel's use of local memory, and any wgmma that it had to serialise.
  set(kernels ${PROJECT_SOURCE_DIR}/gpu/kernels)
  set(sources ampere ampere hopper)
  set(architectures 80 90 90a)
  foreach(source architecture IN ZIP_LISTS sources architectures)
    set(test GpuKernels.DoNotSpillOnSm${architecture})
    add_test(NAME ${test} COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -O3 --fmad=false -cubin -Xptxas=-v
      -gencode=arch=compute_${architecture},code=sm_${architecture} -I${kernels} -I${kernels}/include
      ${kernels}/cuda/${source}.cu -o sm_${architecture}.cubin)
    set_tests_properties(${test} PROPERTIES LABELS integration TIMEOUT 600
      PASS_REGULAR_EXPRESSION "TensorMoments.* 0 bytes spill stores"
      FAIL_REGULAR_EXPRESSION "[1-9][0-9]* bytes (spill|stack);Performance Loss;error")
  endforeach()
endif()
