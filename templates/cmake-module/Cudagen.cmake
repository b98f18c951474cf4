# Lets a CMake project share its CUDA toolkit and architectures with Cargo. Needs CMake 3.18.
# All the choices are made by cargo-cudagen, found on PATH or through CUDAGEN_EXECUTABLE.
include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.18)
  message(FATAL_ERROR "Cudagen.cmake needs CMake 3.18 or later, and this is ${CMAKE_VERSION}.")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.18...4.0)

function(_cudagen_find required)
  if(NOT CUDAGEN_EXECUTABLE AND DEFINED ENV{CUDAGEN_EXECUTABLE})
    set(CUDAGEN_EXECUTABLE "$ENV{CUDAGEN_EXECUTABLE}" CACHE FILEPATH "The cargo-cudagen program" FORCE)
  endif()
  find_program(
    CUDAGEN_EXECUTABLE NAMES cargo-cudagen cargo-cudagen.exe PATHS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin"
    DOC "The cargo-cudagen program" NO_CMAKE_FIND_ROOT_PATH)
  if(required AND NOT CUDAGEN_EXECUTABLE)
    message(FATAL_ERROR "cargo-cudagen was not found. Install it (`cargo install --path . --features cli` in a "
                        "cudagen checkout), or set CUDAGEN_EXECUTABLE to it.")
  endif()
endfunction()

macro(_cudagen_check_arguments function)
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function}() does not know these arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "${function}() needs a value after ${arg_KEYWORDS_MISSING_VALUES}.")
  endif()
  foreach(keyword IN ITEMS ${ARGN})
    if(NOT DEFINED arg_${keyword})
      message(FATAL_ERROR "${function}() needs ${keyword}.")
    endif()
  endforeach()
endmacro()

# cudagen_cargo_environment(<variable>)
#
# A list of NAME=VALUE that gives a Cargo build this project's toolkit, host compiler and architectures.
function(cudagen_cargo_environment variable)
  set(settings "")
  if(CMAKE_CUDA_COMPILER)
    list(APPEND settings "CUDAGEN_TOOLKIT=${CMAKE_CUDA_COMPILER}")
  endif()
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND settings "CUDAHOSTCXX=${CMAKE_CUDA_HOST_COMPILER}")
  endif()
  set(architectures "${CMAKE_CUDA_ARCHITECTURES}")
  if(DEFINED _CUDAGEN_STAND_IN AND architectures STREQUAL _CUDAGEN_STAND_IN)
    set(architectures "${_CUDAGEN_ARCHITECTURES}")
  endif()
  if(architectures)
    string(REPLACE ";" "," architectures "${architectures}")
    list(APPEND settings "CUDAGEN_ARCH=" "CUDAARCHS=${architectures}")
  endif()
  set(${variable} "${settings}" PARENT_SCOPE)
endfunction()

# cudagen_use_cache([INCREMENTAL])
#
# Compiles the CUDA, C and C++ of the targets that follow through cudagen's cache. A language that has a
# launcher already keeps it. With INCREMENTAL, an edit compiles only the kernels that it changes.
function(cudagen_use_cache)
  cmake_parse_arguments(PARSE_ARGV 0 arg "INCREMENTAL" "" "")
  _cudagen_check_arguments(cudagen_use_cache)
  _cudagen_find(TRUE)
  get_property(for_all_rules GLOBAL PROPERTY RULE_LAUNCH_COMPILE)
  if(for_all_rules)
    message(STATUS "cudagen_use_cache() leaves the compilers to RULE_LAUNCH_COMPILE, which is ${for_all_rules}.")
    return()
  endif()
  set(launcher "${CUDAGEN_EXECUTABLE}" wrap)
  if(arg_INCREMENTAL)
    list(PREPEND launcher "${CMAKE_COMMAND}" -E env CUDAGEN_INCREMENTAL=1)
    # Make compiles again for a new flag, but not for a new launcher. So the patched objects go with the keyword.
    add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-DCUDAGEN_INCREMENTAL>")
  endif()
  foreach(language IN ITEMS C CXX CUDA)
    set(name CMAKE_${language}_COMPILER_LAUNCHER)
    if("$ENV{${name}}" STREQUAL "" AND (NOT ${name} OR "${${name}}" STREQUAL "${_CUDAGEN_LAUNCHER}"))
      set(${name} "${launcher}" PARENT_SCOPE)
    endif()
  endforeach()
  set(_CUDAGEN_LAUNCHER "${launcher}" PARENT_SCOPE)
