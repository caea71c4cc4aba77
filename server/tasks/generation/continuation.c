/* One choice, from logits to its output: a token, its text, the stop strings, and then the calls of tools. */
#include "server/tasks/generation/run.h"

#include <math.h>

static String text_of(const Buffer *buffer) {
    return (String){buffer->data, buffer->size};
}

Status continuation_start(const Generation *generation, size_t index) {
    const GenerationRequest *request = &generation->request;
    GenerationRun *run = generation->run;
    const LanguageModel *model = run->model;
    Continuation *choice = &run->choices[index];
    SamplingOptions sampling = request->sampling;
    sampling.stream = request->is_seeded ? index % request->choices : index;
    TRY(sampler_new(&sampling, model->traits->vocabulary, &run->arena, &choice->sampler));
    TRY(sampler_note_prompt(choice->sampler, choice->prompt->tokens, choice->prompt->count));
    TRY(stops_start(&choice->stops, request->stops, request->stop_count, &run->arena));
    choice->is_constrained = run->grammar && !run->constrains_calls;
    if (choice->is_constrained)
        TRY(grammar_start(run->grammar, NULL, &choice->matcher));
    if (run->tools)
        TRY(tool_parser_new(&model->tool_format, run->tools, &run->arena, &choice->parser));
    const DecodeOptions decoding = {.skip_special = true,
                                    .continues_text = !request->messages || choice->is_constrained};
    return decode_stream_new(model->tokenizer, &decoding, NULL, &choice->decoding);
}

Status continuation_note_odds(const Generation *generation, Continuation *choice, const float *logits,
                              int32_t token) {
    TokenOdds odds = {{token, NAN}, logits ? generation->request.alternatives : 0};
    if (logits)
        TRY(sampler_logprobs(choice->sampler, logits, token, &odds.chosen.value, odds.alternatives,
                             &odds.alternative_count));
    buffer_append(&choice->output->odds, &odds, sizeof odds);
    return buffer_check(&choice->output->odds);
}

/* A call that the model begins of its own accord is held to the schemas from its opening to its end. */
static Status follow_call(const GenerationRun *run, Continuation *choice) {
    const ToolParser *parser = choice->parser;
    if (choice->is_constrained && grammar_may_end(&choice->matcher)) {
        choice->is_constrained = false;
    } else if (!choice->is_constrained &&
               (parser->place == TOOLS_BEFORE_CALL || parser->place == TOOLS_IN_CALL)) {
        grammar_matcher_free(&choice->matcher);
        TRY(grammar_start(run->grammar, NULL, &choice->matcher));
        TRY(grammar_advance(&choice->matcher, text_of(&parser->held), &choice->is_constrained));
    }
    return OK;
}

/* Takes run->decoded through the rest of the way. */
static Status pass_text(GenerationRun *run, Continuation *choice, bool is_last) {
    ChoiceOutput *output = choice->output;
    ToolParser *parser = choice->parser;
    Buffer *passed = parser ? &run->passed : &output->text;
    TRY(buffer_check(&run->decoded));
    if (!choice->stops.found)
        stops_push(&choice->stops, text_of(&run->decoded), passed);
    if (is_last && !choice->stops.found)
        stops_flush(&choice->stops, passed);
    run->decoded.size = 0;
    TRY(buffer_check(passed));
    if (!parser)
        return OK;
    TRY(tool_parser_push(parser, text_of(passed), &output->text));
    passed->size = 0;
    if (is_last)
        TRY(tool_parser_finish(parser, &output->text));
    output->calls = parser->calls;
    output->call_count = parser->call_count;
    return buffer_check(&output->text) ?: run->constrains_calls ? follow_call(run, choice) : OK;
}

static Status finish(Generation *generation, Continuation *choice, FinishReason reason) {
    ChoiceOutput *output = choice->output;
    TRY(decode_stream_finish(choice->decoding, &generation->run->decoded));
    TRY(pass_text(generation->run, choice, true));
    output->finish = reason == FINISH_STOP && output->call_count ? FINISH_CALLS
                     : choice->stops.found                       ? FINISH_STOP
                                                                 : reason;
    continuation_free(choice);
    return OK;
}

static bool is_end(const LanguageModel *model, int32_t token) {
    for (size_t i = 0; i < model->end_count; i++)
        if (model->ends[i] == token)
            return true;
    return false;
}

Status continuation_extend(Generation *generation, Continuation *choice, const float *logits) {
    const GenerationRequest *request = &generation->request;
    GenerationRun *run = generation->run;
    const LanguageModel *model = run->model;
    if (!choice->prompt->max_tokens)
        return finish(generation, choice, FINISH_LENGTH);
    const SamplingStep constraint = {
        .matcher = &choice->matcher, .trie = model->trie, .ends = model->ends, .end_count = model->end_count};
    TRY(sampler_pick(choice->sampler, logits, choice->is_constrained ? &constraint : NULL,
                     &choice->last_token));
    const int32_t token = choice->last_token;
    choice->generated++;
    generation->generated_tokens++;
    if (!request->ignores_end && is_end(model, token))
        return finish(generation, choice, FINISH_STOP);
    if (request->has_logprobs)
        TRY(continuation_note_odds(generation, choice, logits, token));
    if ((run->grammar || run->tools) && is_call_marker(model, token))
        buffer_append(&run->decoded, model->token_bytes[token].data, model->token_bytes[token].size);
    else
        TRY(decode_stream_push(choice->decoding, token, &run->decoded));
    TRY(pass_text(run, choice, false));
    if (choice->stops.found || (request->calls_once && choice->output->call_count))
        return finish(generation, choice, FINISH_STOP);
    return choice->generated == choice->prompt->max_tokens ? finish(generation, choice, FINISH_LENGTH) : OK;
}

void continuation_free(Continuation *choice) {
    decoder_sequence_free(choice->sequence);
    decode_stream_free(choice->decoding);
    grammar_matcher_free(&choice->matcher);
    choice->sequence = NULL;
    choice->decoding = NULL;
}
