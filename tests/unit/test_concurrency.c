/* The pool and runs, through the public calls. CI also runs this under ThreadSanitizer.
 *
 * No test measures time: each waits for an event that a right scheduler must bring about, and an alarm ends
 * the program if it never comes. Only the main thread asserts. */
#include "tests/unit/support.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

enum { WORKERS = 3, WIDTH = 96, ALARM_SECONDS = 240 };

static onnxd_engine *engine;
static size_t live_at_start;

static int start_engine(void **state) {
    (void)state;
    live_at_start = onnxd_memory_usage().live_bytes;
    assert_ok(onnxd_engine_new(&(onnxd_engine_options){.threads = WORKERS}, &engine));
    return 0;
}

static int stop_engine(void **state) {
    (void)state;
    onnxd_engine_free(engine);
    assert_int_equal(onnxd_memory_usage().live_bytes, live_at_start);
    return 0;
}

static void wait_for(sem_t *event) {
    while (sem_wait(event) != 0)
        ;
}

/* ---- Models ---- */

/* For x of [n, WIDTH] filled with v > 0, "sum" is filled with (3 WIDTH + 1) v and "negated" with -v. */
static onnxd_model *branching_model(void) {
    const Builder builder = build_model();
    build_input(builder, "x", ONNXD_FLOAT);
    build_constant(builder, "ones", filled_tensor(SHAPE(WIDTH, WIDTH), 1));
    build_constant(builder, "twos", filled_tensor(SHAPE(WIDTH, WIDTH), 2));
    build_node(builder, "Abs", NAMES("x"), NAMES("shared"));
    build_node(builder, "MatMul", NAMES("shared", "ones"), NAMES("left"));
    build_node(builder, "MatMul", NAMES("shared", "twos"), NAMES("right"));
    build_node(builder, "Max", NAMES("left", "shared"), NAMES("larger"));
    build_node(builder, "Abs", NAMES("right"), NAMES("positive"));
    build_node(builder, "Sum", NAMES("larger", "positive", "shared"), NAMES("sum"));
    build_node(builder, "Neg", NAMES("x"), NAMES("negated"));
    build_output(builder, "sum");
    build_output(builder, "negated");
    return build_finish(builder, engine);
}

/* Two branches with no products, whose tiles could be counted on to keep the other workers busy.
 * For x filled with v > 0, "y" is filled with 2 v. */
static onnxd_model *forked_model(void) {
    const Builder builder = build_model();
    build_input(builder, "x", ONNXD_FLOAT);
    build_node(builder, "Abs", NAMES("x"), NAMES("left"));
    build_node(builder, "Neg", NAMES("x"), NAMES("right"));
    build_node(builder, "Sub", NAMES("left", "right"), NAMES("y"));
    build_output(builder, "y");
    return build_finish(builder, engine);
}

/* A Loop with no count and no condition. "before" tells a profile that the run has begun. */
static onnxd_model *endless_model(bool empty_body) {
    const Builder builder = build_model();
    build_input(builder, "x", ONNXD_FLOAT);
    build_node(builder, "Neg", NAMES("x"), NAMES("before"));
    const Builder body =
        build_subgraph(builder, build_node(builder, "Loop", NAMES("", "", "before"), NAMES("y")), "body");
    build_input(body, "i", ONNXD_INT64);
    build_input(body, "go", ONNXD_BOOL);
    build_input(body, "state", ONNXD_FLOAT);
    build_node(body, "Neg", NAMES("state"), NAMES("next"));
    build_output(body, "go");
    build_output(body, empty_body ? "state" : "next");
    build_output(builder, "y");
    return build_finish(builder, engine);
}

