# mixtide_gpu_programs  plans and packs the kernels' work; plain C++, built with or without CUDA
# mixtide_gpu_launch    the kernels themselves; only if the parent folder has enabled the CUDA language
add_library(mixtide_gpu_programs INTERFACE)
target_include_directories(mixtide_gpu_programs INTERFACE include)
