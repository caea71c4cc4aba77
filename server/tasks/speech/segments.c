/* From the tokens of a window to timed segments of text. */
#include "engine/media/mel.h"
#include "server/tasks/speech/run.h"

Status speech_decode(SpeechRun *run, const int32_t *tokens, size_t count) {
    int32_t *words;
    size_t word_count = 0;
    TRY(ARENA_NEW(&run->attempt.arena, words, count));
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < run->model->vocabulary.end)
            words[word_count++] = tokens[i];
    run->text.size = 0;
    TRY(tokenizer_decode(run->model->tokenizer, words, word_count, &(DecodeOptions){0}, &run->text));
    return buffer_terminate(&run->text);
}

void history_add(SpeechRun *run, const int32_t *tokens, size_t count) {
    const size_t room = run->model->traits->context / 2 - 1, added = smaller(count, room),
                 kept = smaller(run->history_count, room - added);
    memmove(run->history, run->history + run->history_count - kept, kept * sizeof *tokens);
    memcpy(run->history + kept, tokens + count - added, added * sizeof *tokens);
    run->history_count = kept + added;
}

/* `start` and `end` count from the window's first frame. */
static Status add_segment(Job *job, const int32_t *tokens, size_t count, size_t start, size_t end) {
    Transcription *transcription = job->work;
    SpeechRun *run = transcription->run;
    TRY(speech_decode(run, tokens, count));
    const String text = {run->text.data, run->text.size};
    if (!string_trim(text).size)
        return OK;
    SpeechSegment segment = {run->frame, run->frame + start,   run->frame + end,
                             text,       .token_count = count, .scores = run->attempt.scores};
    TRY(arena_text(&job->arena, text, &segment.text.data));
    TRY(ARENA_COPY(&job->arena, segment.tokens, tokens, count));
    TRY(ARENA_GROW(&job->arena, transcription->segments, transcription->segment_count));
    transcription->segments[transcription->segment_count++] = segment;
    history_add(run, tokens, count);
    return OK;
}

static size_t frame_of(const SpeechRun *run, int32_t timestamp) {
    return (size_t)(timestamp - run->model->vocabulary.first_time) * FRAMES_PER_TIMESTAMP;
}

/* Two timestamps in a row part two segments. Unless one alone ends the tokens, the window cut the last
 * segment short, and the next window begins with it. speech_restrict_logits sees to it that the tokens begin
 * with a timestamp and that every segment takes time, so the window always moves. */
Status segments_add(Job *job, size_t *frames) {
    const SpeechRun *run = speech_run(job);
    const int32_t *tokens = run->tokens + run->attempt.opened, first_time = run->model->vocabulary.first_time;
    const size_t count = run->attempt.count - run->attempt.opened;
    size_t first = 0;
    *frames = smaller(MEL_FRAMES, run->frame_count - run->frame);
    for (size_t i = 1; i < count; i++) {
        if (tokens[i - 1] < first_time || tokens[i] < first_time)
            continue;
        TRY(add_segment(job, tokens + first, i - first, frame_of(run, tokens[first]),
                        frame_of(run, tokens[i - 1])));
        first = i;
    }
    const bool is_closed = count - first > 1 && tokens[count - 1] >= first_time;
    if (first && !is_closed) {
        *frames = frame_of(run, tokens[first - 1]);
        return OK;
    }
    return add_segment(job, tokens + first, count - first, first ? frame_of(run, tokens[first]) : 0,
                       is_closed ? frame_of(run, tokens[count - 1]) : *frames);
}