endfunction()

# cudagen_detect([OPTIONAL] [ARCH <list>] [CUDA <requirement>])
#
# Sets the CUDA compiler, its host compiler and the architectures, where the user has not. Call it
# before CUDA is enabled. ARCH and CUDA are the manifest's keys. With OPTIONAL, a machine without
# cargo-cudagen gets CMake's own choices.
function(cudagen_detect)
  cmake_parse_arguments(PARSE_ARGV 0 arg "OPTIONAL" "CUDA" "ARCH")
  _cudagen_check_arguments(cudagen_detect)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(CUDA IN_LIST languages)
    get_directory_property(parent PARENT_DIRECTORY)
    get_property(detected GLOBAL PROPERTY CUDAGEN_DETECTED)
    if(parent)
      get_directory_property(parent_has_cuda DIRECTORY "${parent}" DEFINITION CMAKE_CUDA_COMPILER_LOADED)
    endif()
    if(detected OR parent_has_cuda OR NOT CMAKE_CUDA_COMPILER_LOADED)
      return()
    endif()
    message(FATAL_ERROR "cudagen_detect() was called too late: CUDA is enabled, so CMake has chosen the compiler and "
                        "the architectures already. Call it before project(... CUDA) or enable_language(CUDA), and "
                        "delete CMakeCache.txt.")
  endif()
  if(NOT languages AND NOT DEFINED PROJECT_NAME AND EXISTS "${CMAKE_TOOLCHAIN_FILE}")
    file(STRINGS "${CMAKE_TOOLCHAIN_FILE}" choices REGEX "CMAKE_(CUDA_|CXX_COMPILER|SYSTEM_PROCESSOR)")
    if(choices)
      message(FATAL_ERROR "cudagen_detect() was called too early: CMake has not read the toolchain file yet. "
                          "Write project(NAME CXX), then cudagen_detect(), then enable_language(CUDA).")
    endif()
  endif()
  if(arg_OPTIONAL)
    _cudagen_find(FALSE)
  else()
    _cudagen_find(TRUE)
  endif()
  if(NOT CUDAGEN_EXECUTABLE)
    return()
  endif()

  # What an earlier run chose is kept, like any cached value, until the project asks for something else.
  set(architectures "${CMAKE_CUDA_ARCHITECTURES}")
  if(architectures STREQUAL "$CACHE{_CUDAGEN_CHOSEN}" AND NOT "${arg_ARCH}" STREQUAL "$CACHE{_CUDAGEN_CHOSEN_FOR}")
    set(architectures "")
  endif()
  set(toolkit "${CMAKE_CUDA_COMPILER}")
  if(NOT toolkit AND CUDAToolkit_ROOT)
    list(GET CUDAToolkit_ROOT 0 toolkit)
  endif()
  if(CMAKE_CROSSCOMPILING)
    set(cpu "${CMAKE_SYSTEM_PROCESSOR}")
  else()
    set(cpu "")
  endif()
  set(folder "${CMAKE_BINARY_DIR}/cudagen")
  execute_process(
    COMMAND "${CUDAGEN_EXECUTABLE}" cmake detect "--folder=${folder}" "--compiler=${toolkit}"
            "--host-compiler=${CMAKE_CUDA_HOST_COMPILER}" "--cxx=${CMAKE_CXX_COMPILER}" "--cpu=${cpu}"
            "--cmake-version=${CMAKE_VERSION}" "--architectures=${architectures}"
            "--arch=${arg_ARCH}" "--cuda=${arg_CUDA}"
    RESULT_VARIABLE status OUTPUT_VARIABLE summary ERROR_VARIABLE words OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(REPLACE "\n" "\n " words " ${words}")
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "cudagen_detect() failed (${status}):\n${words}\nHere --toolkit stands for CMAKE_CUDA_COMPILER, "
                        "which CMake keeps from the first run; delete CMakeCache.txt to choose again.")
  elseif(NOT words STREQUAL " ")
    message(NOTICE "${words}")
  endif()
  message(STATUS "${summary}")
  include("${folder}/detected.cmake")
  set_property(GLOBAL PROPERTY CUDAGEN_DETECTED TRUE)
