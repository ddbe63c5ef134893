#include "report/text/wrappers.h"

#include <glib.h>

/* clang-format off */

/* A final '*' matches any ending. Leading underscores are left out here and ignored in names. */
static const char *const allocators[] = {
	/* libc */
	"malloc", "calloc", "realloc", "reallocarray", "memalign", "posix_memalign",
	"aligned_alloc", "valloc", "pvalloc", "mmap", "mmap64", "mremap",
	"strdup", "strndup", "wcsdup", "asprintf", "asprintf_chk", "vasprintf", "vasprintf_chk",
	"vasprintf_internal", "getline", "getdelim", "IO_getdelim", "obstack_begin*",
	"obstack_newchunk", "call_chunkfun",
	/* C++ and Rust */
	"operator new*", "cxa_allocate_exception", "rust_alloc*", "rust_realloc", "rdl_*", "rg_*",
	"rustc::__rust_*", "rustc::__rdl_*",
	/* gnulib, libiberty, and the many programs that name theirs alike */
	"xmalloc", "xcalloc", "xrealloc", "xreallocarray", "xzalloc", "xnmalloc", "xnrealloc",
	"x2realloc", "x2nrealloc", "xpalloc", "ximalloc", "xirealloc", "xcharalloc", "xmallocz",
	"xmemdup", "xstrdup", "xstrndup", "xasprintf", "xvasprintf", "xmmap", "emalloc", "ecalloc",
	"erealloc", "estrdup", "rpl_malloc", "rpl_calloc", "rpl_realloc",
	/* Redis */
	"zmalloc*", "zcalloc*", "zrealloc*", "ztrymalloc*", "ztrycalloc*", "ztryrealloc*", "zstrdup",
	"sdsnewlen", "sdsnew", "sdsdup", "sdsempty", "sdsMakeRoomFor*",
	/* GLib */
	"g_malloc*", "g_realloc*", "g_try_malloc*", "g_try_realloc*", "g_slice_alloc*", "g_memdup*",
	"g_strdup*", "g_strndup", "g_vasprintf",
	/* Python */
	"PyMem_*", "PyObject_Malloc", "PyObject_Calloc", "PyObject_Realloc", "PyObject_Arena*",
	"PyObject_VirtualAlloc", "pymalloc_*", "allocate_from_new_pool", "new_arena",
	/* SQLite */
	"sqlite3_malloc*", "sqlite3_realloc*", "sqlite3Malloc*", "sqlite3Realloc",
	"sqlite3MemMalloc", "sqlite3MemRealloc", "sqlite3DbMalloc*", "sqlite3DbRealloc*",
	"dbMallocRawFinish", "dbReallocFinish", "mallocWithAlarm",
	/* PostgreSQL */
	"palloc", "palloc0", "palloc_extended", "repalloc*", "pstrdup", "pnstrdup", "MemoryContextAlloc*",
	"MemoryContextStrdup", "AllocSetAlloc*", "AllocSetRealloc",
	/* HotSpot, V8 and Node.js */
	"os::malloc", "os::realloc", "os::strdup*", "AllocateHeap", "ReallocateHeap", "CHeapObj*",
	"Arena::grow", "ChunkPool::allocate",
	"node::NodeArrayBufferAllocator::*", "v8::internal::BackingStore::*",
	"v8::internal::Heap::AllocateExternalBackingStore", "v8::ArrayBuffer::NewBackingStore*",
	/* cgo, on the way from Go to C */
	"runtime.asmcgocall*", "runtime.cgocall",
	/* OpenSSL, Perl, Ruby, nginx, LLVM, jq */
	"CRYPTO_malloc", "CRYPTO_zalloc", "CRYPTO_realloc", "CRYPTO_strdup", "Perl_safesys*",
	"ruby_xmalloc*", "ruby_xcalloc", "ruby_xrealloc*", "objspace_xmalloc*", "ngx_alloc",
	"ngx_calloc", "ngx_memalign", "llvm::allocate_buffer", "llvm::safe_malloc",
	"llvm::safe_calloc", "llvm::safe_realloc", "llvm::SmallVectorBase*", "jv_mem_*",
	NULL,
};

