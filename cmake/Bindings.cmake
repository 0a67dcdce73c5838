# Finds what the Python bindings are built against: an interpreter, and the PyTorch that it has.
#
# Under pip, that PyTorch also supplies LibTorch. In any other build, LibTorch is found as usual,
# and must be of the same release.

if(NOT SHARDPROOF_BINDINGS_WHEEL)
  set(Python_EXECUTABLE "${SHARDPROOF_BINDINGS_PYTHON}")
endif()
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The bindings need Python 3.10 or later, with its headers. On Debian and "
                      "Ubuntu, those are in the package python3-dev.")
endif()

set(probe "import sys, torch; print(torch.__version__, torch.__path__[0], sys.base_prefix, sep=';')")
# pip hides the installed packages from a build through environment variables, which -E ignores.
foreach(isolation "" -E)
  execute_process(COMMAND "${Python_EXECUTABLE}" ${isolation} -c "${probe}"
                  OUTPUT_VARIABLE found ERROR_VARIABLE complaint OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(found)
    break()
  endif()
endforeach()
if(NOT found)
  message(FATAL_ERROR "${Python_EXECUTABLE} cannot import PyTorch:\n${complaint}\n"
                      "Install PyTorch 2.10 or later first. If you have, install scikit-build-core "
                      "too, and build with --no-build-isolation.")
endif()
list(POP_FRONT found Bindings_TORCH_VERSION torch_folder python_prefix)
if(Bindings_TORCH_VERSION VERSION_LESS 2.10)
  message(FATAL_ERROR "The bindings need PyTorch 2.10 or later, and this is ${Bindings_TORCH_VERSION}")
endif()

# A wheel of PyTorch has its headers inside it. A conda environment has them beside its other ones,
# whose libraries must then be taken from there too.
set(torch_root "${torch_folder}")
if(NOT EXISTS "${torch_root}/include/pybind11")
  set(torch_root "${python_prefix}")
endif()
set(Bindings_PYBIND11_DIR "${torch_root}/include")
set(Bindings_TORCH_PYTHON "${torch_folder}/lib/libtorch_python.so")
if(NOT EXISTS "${Bindings_PYBIND11_DIR}/pybind11")
  message(FATAL_ERROR "Found no headers of pybind11 in ${torch_folder} or ${python_prefix}")
endif()
if(SHARDPROOF_BINDINGS_WHEEL)
  list(PREPEND CMAKE_PREFIX_PATH "${torch_root}")
endif()
