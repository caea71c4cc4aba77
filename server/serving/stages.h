/* What the files that move a job need from each other. */
#ifndef SERVER_SERVING_STAGES_H
#define SERVER_SERVING_STAGES_H

#include "server/serving/job.h"

/* What an I/O thread reads itself, since a hand-over would cost as much. */
enum { SMALL_BODY = 8 << 10 };

/* job.c */
/* False, with a failure, once it has been aborted or is past its deadline. */
bool job_is_live(Job *job);
bool job_refuse_for_memory(Job *job, Status error);
/* Adds the time since the last stage ended to this one. */
void job_end_stage(Job *job, Stage stage, int64_t now);
void job_drop_body(Job *job);
/* Counts and logs it, frees its work, ends its sink, and drops the reference that job_start took. */
void job_finish(Job *job);

/* intake.c */
/* Inflates and parses the body, and finds the target if job_admit could not. */
bool job_read(Job *job);

/* admission.c. The first three fail the job with 429. A job has one slot, and only if it runs a model. */
bool job_could_take_slot(Job *job);
bool job_take_slot(Job *job);
/* Under the queue's lock: whether a job that is about to run can still meet its deadline. */
bool job_is_in_time(Job *job);
void job_release_slot(Job *job);
/* Releases the slots of a batch that begins. */
void admission_note_start(Queue *queue, const Batch *batch, int64_t now);
/* Its model has been loaded. That wait says nothing of how fast the queue moves. */
void admission_note_load(const Job *job);
/* The job has got as far as one deadline bounds. */
void admission_note_answer(Job *job);

/* stages.c */
/* Takes it as far as it can go now. Unless it `may_take_long`, heavy work is posted to the pool. */
void job_advance(Job *job, bool may_take_long);

/* queue.c */
void queue_add(Job *job);

/* reply.c */
void reply_open(Job *job);
/* Passes on what has been written so far, and begins the sink. */
Status reply_flush(Job *job);
/* Passes on the rest, or the failure. False if not even that could be written. */
bool reply_close(Job *job);

#endif
