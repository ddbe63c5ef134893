/* report/html/html.h: one page that holds its own script, style and data, made from page/. */
#pragma once
#include "report/options.h"

report_writer html_report_write;
