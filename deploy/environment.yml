# The compiler and libraries from conda-forge, for building without root. See docs/building.md.
name: mixtide
channels:
  - conda-forge
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - make
  - ninja
  - pkg-config
  - openmpi
  - hdf5=*=mpi_openmpi*
  - tbb-devel
  - libhwy
  - libboost-devel
  - fmt
  - nlohmann_json
  - xxhash
  - libdeflate
  - liblzf
  - blosc
  - zstd
  - libsndfile
  - libsamplerate
  - tomlplusplus
