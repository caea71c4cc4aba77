/* A recording to text, with Whisper. A protocol calls transcription_begin, fills in the request, and reads
 * the rest when the job has ended. */
#ifndef SERVER_TASKS_SPEECH_SPEECH_H
#define SERVER_TASKS_SPEECH_SPEECH_H

#include "server/serving/job.h"

extern const Task speech_task;

/* Its texts need last only as long as the body. */
typedef struct {
    String file;
    String language; /* a code or a name; empty to detect it */
    String prompt;
    float temperature; /* 0 rises while a window's text looks wrong */
    bool translates;   /* into English */
} SpeechRequest;

/* How the text of a window came out. */
typedef struct {
    float temperature, mean_logprob, compression_ratio, no_speech;
} WindowScores;

/* Times are in frames, which are hundredths of a second. */
typedef struct {
    size_t window, start, end;
    String text;           /* as the model wrote it, so mostly with a space in front */
    const int32_t *tokens; /* with their timestamps */
    size_t token_count;
    WindowScores scores;
} SpeechSegment;

typedef struct {
    SpeechRequest request;
    const char *language; /* as in "english" */
    double seconds;
    SpeechSegment *segments; /* none is blank */
    size_t segment_count;
    struct SpeechRun *run;
} Transcription;

/* Fails if the job's model is not Whisper. */
Status transcription_begin(Job *job, Transcription **result);

#endif
