/* Tool calls: how a model writes them, a grammar that forces one, and finding them in a reply.
 * `tools` is OpenAI's list of {"type": "function", "function": {"name", "description", "parameters"}}. */
#ifndef ENGINE_GENERATE_GRAMMAR_TOOLS_H
#define ENGINE_GENERATE_GRAMMAR_TOOLS_H

#include "engine/generate/grammar/grammar.h"
#include "engine/text/stops.h"
#include "engine/text/template/template.h"

/* A call is `opening`, {"name": "...", "<arguments_key>": {...}} and `closing`. */
typedef struct {
    String opening, closing;
    const char *arguments_key;
    /* What the template does itself. Otherwise put tool_write_instructions into the system message, and
     * tool_write_call into the content of the messages that made calls. */
    bool shows_tools, shows_calls;
} ToolFormat;

/* Renders a call through the template and reads off its form, once for a model. A template that shows no
 * calls gets <tool_call>; one that shows them in another form than JSON gives ONNXD_UNSUPPORTED. Lives in
 * `arena`. */
Status tool_format_discover(const ChatTemplate *chat, const Json *special_tokens, Arena *arena,
                            ToolFormat *format);

Status tool_write_instructions(const ToolFormat *format, const Json *tools, Buffer *out);
/* `arguments` is JSON text. */
void tool_write_call(const ToolFormat *format, String name, String arguments, Buffer *out);

/* Exactly one call, of the tool `name` or, if that is NULL, of any. */
Status grammar_for_tool_call(const ToolFormat *format, const Json *tools, const char *name, Arena *arena,
                             const Grammar **grammar);

typedef struct {
    String name, arguments; /* terminated; the arguments are a JSON object, as the model wrote it */
} ToolCall;

/* Whatever does not turn out to be a whole call of a listed tool is content. */
typedef struct {
    ToolCall *calls; /* those found so far, in the arena */
    size_t call_count;

    const ToolFormat *format;
    const Json *tools;
    Arena *arena;
    StopMatcher marker;
    enum { TOOLS_IN_CONTENT, TOOLS_BEFORE_CALL, TOOLS_IN_CALL, TOOLS_AFTER_CALL } place;
    Buffer held;
    size_t call_start, depth,
        closed; /* where in `held` the object began; its open brackets; the bytes of `closing` seen */
    bool in_string, in_escape;
} ToolParser;

/* The parser is freed with the arena, and borrows the format and the tools. */
Status tool_parser_new(const ToolFormat *format, const Json *tools, Arena *arena, ToolParser **result);
/* Appends to `content` what is now known not to be part of a call. */
Status tool_parser_push(ToolParser *parser, String text, Buffer *content);
/* At the end of the reply, gives up what was held back. */
Status tool_parser_finish(ToolParser *parser, Buffer *content);

#endif
