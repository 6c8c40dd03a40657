cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(XeLungSeg)

set(EXTENSION_HOMEPAGE "README.md")
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "XeLungSeg developers")
set(EXTENSION_DESCRIPTION "Finds the thoracic cavity in hyperpolarized 129Xe ventilation MRI, with a bundled model. Research software, not a medical device.")
set(EXTENSION_ICONURL "Resources/XeLungSeg.png")
set(EXTENSION_SCREENSHOTURLS "Resources/segmented.png Resources/corrected.png")
set(EXTENSION_DEPENDS "PyTorch")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE.txt")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(XeLungSeg)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
