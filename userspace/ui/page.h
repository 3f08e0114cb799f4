/** @file The viewer's page, with its styles and scripts inside. It is part of the program. */
#pragma once
#include "userspace/query/print.h"

/** Without data: such a page asks the server that it came from. */
extern const char page_start[], page_end[];

/** The page with one graph inside it. */
tree_printer page_print;
