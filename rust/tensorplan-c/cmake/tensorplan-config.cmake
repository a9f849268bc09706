# Defines tensorplan::tensorplan, the shared library, and tensorplan::static, as far as they are installed.
# This file lies in PREFIX/share/tensorplan/cmake and finds the rest from there, so the prefix can be moved.

get_filename_component(_tensorplan_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
file(GLOB _tensorplan_pc
  "${_tensorplan_prefix}/lib*/pkgconfig/tensorplan.pc" "${_tensorplan_prefix}/lib/*/pkgconfig/tensorplan.pc")
if(NOT _tensorplan_pc)
  set(tensorplan_FOUND FALSE)
  set(tensorplan_NOT_FOUND_MESSAGE "no library folder of ${_tensorplan_prefix} holds pkgconfig/tensorplan.pc")
  return()
endif()
list(GET _tensorplan_pc 0 _tensorplan_pc)
get_filename_component(_tensorplan_libdir "${_tensorplan_pc}/../.." ABSOLUTE)

function(_tensorplan_import target type file libraries)
  if(NOT TARGET ${target} AND EXISTS "${_tensorplan_libdir}/${file}")
    add_library(${target} ${type} IMPORTED)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION "${_tensorplan_libdir}/${file}"
      INTERFACE_INCLUDE_DIRECTORIES "${_tensorplan_prefix}/include"
      INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endfunction()

# The system libraries that Rust's own need, as rustc reported them for this build.
file(STRINGS "${_tensorplan_pc}" _tensorplan_system REGEX "^Libs.private:")
string(REGEX REPLACE "^Libs.private:" "" _tensorplan_system "${_tensorplan_system}")
separate_arguments(_tensorplan_system UNIX_COMMAND "${_tensorplan_system}")

_tensorplan_import(tensorplan::tensorplan SHARED
  "${CMAKE_SHARED_LIBRARY_PREFIX}tensorplan${CMAKE_SHARED_LIBRARY_SUFFIX}" "")
_tensorplan_import(tensorplan::static STATIC
  "${CMAKE_STATIC_LIBRARY_PREFIX}tensorplan${CMAKE_STATIC_LIBRARY_SUFFIX}" "${_tensorplan_system}")
