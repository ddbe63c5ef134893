/* Preloaded into heapwatch, it makes libdw 0.188 read sections as later versions do: with
 * elf_rawdata, where it calls elf_getdata. */
#include <dlfcn.h>
#include <libelf.h>
#include <stdbool.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
Elf_Data *elf_getdata(Elf_Scn *section, Elf_Data *previous)
{
	Dl_info caller;
	bool is_libdw =
		dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "/libdw");
	typeof(elf_getdata) *real = dlsym(RTLD_NEXT, is_libdw ? "elf_rawdata" : "elf_getdata");

	return real(section, previous);
}
