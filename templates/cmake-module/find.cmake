# Lets find_package(Cudagen) load the module beside this file.
include("${CMAKE_CURRENT_LIST_DIR}/Cudagen.cmake")
set(Cudagen_FOUND TRUE)
