/* service/value_text.h: a value as it stands in the configuration, perhaps quoted and with a
 * comment after it. Release the results with g_free. */
#pragma once

#define BLANKS " \t\v\f"

/* `text` has no blanks at its ends. NULL if a quote at its start does not end the value. */
char *value_text_read(const char *text);

/* Quotes a value that value_text_read gave, if it would not otherwise read the same. */
char *value_text_write(const char *value);
