foreach(folder emulator kernels)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

add_library(mixtide_gpu_rig STATIC rig/rig.cpp rig/ways.cpp)
target_include_directories(mixtide_gpu_rig PUBLIC .)
target_link_libraries(mixtide_gpu_rig PUBLIC mixtide_app mixtide_test_arrays)
target_compile_options(mixtide_gpu_rig PRIVATE -O1)

mixtide_add_tests(gpu_host_tests LABEL unit
  SOURCES fake/fake_host.cpp fake/fake_nccl.cpp host/ranks_test.cpp host/selection_test.cpp host/sessions_test.cpp host/speakers_test.cpp
    host/training_test.cpp
  LIBRARIES mixtide_gpu_rig mixtide_gpu_emulator)

# These skip where there is no card. deploy/gpu-bundle.sh takes them to one.
if(MIXTIDE_CUDA)
  mixtide_add_tests(gpu_card_tests LABEL integration
    SOURCES card/commands_test.cpp card/kernels_test.cpp card/many_fits_test.cpp card/training_test.cpp
    LIBRARIES mixtide_gpu_rig nlohmann_json::nlohmann_json)
  add_dependencies(gpu_card_tests mixtide_program)
endif()
