add_library(mixtide_gpu_emulator INTERFACE)
target_include_directories(mixtide_gpu_emulator INTERFACE ..)
