# Lets the binaries of a build on Debian 12 load with glibc 2.34 and libstdc++ 11, as on RHEL 9.
add_library(normjit_older_systems OBJECT ${CMAKE_CURRENT_LIST_DIR}/older_systems.cpp)
target_link_options(normjit_older_systems INTERFACE
  LINKER:--wrap=arc4random
  LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
