/* onnxd compose: joins model files into one. */
#include "server/commands/commands.h"

const char *compose_misuse(const Settings *settings) {
    if (settings->arguments.count == 0 || !settings->output)
        return "name the models in order, and the new file with --output";
    for (size_t i = 0; i < settings->map.count; i++)
        if (!strchr(settings->map.items[i], '='))
            return "--map takes OUTPUT=INPUT";
    return NULL;
}

static Status read_models(const Settings *settings, onnxd_graph **graphs) {
    for (size_t i = 0; i < settings->arguments.count; i++) {
        const char *path = settings->arguments.items[i];
        TRY(read_model_argument(path, NULL, &graphs[i]));
        if (settings->opset)
            TRY(onnxd_error_wrap(onnxd_graph_raise_opset(graphs[i], "", settings->opset), "%s", path));
    }
    return NULL;
}

/* Cuts each --map at its equals sign. */
static void read_links(const Settings *settings, onnxd_link *links) {
    for (size_t i = 0; i < settings->map.count; i++) {
        char *rest = settings->map.items[i];
        const char *output = strsep(&rest, "=");
        *links++ = (onnxd_link){output, rest};
    }
    for (size_t i = 0; i < settings->keep.count; i++)
        *links++ = (onnxd_link){settings->keep.items[i], NULL};
}

Status compose_command(const Settings *settings) {
    const size_t count = settings->arguments.count, link_count = settings->map.count + settings->keep.count;
    onnxd_graph **graphs = calloc(count, sizeof *graphs), *joined = NULL;
    onnxd_link *links = calloc(link_count + 1, sizeof *links);
    Status error = graphs && links ? read_models(settings, graphs) : out_of_memory();
    if (error) {
        for (size_t i = 0; graphs && i < count; i++)
            onnxd_graph_free(graphs[i]);
    } else {
        read_links(settings, links);
        error = onnxd_graph_compose(graphs, count, links, link_count, &joined);
    }
    if (!error)
        error = onnxd_graph_write(joined, settings->output,
                                  settings->external_data ? ONNXD_WRITE_EXTERNAL_DATA : 0);
    onnxd_graph_free(joined);
    free((void *)graphs);
    free(links);
    return error;
}