static const char *const startup[] = {
	"start", "libc_start_main*", "libc_start_call_main", "start_thread", "clone", "clone3",
	"execute_native_thread_routine", "rust_try", "rust_begin_short_backtrace",
	"runtime.main", "runtime.goexit*",
	NULL,
};

static const char *const libraries[] = {
	"std::*", "gnu_cxx::*", "alloc::*", "core::*", "hashbrown::*",
	/* cgo, on the way from C to Go */
	"crosscall2", "runtime.cgocallback*", "cgoexp_*",
	NULL,
};

/* For inlined functions, whose names often come without a namespace. */
static const char *const library_folders[] = {
	"/include/c++/", "library/alloc/src/", "library/core/src/", "library/std/src/",
	"/hashbrown",
	NULL,
};

static const char *const runtime_modules[] = {
	"libc.so*", "libc-2.*", "libpthread*", "ld-linux*", "ld-musl*", "libstdc++.so*", "libc++.so*",
	"libc++abi.so*", "libstd-*",
	NULL,
};

/* As words of a function's own name, in either case. */
static const char *const dispatcher_words[] = {
	"main", "loop", "mainloop", "eventloop", "run", "dispatch", "dispatcher", "poll", "epoll",
	"events", "serve", "worker", "thread", "eval", "call", "invoke", "interpreter", "routines",
	NULL,
};

/* clang-format on */

static bool is_listed(const char *const *patterns, const char *name)
{
	for (; *patterns; patterns++) {
		if (**patterns != *name)
			continue;
		size_t length = strcspn(*patterns, "*");
		if (!strncmp(*patterns, name, length) && ((*patterns)[length] || !name[length]))
			return true;
	}
	return false;
}

/* glibc has several aliases for each function, and any of them may be the one that is named. */
static const char *undecorated(const char *name)
{
	name += strspn(name, "_");
	if (g_str_has_prefix(name, "GI_"))
		return undecorated(name + strlen("GI_"));
	return name;
}

bool is_library_name(const char *name)
{
	return is_listed(libraries, undecorated(name));
}

bool is_runtime_module(const char *file_name)
{
	return is_listed(runtime_modules, file_name);
}

bool is_dispatcher_name(const char *name)
{
	g_autoptr(GString) word = g_string_new(NULL);

	for (const char *c = g_strrstr(name, "::") ?: name; *c; c++) {
		if (g_ascii_isalpha(*c))
			g_string_append_c(word, g_ascii_tolower(*c));
		if (g_ascii_isalpha(c[1]) && !(g_ascii_islower(*c) && g_ascii_isupper(c[1])))
			continue;
		if (is_listed(dispatcher_words, word->str))
			return true;
		g_string_truncate(word, 0);
	}
	return false;
}

static bool is_library_file(const char *file)
{
	for (const char *const *folder = library_folders; *folder; folder++) {
		if (strstr(file, *folder))
			return true;
	}
	return false;
}

enum wrapper wrapper_kind(const char *name, const char *file)
{
	const char *bare = undecorated(name);

	/* A program may have a start or a clone of its own, but not with libc's underscores. */
	bool is_common_word = !strcmp(name, "start") ||
			      (!strcmp(name, "clone") && file && !g_str_has_suffix(file, ".S"));
	if (!is_common_word && is_listed(startup, bare))
		return WRAPPER_STARTUP;
	/* What cgo generates: _cgo_HASH_Cfunc_NAME, PACKAGE._Cfunc_NAME and PACKAGE._cgo_cmalloc.
	 */
	bool is_from_cgo =
		strstr(name, "_Cfunc_") || strstr(name, "_C2func_") || strstr(name, "._cgo_");
	if (is_listed(allocators, bare) || is_from_cgo || strstr(name, "::operator new") ||
	    (g_str_has_prefix(bare, "libc_") && is_listed(allocators, bare + strlen("libc_"))))
		return WRAPPER_ALLOCATOR;
	/* A C++ program's own core:: or alloc:: is not Rust's. */
	bool is_rust_crate = g_str_has_prefix(name, "core::") || g_str_has_prefix(name, "alloc::");
	if (is_library_name(name) && !(is_rust_crate && file && !g_str_has_suffix(file, ".rs")))
		return WRAPPER_LIBRARY;
	return file && is_library_file(file) ? WRAPPER_LIBRARY : WRAPPER_NONE;
}
