# need(DEBIAN_PACKAGES CONDA_PACKAGES FIND_PACKAGE_ARGUMENTS...) notes what is missing, so one message names all.
set(missing_in_debian "")
set(missing_in_conda "")
macro(note_missing debian conda)
  string(APPEND missing_in_debian " ${debian}")
  string(APPEND missing_in_conda " ${conda}")
endmacro()
macro(need debian conda name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    note_missing("${debian}" "${conda}")
  endif()
endmacro()

find_package(Threads REQUIRED)
set(MPI_CXX_SKIP_MPICXX ON)
need("libopenmpi-dev openmpi-bin" openmpi MPI COMPONENTS C CXX)
need(libtbb-dev tbb-devel TBB)
need(libfmt-dev fmt fmt)
need(libhwy-dev libhwy hwy)
need(nlohmann-json3-dev nlohmann_json nlohmann_json)
need(libtomlplusplus-dev tomlplusplus tomlplusplus)
need(libboost-program-options-dev libboost-devel Boost CONFIG COMPONENTS program_options)

set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 1.10.7 QUIET COMPONENTS C)
if(NOT HDF5_FOUND OR NOT HDF5_IS_PARALLEL)
  note_missing(libhdf5-openmpi-dev "'hdf5=*=mpi_openmpi*'")
endif()

need(pkg-config pkg-config PkgConfig)
set(codecs blosc libdeflate liblzf libxxhash libzstd samplerate sndfile)
set(codecs_in_debian libblosc libdeflate liblzf libxxhash libzstd libsamplerate0 libsndfile1)
set(codecs_in_conda blosc libdeflate liblzf xxhash zstd libsamplerate libsndfile)
foreach(codec IN ZIP_LISTS codecs codecs_in_debian codecs_in_conda)
  if(PkgConfig_FOUND)
    pkg_check_modules(${codec_0} QUIET ${codec_0})
  endif()
  if(NOT ${codec_0}_FOUND)
    note_missing(${codec_1}-dev ${codec_2})
  endif()
endforeach()

if(missing_in_debian)
  message(FATAL_ERROR "mixtide needs system libraries that were not found. Run one of these:\n"
    " apt-get install${missing_in_debian}\n"
    " conda install -c conda-forge${missing_in_conda}\n"
    "For libraries in other places, set CMAKE_PREFIX_PATH. HDF5 must be a parallel build; HDF5_ROOT chooses one.")
endif()

pkg_check_modules(codecs REQUIRED IMPORTED_TARGET ${codecs})
# Newer releases give some functions other arguments unless told which interface is meant.
set_property(TARGET HDF5::HDF5 APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS H5_USE_110_API)
