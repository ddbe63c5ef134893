/* An LD_AUDIT module. It runs, with a C library of its own, while the program's libraries are still
 * being loaded, and makes calls that no loader of Debian 12 makes. */
#include <link.h>
#include <unistd.h>

unsigned la_version(unsigned version)
{
	lseek(-1, 0, SEEK_SET);
	return version;
}

unsigned la_objopen(struct link_map *map __attribute__((unused)),
		    Lmid_t lmid __attribute__((unused)), uintptr_t *cookie __attribute__((unused)))
{
	getppid();
	return 0;
}
