/* Running a request a second time, on its model's shadow version, to count how far the results differ.
 *
 * The shadow is a job of its own, which starts when the real one has been answered. The daemon has at most
 * one at a time, only while a worker is left over, and it is aborted as soon as real jobs want that worker.
 */
#ifndef SERVER_SERVING_SHADOW_H
#define SERVER_SERVING_SHADOW_H

#include "server/serving/job.h"

/* Of a real job, in this order. Whatever fails in them costs only the shadow. */
void shadow_keep_body(Job *job);
void shadow_keep_results(Job *job);
void shadow_follow(Job *job, Version *shadow_version); /* takes the reference, which may be NULL */

/* Of a shadow: in place of its event, and when it ends. */
Status shadow_compare(Job *shadow);
void shadow_end(Job *shadow);

/* Aborts the shadow, if there is one and no room for it any more. */
void shadow_give_way(Service *service);

#endif
