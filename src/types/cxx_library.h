/* types/cxx_library.h: whether a process's own code uses libstdc++. */
#pragma once
#include <glib.h>
#include <stdbool.h>

#include "modules/loaded_files.h"

enum cxx_use {
	CXX_UNUSED,
	CXX_PERHAPS, /* it is loaded, but the program's file is missing */
	CXX_USED,
};

/* Being loaded is not enough: jemalloc, tcmalloc and ICU bring it into programs in C. */
enum cxx_use cxx_library_use(const GArray *files);

/* The C and C++ libraries, the loader and the allocators, as shared libraries. */
bool is_runtime_library(const struct loaded_file *file);
