/* Picks the command and reads its settings. Exit status: 0 done, 1 failed, 2 wrong usage. */
#include "config/foreign_flags.h"
#include "config/json_memory.h"
#include "config/spelling.h"
#include "server/base/files.h"
#include "server/commands/commands.h"

enum { EXIT_USAGE = 2 };

typedef struct {
    const char *name, *arguments, *summary;
    CommandMask mask;
    const char *(*misuse)(const Settings *settings); /* or NULL */
    Status (*run)(const Settings *settings);
} Command;

static const Command commands[] = {
    {"serve", "[MODEL ...] [--models DIR]", "Serve models over HTTP", FOR_SERVE, serve_misuse, serve_command},
    {"inspect", "MODEL [--sample json|protobuf]", "Describe a model, and make a request for it", FOR_INSPECT,
     one_model_misuse, inspect_command},
    {"run", "MODEL (--inputs DIR --outputs DIR | --json FILE)", "Run a model once", FOR_RUN, run_misuse,
     run_command},
    {"score", "MODEL INPUT --output FILE [--rejects FILE] [--part K/N]",
     "Add a model's results to each row of a file", FOR_SCORE, score_misuse, score_command},
    {"bench", "MODEL [--inputs DIR] [--runs N] [--json] [--profile]", "Time a model", FOR_BENCH,
     one_model_misuse, bench_command},
    {"ops", "[DOMAIN [OPERATOR [VERSION]]] [--json]", "List the operators and their signatures", FOR_OPS,
     ops_misuse, ops_command},
    {"compose", "MODEL... --output FILE [--map OUTPUT=INPUT]", "Join models into one", FOR_COMPOSE,
     compose_misuse, compose_command},
    {"tokenize", "FOLDER [TEXT...] [--json]", "Show the tokens of texts", FOR_TOKENIZE, tokenize_misuse,
     tokenize_command},
    {"health", "[--port N]", "Exit with 0 if the local daemon is ready", FOR_HEALTH, health_misuse,
     health_command},
};

static void print_overview(FILE *stream) {
    fputs("onnxd serves ONNX models on CPUs.\n\nUsage: onnxd COMMAND [OPTIONS]\n", stream);
    for (const Command *command = commands; command < commands + COUNT_OF(commands); command++)
        fprintf(stream, "\n  onnxd %s %s\n      %s\n", command->name, command->arguments, command->summary);
    fputs("\nA MODEL is an .onnx file, or a model's folder.\n", stream);
    fputs("`onnxd COMMAND --help` lists the options of a command, and `onnxd --version` the version.\n",
          stream);
}

static int execute(const Command *command, const Settings *settings) {
    Status error = command->run(settings);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        error = file_error("write", "the standard output");
    if (!error)
        return EXIT_SUCCESS;
    print_message("onnxd: ", onnxd_error_message(error));
    onnxd_error_free(error);
    return EXIT_FAILURE;
}

/* `program` is the name by which `serve` was called, or NULL. */
static int start(const Command *command, const char *program, int argc, char **argv) {
    Settings settings;
    Complaint complaint;
    int status = EXIT_SUCCESS;
    bool good = command->mask == FOR_SERVE
                    ? settings_read_for_serving(program, argc, argv, &settings, &complaint)
                    : settings_read(command->mask, argc, argv, &settings, &complaint);
    const char *misuse = good ? NULL : complaint.text;
    if (!misuse && settings.help) {
        printf("%s.\n\nUsage: onnxd %s %s\n", command->summary, command->name, command->arguments);
        settings_print_help(command->mask, stdout);
    } else if (misuse || (command->misuse && (misuse = command->misuse(&settings)))) {
        fprintf(stderr, "onnxd %s", command->name);
        print_message(": ", misuse);
        fprintf(stderr, "Usage: onnxd %s %s\n`onnxd %s --help` lists the options.\n", command->name,
                command->arguments, command->name);
        status = EXIT_USAGE;
    } else {
        status = execute(command, &settings);
    }
    settings_free(&settings);
    return status;
}

int main(int argc, char **argv) {
    const Command *serve = commands;
    json_memory_watch();
    for (int i = 0; i < argc && i < 2; i++) /* by a link of that name, or as a container's first argument */
        if (foreign_server_named(argv[i]))
            return start(serve, argv[i], argc - i - 1, argv + i + 1);
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1] + strspn(argv[1], "-");
    if (strcmp(word, "help") == 0 || strcmp(word, "h") == 0) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "version") == 0) {
        puts("onnxd " ONNXD_VERSION);
        return EXIT_SUCCESS;
    }
    const char *server = *argv[1] == '-' ? foreign_program_of_arguments(argc - 1, argv + 1) : NULL;
    if (server)
        return start(serve, server, argc - 1, argv + 1);
    Suggestion suggestion = {word, strlen(word)};
    for (const Command *command = commands; command < commands + COUNT_OF(commands); command++) {
        if (strcmp(argv[1], command->name) == 0)
            return start(command, NULL, argc - 2, argv + 2);
        suggestion_consider(&suggestion, command->name);
    }
    fprintf(stderr, "onnxd: unknown command '%s'; did you mean `onnxd %s`?\n", argv[1],
            suggestion.best ? suggestion.best : "--help");
    return EXIT_USAGE;
}