endfunction()

# cudagen_add_fatbin(<name> SOURCES <file>... [BINDINGS <file.rs>] [INCLUDE_DIRECTORIES <folder>...]
#                    [DEFINITIONS <macro>...] [OPTIONS <nvcc flag>...] [INHERIT <target>...])
#
# A target that builds ${CMAKE_CURRENT_BINARY_DIR}/<name>.fatbin; several sources are device-linked
# into it. INHERIT takes the include folders, definitions and options that those targets give their users.
function(cudagen_add_fatbin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "BINDINGS" "SOURCES;INCLUDE_DIRECTORIES;DEFINITIONS;OPTIONS;INHERIT")
  _cudagen_check_arguments(cudagen_add_fatbin SOURCES)
  _cudagen_find(TRUE)
  set(fatbin "${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin")
  set(outputs "${fatbin}")
  set(depfile "${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin.d")
  set(rule_target "${fatbin}")
  if(CMAKE_VERSION VERSION_LESS 3.20)
    file(RELATIVE_PATH rule_target "${CMAKE_BINARY_DIR}" "${fatbin}")
  endif()

  # One argument to a line in a file, so that no shell comes between and a changed option is a changed file.
  set(lines "--kind=fatbin\n--output=${fatbin}\n--depfile=${depfile}\n--depfile-target=${rule_target}\n")
  if(DEFINED arg_BINDINGS)
    get_filename_component(bindings "${arg_BINDINGS}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
    list(APPEND outputs "${bindings}")
    string(APPEND lines "--bindings=${bindings}\n")
  endif()
  if(CMAKE_CUDA_STANDARD)
    string(APPEND lines "--std=c++${CMAKE_CUDA_STANDARD}\n")
  endif()
  set(sources "")
  foreach(source IN LISTS arg_SOURCES)
    get_filename_component(made "${source}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
    get_filename_component(source "${source}" ABSOLUTE)
    get_source_file_property(is_generated "${made}" GENERATED)
    if(is_generated)
      set(source "${made}")
    elseif(NOT EXISTS "${source}")
      message(FATAL_ERROR "cudagen_add_fatbin(${name}): ${source} is neither a file nor the output of an earlier "
                          "add_custom_command(). If it was meant as a keyword, check its spelling.")
    endif()
    list(APPEND sources "${source}")
    string(APPEND lines "${source}\n")
  endforeach()
  # Without CUDA enabled, CMake could only give the options that are meant for another compiler.
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(kinds INCLUDE_DIRECTORIES DEFINITIONS)
  if(CUDA IN_LIST languages)
    list(APPEND kinds OPTIONS)
  endif()
  foreach(target IN LISTS arg_INHERIT)
    foreach(kind IN LISTS kinds)
      string(REGEX REPLACE "^(DEF|OPT)" "COMPILE_\\1" property "${kind}")
      list(APPEND arg_${kind} "$<TARGET_PROPERTY:${target},INTERFACE_${property}>")
    endforeach()
  endforeach()
  string(APPEND lines "@-I@${arg_INCLUDE_DIRECTORIES}\n@-D@${arg_DEFINITIONS}\n--\n@@${arg_OPTIONS}\n")
  cudagen_cargo_environment(variables)
  string(PREPEND lines "${variables}\n")

  set(arguments "${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin.$<CONFIG>.arguments")
  list(REMOVE_ITEM languages NONE)
  set(condition 1)
  if(CUDA IN_LIST languages)
    set(condition "$<COMPILE_LANGUAGE:CUDA>")
  elseif(languages)
    list(GET languages 0 language)
    set(condition "$<COMPILE_LANGUAGE:${language}>")
  endif()
  file(GENERATE OUTPUT "${arguments}" CONTENT "${lines}" CONDITION "${condition}")

  set(compile COMMAND "${CUDAGEN_EXECUTABLE}" cmake fatbin "${arguments}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  if(CMAKE_GENERATOR MATCHES "Ninja" OR (CMAKE_GENERATOR MATCHES "Make" AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.20))
    add_custom_command(
      OUTPUT ${outputs} ${compile} COMMAND "${CMAKE_COMMAND}" -E touch_nocreate ${outputs}
      DEPENDS ${sources} "${arguments}" "${CUDAGEN_EXECUTABLE}" DEPFILE "${depfile}"
      COMMENT "Building CUDA fatbin ${name}.fatbin" VERBATIM)
    add_custom_target(${name} ALL DEPENDS ${outputs})
  else()
    # This generator reads no dependency files, so cudagen is asked each time; it compiles only what changed.
    add_custom_target(${name} ALL ${compile} BYPRODUCTS ${outputs} DEPENDS ${sources} VERBATIM)
  endif()
  set_target_properties(${name} PROPERTIES CUDAGEN_FATBIN "${fatbin}")
endfunction()

# Sets `result` to the crates that a target links, at any depth. It follows no link that has a condition.
function(_cudagen_linked_crates result root)
  get_property(crates GLOBAL PROPERTY CUDAGEN_CRATES)
  set(found "")
  set(waiting "${root}")
  set(unconditional "LINK_ONLY:|BUILD_INTERFACE:|BUILD_LOCAL_INTERFACE:|TARGET_NAME_IF_EXISTS:|LINK_LIBRARY:[A-Z_]+,")
  while(NOT waiting STREQUAL "")
    list(POP_FRONT waiting target)
    string(REGEX REPLACE "^(\\$<(${unconditional}))+([^<>]*)>*$" "\\3" target "${target}")
    if(NOT TARGET "${target}" OR DEFINED "is_seen_${target}")
      continue()
    endif()
    set("is_seen_${target}" TRUE)
    get_property(real_name TARGET "${target}" PROPERTY NAME)
    get_property(type TARGET "${target}" PROPERTY TYPE)
    get_property(for_users TARGET "${target}" PROPERTY INTERFACE_LINK_LIBRARIES)
    list(APPEND waiting ${for_users})
    if(real_name IN_LIST crates)
      list(APPEND found "${real_name}")
    elseif(NOT type STREQUAL "INTERFACE_LIBRARY")
      get_property(own TARGET "${target}" PROPERTY LINK_LIBRARIES)
      list(APPEND waiting ${own})
    endif()
  endwhile()
  list(REMOVE_DUPLICATES found)
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

# Each crate's archive has its own copy of the standard library and of its dependencies, whose symbols would be mixed.
function(_cudagen_refuse_two_crates folder)
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET "${target}" PROPERTY TYPE)
    if(type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
      _cudagen_linked_crates(crates "${target}")
      if(crates MATCHES ";")
        list(JOIN crates "` and `" names)
        message(FATAL_ERROR " error: `${target}` links the Rust crates `${names}`, but a program can hold only one crate\n"
                            " fix: make one crate that depends on the others, and give only that to cudagen_add_crate()")
      endif()
    endif()
  endforeach()
  get_property(folders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(below IN LISTS folders)
    _cudagen_refuse_two_crates("${below}")
  endforeach()
endfunction()

# CMake 3.18 cannot defer a call, but it reads this variable once it has left the last list file.
function(_cudagen_refuse_two_crates_at_end variable access value list_file stack)
  if(stack STREQUAL "" OR list_file STREQUAL "")
    _cudagen_refuse_two_crates("${CMAKE_SOURCE_DIR}")
  endif()
endfunction()

# cudagen_add_crate(<name> MANIFEST <Cargo.toml> [PROFILE <profile>] [FEATURES <feature>...]
#                   [NO_DEFAULT_FEATURES] [OPTIONS <cargo argument>...])
#
# A library target for a Rust crate, built with this project's toolkit and architectures. Linking it
# also links the native libraries that the crate needs. The profile is dev for Debug, else release.
# A program that links two such targets is an error.
function(cudagen_add_crate name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_DEFAULT_FEATURES" "MANIFEST;PROFILE" "FEATURES;OPTIONS")
  _cudagen_check_arguments(cudagen_add_crate MANIFEST)
  _cudagen_find(TRUE)
  get_filename_component(manifest "${arg_MANIFEST}" ABSOLUTE)
  if(NOT EXISTS "${manifest}")
    message(FATAL_ERROR "cudagen_add_crate(${name}): ${manifest} does not exist.")
  endif()
  if(NOT DEFINED arg_PROFILE)
    set(arg_PROFILE "$<IF:$<CONFIG:Debug>,dev,release>")
  endif()
  foreach(feature IN LISTS arg_FEATURES)
    list(APPEND arg_OPTIONS "--features=${feature}")
  endforeach()
  if(arg_NO_DEFAULT_FEATURES)
    list(APPEND arg_OPTIONS --no-default-features)
  endif()

  # Which native libraries the crate needs is known only once it is built, so the linker reads them from a file.
  set(library "${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_STATIC_LIBRARY_PREFIX}${name}${CMAKE_STATIC_LIBRARY_SUFFIX}")
  set(link_file "${CMAKE_CURRENT_BINARY_DIR}/${name}.link")
  cudagen_cargo_environment(variables)
  add_custom_target(
    ${name}_cargo ALL
    COMMAND "${CMAKE_COMMAND}" -E env ${variables} "${CUDAGEN_EXECUTABLE}" cmake crate "--manifest=${manifest}"
            "--folder=${CMAKE_BINARY_DIR}/cargo" "--library=${library}" "--link-file=${link_file}" --
            "--profile=${arg_PROFILE}" ${arg_OPTIONS}
    BYPRODUCTS "${library}" "${link_file}" COMMENT "Building Rust crate ${name}" USES_TERMINAL VERBATIM)
  add_library(${name} STATIC IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${library}" INTERFACE_LINK_DEPENDS "${link_file}")
  if(MSVC)
    set_target_properties(${name} PROPERTIES INTERFACE_LINK_OPTIONS "$<HOST_LINK:@${link_file}>")
    # Rust never uses the C runtime for debugging, and a program can have only one.
    if(NOT DEFINED CMAKE_MSVC_RUNTIME_LIBRARY)
      set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreadedDLL PARENT_SCOPE)
    endif()
  else()
    set_target_properties(${name} PROPERTIES INTERFACE_LINK_LIBRARIES "-Wl,\"@${link_file}\"")
  endif()
  add_dependencies(${name} ${name}_cargo)

  # CMake refuses a link of two targets that disagree on this property. That covers the links with a condition.
  set_target_properties(${name} PROPERTIES COMPATIBLE_INTERFACE_STRING THE_ONE_RUST_CRATE_OF_A_PROGRAM
                                           INTERFACE_THE_ONE_RUST_CRATE_OF_A_PROGRAM "${name}")
  get_property(earlier GLOBAL PROPERTY CUDAGEN_CRATES)
  set_property(GLOBAL APPEND PROPERTY CUDAGEN_CRATES "${name}")
  list(LENGTH earlier count)
  if(count EQUAL 1 AND CMAKE_VERSION VERSION_LESS 3.19)
    variable_watch(CMAKE_BACKWARDS_COMPATIBILITY _cudagen_refuse_two_crates_at_end)
  elseif(count EQUAL 1)
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _cudagen_refuse_two_crates "${CMAKE_SOURCE_DIR}")
  endif()
endfunction()

cmake_policy(POP)
