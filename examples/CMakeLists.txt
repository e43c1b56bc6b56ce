# A project of its own, to copy: cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=WHERE_MIXTIDE_IS_INSTALLED
cmake_minimum_required(VERSION 3.22)
project(mixtide_examples LANGUAGES CXX)

if(NOT TARGET mixtide::mixtide)
  find_package(mixtide 0.1 REQUIRED)
endif()

add_executable(train_gmm train_gmm.cpp)
target_link_libraries(train_gmm PRIVATE mixtide::mixtide)

add_executable(correlations correlations.cpp)
target_link_libraries(correlations PRIVATE mixtide::mixtide)