static onnxd_model *chain_model(int length) {
    const Builder builder = build_model();
    build_input(builder, "v0", ONNXD_FLOAT);
    for (int i = 0; i < length; i++) {
        char input[16], output[16];
        snprintf(input, sizeof input, "v%d", i);
        snprintf(output, sizeof output, "v%d", i + 1);
        build_node(builder, "Neg", NAMES(input), NAMES(i + 1 < length ? output : "y"));
    }
    build_output(builder, "y");
    return build_finish(builder, engine);
}

/* ---- Runs ---- */

typedef struct {
    onnxd_run *run;
    sem_t began, ended;
    atomic_int nodes;
    atomic_bool slow; /* each node then takes a millisecond more */
    Status error;
} Job;

static void count_node(void *user, const onnxd_profile_event *event) {
    (void)event;
    Job *job = user;
    if (job->nodes++ == 0)
        sem_post(&job->began);
    if (job->slow)
        usleep(1000);
}

static void job_done(void *user, onnxd_error *error) {
    Job *job = user;
    job->error = error;
    sem_post(&job->ended);
}

static void job_new(Job *job, onnxd_model *model, int64_t rows, float value, onnxd_run_options options) {
    *job = (Job){0};
    sem_init(&job->began, 0, 0);
    sem_init(&job->ended, 0, 0);
    Value *x = filled_tensor(SHAPE(rows, WIDTH), value);
    options.inputs = &x;
    if (!options.profile) {
        options.profile = count_node;
        options.profile_user = job;
    }
    assert_ok(onnxd_run_new(model, &options, &job->run));
    value_release(x);
}

static Status job_wait(Job *job) {
    wait_for(&job->ended);
    return job->error;
}

static void job_free(Job *job) {
    onnxd_run_free(job->run);
    sem_destroy(&job->began);
    sem_destroy(&job->ended);
}

static bool is_filled(const Value *tensor, int64_t rows, float value) {
    bool right = tensor && shape_equal(&tensor->shape, SHAPE(rows, WIDTH));
    for (size_t i = 0; right && i < tensor->count; i++)
        right = tensor->f32[i] == value;
    return right;
}

/* Runs the branching model in each of the three ways in turn. */
static bool answers_rightly(onnxd_model *model, int64_t rows, int number) {
    const float value = (float)(1 + number % 50);
    Job job;
    job_new(&job, model, rows, value, (onnxd_run_options){0});
    if (number % 3 == 0)
        onnxd_run_submit(job.run, job_done, &job);
    Status status =
        number % 3 == 0 ? job_wait(&job) : (number % 3 == 1 ? onnxd_run_wait : onnxd_run_here)(job.run);
    const bool right = !status && is_filled(onnxd_run_output(job.run, 0), rows, (3 * WIDTH + 1) * value) &&
                       is_filled(onnxd_run_output(job.run, 1), rows, -value);
    onnxd_error_free(status);
    job_free(&job);
    return right;
}

typedef struct {
    pthread_t thread;
    onnxd_model *model;
    int number, wrong;
} Client;

/* Together the clients use more shapes than the plan cache holds, and a few that are worth sharing out. */
static void *client_main(void *argument) {
    Client *client = argument;
    for (int i = 0; i < 40; i++) {
        const int64_t rows = i % 20 == 19 ? 400 : (client->number * 25 + i) % 190;
        client->wrong += !answers_rightly(client->model, rows, client->number + i);
    }
    return NULL;
}

