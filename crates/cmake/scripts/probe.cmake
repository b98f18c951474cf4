# Included after each project() of a build that Cargo drives. It adds a program that is never
# built, so that CMake says what a user of the wanted targets must include, define and link.
if(TARGET cudagen_probe OR NOT CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  return()
endif()

enable_language(CXX)
include("${CMAKE_CURRENT_LIST_DIR}/settings.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/launcher.cmake" OPTIONAL)

add_executable(cudagen_probe EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/probe.cpp")
set_target_properties(cudagen_probe PROPERTIES LINKER_LANGUAGE CXX CUDA_RESOLVE_DEVICE_SYMBOLS OFF)

set(cudagen_found "")
foreach(cudagen_target IN LISTS CUDAGEN_TARGETS)
  target_link_libraries(cudagen_probe PRIVATE "$<TARGET_NAME_IF_EXISTS:${cudagen_target}>")
  # Its name, its type, and the name behind an alias.
  string(APPEND cudagen_found "$<$<TARGET_EXISTS:${cudagen_target}>:${cudagen_target} "
                "$<TARGET_PROPERTY:${cudagen_target},TYPE> $<TARGET_PROPERTY:${cudagen_target},NAME>>\n")
endforeach()
file(GENERATE OUTPUT "${CMAKE_BINARY_DIR}/cudagen-found.txt" CONTENT "${cudagen_found}")
