#include "server/protocols/openai/transcript.h"
#include "engine/json/text.h"
#include "server/protocols/common/pipeline_json.h"

const char *transcript_type(TranscriptFormat format) {
    return format == TRANSCRIPT_VTT                                ? "text/vtt; charset=utf-8"
           : format == TRANSCRIPT_TEXT || format == TRANSCRIPT_SRT ? "text/plain; charset=utf-8"
                                                                   : NULL;
}

/* ---- Subtitles ---- */

static void write_time(Buffer *out, size_t frames, char mark) {
    const size_t seconds = frames / 100;
    buffer_format(out, "%02zu:%02zu:%02zu%c%02zu0", seconds / 3600, seconds / 60 % 60, seconds % 60, mark,
                  frames % 100);
}

/* On one line, and with nothing that a player would take for another cue. SubRip has no escapes. */
static void write_cue_text(Buffer *out, String text, bool is_vtt) {
    for (size_t i = 0; i < text.size; i++) {
        const char c = text.data[i];
        if ((unsigned char)c < ' ')
            buffer_char(out, ' ');
        else if (is_vtt && strchr("&<>", c))
            buffer_text(out, c == '&' ? "&amp;" : c == '<' ? "&lt;" : "&gt;");
        else if (c == '>' && i > 1 && memcmp(text.data + i - 2, "--", 2) == 0)
            buffer_text(out, " >");
        else
            buffer_char(out, c);
    }
}

static void write_cues(const Transcription *transcription, bool is_vtt, Buffer *out) {
    buffer_text(out, is_vtt ? "WEBVTT\n\n" : "");
    for (size_t i = 0; i < transcription->segment_count; i++) {
        const SpeechSegment *segment = &transcription->segments[i];
        if (!is_vtt)
            buffer_format(out, "%zu\n", i + 1);
        write_time(out, segment->start, is_vtt ? '.' : ',');
        buffer_text(out, " --> ");
        write_time(out, segment->end, is_vtt ? '.' : ',');
        buffer_char(out, '\n');
        write_cue_text(out, string_trim(segment->text), is_vtt);
        buffer_text(out, "\n\n");
    }
}

/* ---- Text and JSON ---- */

static Status write_whole_text(const Transcription *transcription, bool as_json, Buffer *out) {
    Buffer joined = {out->budget};
    for (size_t i = 0; i < transcription->segment_count; i++)
        buffer_append(&joined, transcription->segments[i].text.data, transcription->segments[i].text.size);
    Status error = buffer_terminate(&joined);
    const String text = string_trim((String){joined.data, joined.size});
    if (!error && as_json)
        json_write_string(out, text);
    else if (!error)
        buffer_append(out, text.data, text.size);
    buffer_free(&joined);
    return error;
}

static void write_named_score(Buffer *out, const char *name, float score) {
    buffer_format(out, ",\"%s\":", name);
    write_score(out, score);
}

static void write_segment(const SpeechSegment *segment, size_t id, Buffer *out) {
    buffer_format(out, "%s{\"id\":%zu,\"seek\":%zu,\"start\":%.2f,\"end\":%.2f,\"text\":", id ? "," : "", id,
                  segment->window, (double)segment->start / 100, (double)segment->end / 100);
    json_write_string(out, segment->text);
    buffer_text(out, ",\"tokens\":[");
    for (size_t i = 0; i < segment->token_count; i++)
        buffer_format(out, "%s%d", i ? "," : "", segment->tokens[i]);
    buffer_char(out, ']');
    write_named_score(out, "temperature", segment->scores.temperature);
    write_named_score(out, "avg_logprob", segment->scores.mean_logprob);
    write_named_score(out, "compression_ratio", segment->scores.compression_ratio);
    write_named_score(out, "no_speech_prob", segment->scores.no_speech);
    buffer_char(out, '}');
}

/* The language is that of the text, so English for a translation. */
static void write_details(const Transcription *transcription, Buffer *out) {
    const bool translates = transcription->request.translates;
    buffer_format(out, ",\"task\":\"%s\",\"language\":\"%s\",\"duration\":%.3f,\"segments\":[",
                  translates ? "translate" : "transcribe", translates ? "english" : transcription->language,
                  transcription->seconds);
    for (size_t i = 0; i < transcription->segment_count; i++)
        write_segment(&transcription->segments[i], i, out);
    buffer_char(out, ']');
}

Status transcript_write(const Transcription *transcription, TranscriptFormat format, Buffer *out) {
    if (format == TRANSCRIPT_SRT || format == TRANSCRIPT_VTT) {
        write_cues(transcription, format == TRANSCRIPT_VTT, out);
        return OK;
    }
    const bool as_json = format != TRANSCRIPT_TEXT;
    buffer_text(out, as_json ? "{\"text\":" : "");
    TRY(write_whole_text(transcription, as_json, out));
    if (format == TRANSCRIPT_VERBOSE)
        write_details(transcription, out);
    buffer_text(out, as_json ? "}\n" : "\n");
    return OK;
}
