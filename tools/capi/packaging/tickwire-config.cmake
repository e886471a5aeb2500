# Defines tickwire::shared and tickwire::static.
get_filename_component(_tickwire_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET tickwire::shared)
  add_library(tickwire::shared SHARED IMPORTED)
  add_library(tickwire::static STATIC IMPORTED)
  set_target_properties(tickwire::shared tickwire::static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_tickwire_prefix}/include")
  set_target_properties(tickwire::shared PROPERTIES
    IMPORTED_LOCATION "${_tickwire_prefix}/lib/libtickwire.so.0"
    IMPORTED_SONAME libtickwire.so.0)
  set_target_properties(tickwire::static PROPERTIES
    IMPORTED_LOCATION "${_tickwire_prefix}/lib/libtickwire.a"
    INTERFACE_LINK_LIBRARIES "pthread;m;dl")
endif()
unset(_tickwire_prefix)
