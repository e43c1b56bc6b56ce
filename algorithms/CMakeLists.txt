# The plain model types are a target of their own, so that io can use them and nothing else of this folder.
add_library(mixtide_model INTERFACE)
target_include_directories(mixtide_model INTERFACE model/include)

add_library(mixtide_algorithms STATIC
  cpu/chunk_posteriors.cpp
  cpu/cluster_kernel.cpp
  cpu/column_kernel.cpp
  cpu/device.cpp
  cpu/mixture_kernel.cpp
  cpu/packed_mixture.cpp
  cpu/routines.cpp
  src/candidates.cpp
  src/checks.cpp
  src/columns.cpp
  src/em.cpp
  src/fit.cpp
  src/frame.cpp
  src/gmm_recipe.cpp
  src/kmeans_recipe.cpp
  src/lloyd.cpp
  src/mixture_update.cpp
  src/portable_math.cpp
  src/sampling.cpp
  src/seeding.cpp)
target_include_directories(mixtide_algorithms PUBLIC include PRIVATE .)
target_link_libraries(mixtide_algorithms PUBLIC mixtide_engine mixtide_model PRIVATE fmt::fmt hwy::hwy)