static void many_threads_share_one_model(void **state) {
    (void)state;
    onnxd_model *model = branching_model();
    Client clients[8];
    for (int i = 0; i < (int)COUNT_OF(clients); i++) {
        clients[i] = (Client){.model = model, .number = i};
        assert_int_equal(pthread_create(&clients[i].thread, NULL, client_main, &clients[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        pthread_join(clients[i].thread, NULL);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        assert_int_equal(clients[i].wrong, 0);
    onnxd_model_release(model);
}

static void meet_other_branch(void *barrier, const onnxd_profile_event *event) {
    if (strcmp(event->node, "left") == 0 || strcmp(event->node, "right") == 0)
        pthread_barrier_wait(barrier);
}

/* Neither branch can end until the other is under way. */
static void heavy_branches_run_at_once(void **state) {
    (void)state;
    onnxd_model *model = forked_model();
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    Job job;
    job_new(&job, model, 8000, 1,
            (onnxd_run_options){.profile = meet_other_branch, .profile_user = &barrier});
    assert_ok(onnxd_run_wait(job.run));
    assert_true(is_filled(onnxd_run_output(job.run, 0), 8000, 2));
    job_free(&job);
    pthread_barrier_destroy(&barrier);
    onnxd_model_release(model);
}

static void a_run_keeps_its_plan_through_eviction(void **state) {
    (void)state;
    onnxd_model *model = branching_model();
    assert_true(answers_rightly(model, 1, 1));
    Job held, later;
    job_new(&held, model, 1, 2, (onnxd_run_options){0});
    assert_true(onnxd_run_estimate(held.run) > 0);
    for (int rows = 2; rows < 150; rows++)
        assert_true(answers_rightly(model, rows, 2));
    job_new(&later, model, 1, 2, (onnxd_run_options){0});
    assert_int_equal(onnxd_run_estimate(later.run), -1);
    job_free(&later);
    onnxd_model_release(model);
    assert_ok(onnxd_run_wait(held.run));
    assert_true(is_filled(onnxd_run_output(held.run, 1), 1, -2));
    job_free(&held);
}

static void unwanted_outputs_cost_nothing(void **state) {
    (void)state;
    onnxd_model *model = branching_model();
    assert_true(answers_rightly(model, 4, 1));
    Job job;
    job_new(&job, model, 4, 1, (onnxd_run_options){.wanted = (bool[]){false, true}});
    assert_ok(onnxd_run_wait(job.run));
    assert_int_equal(job.nodes, 1);
    assert_null(onnxd_run_output(job.run, 0));
    assert_true(is_filled(onnxd_run_output(job.run, 1), 4, -1));
    job_free(&job);
    assert_true(answers_rightly(model, 4, 1));
    onnxd_model_release(model);
}

static void deadlines_end_endless_loops(void **state) {
    (void)state;
    for (int options = 0; options < 4; options++) {
        onnxd_model *model = endless_model(options & 1);
        Job job;
        job_new(&job, model, 1, 1, (onnxd_run_options){.deadline = onnxd_now() + 5000000});
        assert_fails_with((options & 2 ? onnxd_run_wait : onnxd_run_here)(job.run), ONNXD_DEADLINE);
        job_free(&job);
        onnxd_model_release(model);
    }
}

/* At every stage: before it starts, while its branches run, and perhaps after it has ended. */
static void cancelling_is_safe_at_any_time(void **state) {
    (void)state;
    onnxd_model *model = branching_model();
    for (int round = 0; round < 30; round++) {
        Job job;
        job_new(&job, model, 400, 1, (onnxd_run_options){0});
        if (round == 0)
            onnxd_run_cancel(job.run);
        onnxd_run_submit(job.run, job_done, &job);
        while (job.nodes < round % 5)
            sched_yield();
        onnxd_run_cancel(job.run);
        if (job_wait(&job) || round == 0)
            assert_fails_with(job.error, ONNXD_CANCELLED);
        else
            assert_true(is_filled(onnxd_run_output(job.run, 0), 400, 3 * WIDTH + 1));
        job_free(&job);
    }
    onnxd_model_release(model);
}

static void a_run_that_passes_its_budget_gives_all_back(void **state) {
    (void)state;
    onnxd_model *model = branching_model();
    for (size_t tensors = 0; tensors < 3; tensors++) {
        onnxd_budget *budget;
        assert_ok(onnxd_budget_new(10000 + tensors * 400 * WIDTH * sizeof(float), NULL, &budget));
        Job job;
        job_new(&job, model, 400, 1, (onnxd_run_options){.budget = budget});
        assert_fails_with(onnxd_run_wait(job.run), ONNXD_TOO_LARGE);
        job_free(&job);
        assert_int_equal(onnxd_budget_used(budget), 0);
        onnxd_budget_release(budget);
    }
    onnxd_model_release(model);
}

/* With every worker in a run that only cancelling should end, another model still answers. */
static void check_gives_way(onnxd_model *hog, bool slow) {
    onnxd_model *other = branching_model();
    Job jobs[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        job_new(&jobs[i], hog, 1, 1, (onnxd_run_options){0});
        jobs[i].slow = slow;
        onnxd_run_submit(jobs[i].run, job_done, &jobs[i]);
        wait_for(&jobs[i].began);
    }
    for (int number = 0; number < 9; number++)
        assert_true(answers_rightly(other, 3, number));
    for (int i = 0; i < WORKERS; i++)
        onnxd_run_cancel(jobs[i].run);
    for (int i = 0; i < WORKERS; i++) {
        assert_fails_with(job_wait(&jobs[i]), ONNXD_CANCELLED);
        job_free(&jobs[i]);
    }
    onnxd_model_release(other);
    onnxd_model_release(hog);
}

static void endless_loops_give_way(void **state) {
    (void)state;
    check_gives_way(endless_model(false), false);
    check_gives_way(endless_model(true), false);
}

/* The chain takes 20 seconds, and must still be running when the other model has answered. */
static void long_chains_give_way(void **state) {
    (void)state;
    check_gives_way(chain_model(20000), true);
}

/* ---- Lanes ---- */

typedef struct {
    onnxd_task task;
    Job job;
} Submitter;

static void free_run_when_done(void *user, onnxd_error *error) {
    Job *job = user;
    onnxd_run_free(job->run);
    job->run = NULL;
    job_done(job, error);
}

static void submit_from_task(onnxd_task *task) {
    Job *job = &CONTAINER_OF(task, Submitter, task)->job;
    onnxd_run_submit(job->run, free_run_when_done, job);
}

/* The lane and the model are released first, so the last run frees the model on a worker. */
static void tasks_submit_runs_that_free_themselves(void **state) {
    (void)state;
    onnxd_model *model = branching_model();
    onnxd_lane *lane;
    assert_ok(onnxd_lane_new(engine, &lane));
    Submitter submitters[20];
    for (size_t i = 0; i < COUNT_OF(submitters); i++) {
        submitters[i].task.run = submit_from_task;
        job_new(&submitters[i].job, model, i % 4 ? 2 : 400, 1, (onnxd_run_options){0});
    }
    onnxd_model_release(model);
    for (size_t i = 0; i < COUNT_OF(submitters); i++)
        (i % 2 ? onnxd_lane_post : onnxd_lane_post_first)(lane, &submitters[i].task);
    onnxd_lane_release(lane);
    for (size_t i = 0; i < COUNT_OF(submitters); i++) {
        assert_ok(job_wait(&submitters[i].job));
        job_free(&submitters[i].job);
    }
}

#define ENGINE_TEST(test) cmocka_unit_test_setup_teardown(test, start_engine, stop_engine)

int main(void) {
    alarm(ALARM_SECONDS);
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(many_threads_share_one_model),
        ENGINE_TEST(heavy_branches_run_at_once),
        ENGINE_TEST(a_run_keeps_its_plan_through_eviction),
        ENGINE_TEST(unwanted_outputs_cost_nothing),
        ENGINE_TEST(deadlines_end_endless_loops),
        ENGINE_TEST(cancelling_is_safe_at_any_time),
        ENGINE_TEST(a_run_that_passes_its_budget_gives_all_back),
        ENGINE_TEST(endless_loops_give_way),
        ENGINE_TEST(long_chains_give_way),
        ENGINE_TEST(tasks_submit_runs_that_free_themselves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
