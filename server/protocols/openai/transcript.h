/* A transcription in each of OpenAI's response formats. */
#ifndef SERVER_PROTOCOLS_OPENAI_TRANSCRIPT_H
#define SERVER_PROTOCOLS_OPENAI_TRANSCRIPT_H

#include "server/tasks/speech/speech.h"

typedef enum {
    TRANSCRIPT_JSON,
    TRANSCRIPT_TEXT,
    TRANSCRIPT_SRT,
    TRANSCRIPT_VTT,
    TRANSCRIPT_VERBOSE,
} TranscriptFormat;

/* For Sink.type. */
const char *transcript_type(TranscriptFormat format);
Status transcript_write(const Transcription *transcription, TranscriptFormat format, Buffer *out);

#endif
