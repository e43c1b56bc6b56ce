find_package(Boost CONFIG REQUIRED COMPONENTS context)

add_library(mixtide_gpu_emulator STATIC emulator.cpp fiber.cpp instructions.cpp machine.cpp)
target_include_directories(mixtide_gpu_emulator PUBLIC ..)
target_link_libraries(mixtide_gpu_emulator PUBLIC mixtide_gpu_device PRIVATE Boost::context)
# Kernels view memory as several types, as CUDA allows.
target_compile_options(mixtide_gpu_emulator PRIVATE -fno-strict-aliasing)
set_source_files_properties(emulator.cpp PROPERTIES COMPILE_OPTIONS -O1)
# The sanitizers watch the kernels. What stands in for the hardware checks its own addresses.
set_source_files_properties(fiber.cpp instructions.cpp machine.cpp PROPERTIES COMPILE_OPTIONS
  "-O3;-fno-sanitize=all")
if(MIXTIDE_SANITIZE)
  target_compile_definitions(mixtide_gpu_emulator PRIVATE MIXTIDE_ANNOUNCE_FIBERS)
endif()
