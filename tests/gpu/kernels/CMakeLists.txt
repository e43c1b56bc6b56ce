# Every test runs in the emulator, and again on the first card if there is one.
mixtide_add_tests(gpu_kernel_tests LABEL unit
  SOURCES card_backend.cpp checks.cpp cluster_test.cpp fault_test.cpp mixture_test.cpp rig.cpp sums_test.cpp
  LIBRARIES mixtide_gpu_emulator mixtide_gpu_programs mixtide_test_arrays)

if(MIXTIDE_CUDA)
  target_compile_definitions(gpu_kernel_tests PRIVATE MIXTIDE_HAS_CUDA)
  target_link_libraries(gpu_kernel_tests PRIVATE mixtide_gpu_launch)
endif()
