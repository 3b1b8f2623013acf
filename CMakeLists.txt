cmake_minimum_required(VERSION 3.20)

project(USRegQA)

# Utilities/package.py reads these too. The addresses stay empty until the repository has a public one.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_CATEGORY "Registration")
set(EXTENSION_CONTRIBUTORS "The USRegQA developers")
set(EXTENSION_DESCRIPTION "Ultrasound registration and tracking for radiotherapy that says whether each result can be trusted")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(USRegQA)

# Everything in these two folders ships, but for Python's and Numba's caches and hidden files.
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} USRegQALib/* Resources/*)
list(FILTER resources EXCLUDE REGEX "/(__pycache__/|\\.)")
set(scripts ${resources})
list(FILTER scripts INCLUDE REGEX "\\.py$")
list(FILTER resources EXCLUDE REGEX "\\.py$")

ctkMacroCompilePythonScript(
  TARGET_NAME USRegQALib
  SCRIPTS "${scripts}"
  RESOURCES "${resources}"
  DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
  INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
  NO_INSTALL_SUBDIR
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
