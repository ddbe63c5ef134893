/* symbols/debuginfod.h: debug files from the servers in DEBUGINFOD_URLS. */
#pragma once

/* Waits for the download, unless the file is cached. Returns a descriptor or a negative errno. */
int debuginfod_download(const char *build_id);
