/* base/text.h: names that a target chose, made safe to show. */
#pragma once

/* A copy that is valid UTF-8, with U+FFFD for each bad byte and '?' for each character that
 * could drive a terminal or reorder a line. Release it with g_free. */
char *text_printable(const char *untrusted);
