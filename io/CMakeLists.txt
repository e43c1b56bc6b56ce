file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(mixtide_io STATIC ${sources})
target_include_directories(mixtide_io PUBLIC include PRIVATE src)
target_link_libraries(mixtide_io
  PUBLIC mixtide_engine mixtide_model
  PRIVATE Boost::headers HDF5::HDF5 MPI::MPI_CXX TBB::tbb fmt::fmt nlohmann_json::nlohmann_json PkgConfig::codecs)
