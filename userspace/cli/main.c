#include <stdio.h>

#include "base/log.h"
#include "userspace/cli/commands.h"

const struct command *const commands[] = {
	&record_command,
	&agent_command,
	&report_command,
	&serve_command,
	&view_worker_command,
	&top_command,
	&pgo_command,
	&symbolize_command,
	&symbol_worker_command,
	&doctor_command,
	&manual_command,
	&complete_command,
	NULL,
};

static void print_commands(FILE *out)
{
	fputs("Usage: wick COMMAND [OPTION...]\n\n", out);
	for (const struct command *const *command = commands; *command; command++)
		if ((*command)->summary)
			fprintf(out, "  %-11s%s\n", (*command)->name, (*command)->summary);
	fputs("\n'wick COMMAND --help' lists a command's options.\n", out);
}

int main(int argc, char **argv)
{
	setvbuf(stderr, NULL, _IOLBF, 0);
	if (argc < 2) {
		print_commands(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_commands(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("wick " WICK_VERSION);
		return EXIT_SUCCESS;
	}
	for (const struct command *const *command = commands; *command; command++)
		if (!strcmp(argv[1], (*command)->name))
			return (*command)->run(argc - 1, argv + 1);
	log_error("unknown command '%s' (see 'wick --help')", argv[1]);
	return EXIT_USAGE;
}
