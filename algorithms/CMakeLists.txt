# The plain model types are a target of their own, so that io can use them and nothing else of this folder.
add_library(mixtide_model INTERFACE)
target_include_directories(mixtide_model INTERFACE model/include)
