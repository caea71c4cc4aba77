/* The steps. Each takes a token from every choice that is being written, and a piece of the prompts that are
 * being read: a short one if streams would wait for it. A decoder that is not steady takes one sequence a
 * step, in pieces that depend on nothing else. */
#include "server/tasks/generation/run.h"

#include <sys/random.h>

enum { PIECE_BESIDE_STREAMS = 64 };

typedef struct {
    Job *job;
    Continuation *choice;
} StepMember;

typedef struct {
    const LanguageModel *model;
    StepPart parts[MOST_SEQUENCES];
    StepMember members[MOST_SEQUENCES];
    size_t count;
} GenerationStep;

Status generation_begin(Job *job, Generation **result) {
    const Instance *instance = job->target.instance;
    if (instance->task != &generation_task || !instance->task_state)
        return instance->task == &generation_task && instance->task_problem
                   ? unsupported("model '%s' cannot generate text: %s", job->model, instance->task_problem)
                   : unsupported("model '%s' does not generate text; that takes a decoder in its folder, "
                                 "with tokenizer.json and config.json or genai_config.json",
                                 job->model);
    TRY(job_choose_task(job, &generation_task));
    Generation *generation = *result = job->work;
    TRY(ARENA_NEW(&job->arena, generation->run, 1));
    const LanguageModel *model = generation->run->model = instance->task_state;
    generation->request =
        (GenerationRequest){.prompt_count = 1, .choices = 1, .max_tokens = -1, .sampling = model->sampling};
    uint64_t *seed = &generation->request.sampling.seed;
    return getentropy(seed, sizeof *seed) == 0 ? OK : internal_error("the system gives no random numbers");
}

String generation_token_bytes(const Job *job, int32_t token) {
    const LanguageModel *model = ((const Generation *)job->work)->run->model;
    return (size_t)token < model->token_count ? model->token_bytes[token] : string_of("");
}

DecoderPages generation_pages(const Instance *instance) {
    const LanguageModel *model = instance && instance->task == &generation_task ? instance->task_state : NULL;
    return model ? decoder_pages(model->decoder) : (DecoderPages){0};
}

/* ---- Who takes part ---- */

static bool can_step(const Generation *generation, size_t index) {
    const Continuation *choice = &generation->run->choices[index];
    return choice->sequence && (choice->generated || index % generation->request.choices == 0);
}

static Joining join(Batch *batch, Job *job) {
    const Generation *generation = job->work;
    size_t count = 0;
    for (size_t i = 0; i < generation->output_count; i++)
        count += can_step(generation, i);
    if (batch->first && batch->rows + count > MOST_SEQUENCES)
        return JOIN_FULL;
    batch->rows += (int64_t)count;
    return generation->run->model->traits->is_steady ? JOIN_TAKEN : JOIN_TAKEN_LAST;
}

static void gather_members(GenerationStep *step, Job *first) {
    size_t most = step->model->traits->is_steady ? MOST_SEQUENCES : 1;
    for (Job *job = first; job; job = job->next) {
        const Generation *generation = job->work;
        GenerationRun *run = generation->run;
        for (size_t i = 0; i < generation->output_count && step->count < most; i++) {
            if (can_step(generation, run->turn))
                step->members[step->count++] = (StepMember){job, &run->choices[run->turn]};
            run->turn = (run->turn + 1) % generation->output_count;
        }
    }
}

static size_t unread_tokens(const Continuation *choice) {
    return choice->generated ? 0 : choice->prompt->count - decoder_sequence_length(choice->sequence);
}

/* Lowest first. A prompt counts as half as long for every few steps that it has missed, so that none starves.
 */
static size_t place_in_step(const Continuation *choice) {
    return choice->generated ? 0
                             : 1 + (unread_tokens(choice) >> smaller(choice->prompt->missed_steps / 8, 32));
}

static int by_place(const void *a, const void *b) {
    const StepMember *first = a, *second = b;
    size_t x = place_in_step(first->choice), y = place_in_step(second->choice);
    return x != y ? (x > y) - (x < y) : (first->choice > second->choice) - (first->choice < second->choice);
}

static bool echoes_odds(const Generation *generation) {
    return generation->request.echoes && generation->request.has_logprobs;
}

/* As late as can be, since a request just ahead may have read the same tokens. The last is always read, for
 * its logits. */
static Status begin_prompt(StepMember member) {
    Generation *generation = member.job->work;
    Prompt *prompt = member.choice->prompt;
    if (prompt->has_begun || echoes_odds(generation))
        return OK;
    prompt->has_begun = true;
    TRY(decoder_sequence_reuse(member.choice->sequence, prompt->tokens, prompt->count - 1));
    generation->cached_tokens += decoder_sequence_length(member.choice->sequence);
    return OK;
}

static StepPart prompt_piece(StepMember member, size_t most) {
    const Continuation *choice = member.choice;
    bool reads_all = echoes_odds(member.job->work);
    size_t left = unread_tokens(choice),
           count = smaller(left, reads_all ? smaller(most, MOST_ECHOED_ROWS) : most);
    return (StepPart){choice->sequence, choice->prompt->tokens + choice->prompt->count - left, count,
                      reads_all ? count : count == left};
}

/* The prompts that are nearest their end go first, and those that find no room leave the step. */
static Status make_parts(GenerationStep *step) {
    const DecoderTraits *traits = step->model->traits;
    qsort(step->members, step->count, sizeof *step->members, by_place);
    size_t room = step->members[0].choice->generated ? PIECE_BESIDE_STREAMS
                                                     : larger(traits->longest_piece, PIECE_BESIDE_STREAMS),
           count = 0;
    for (; count < step->count && room; count++) {
        StepMember member = step->members[count];
        if (member.choice->generated) {
            step->parts[count] = (StepPart){member.choice->sequence, &member.choice->last_token, 1, 1};
            continue;
        }
        TRY(begin_prompt(member));
        step->parts[count] = prompt_piece(member, smaller(room, traits->longest_piece));
        room -= step->parts[count].count;
    }
    for (size_t i = count; i < step->count; i++)
        step->members[i].choice->prompt->missed_steps++;
    step->count = count;
    return OK;
}

/* ---- What comes of it ---- */

static Status note_prompt_odds(const Generation *generation, Continuation *choice, const StepPart *part) {
    const Prompt *prompt = choice->prompt;
    size_t first = part->tokens - prompt->tokens, width = generation->run->model->traits->vocabulary;
    if (!first)
        TRY(continuation_note_odds(generation, choice, NULL, prompt->tokens[0]));
    for (size_t row = 0; row < part->count && first + row + 1 < prompt->count; row++)
        TRY(continuation_note_odds(generation, choice, part->logits + row * width,
                                   prompt->tokens[first + row + 1]));
    return OK;
}

/* The reader comes last, since it may finish at once. */
static Status begin_choices(Generation *generation, Continuation *reader, const float *logits) {
    const Buffer *odds = &reader->output->odds;
    for (size_t i = generation->request.choices; i-- > 0;) {
        Continuation *choice = reader + i;
        buffer_append(&choice->output->text, reader->prompt->text.data, reader->prompt->text.size);
        if (i) {
            TRY(decoder_sequence_fork(reader->sequence, choice->sequence));
            buffer_append(&choice->output->odds, odds->data, odds->size);
        }
        TRY(continuation_extend(generation, choice, logits));
    }
    return OK;
}

static Status take_part(StepMember member, const StepPart *part) {
    Generation *generation = member.job->work;
    Continuation *choice = member.choice;
    if (choice->generated)
        return continuation_extend(generation, choice, part->logits);
    if (echoes_odds(generation))
        TRY(note_prompt_odds(generation, choice, part));
    if (unread_tokens(choice))
        return OK;
    return begin_choices(generation, choice,
                         part->logits + (part->read - 1) * generation->run->model->traits->vocabulary);
}

static void count_token(Job *job, size_t added, int64_t now) {
    const Generation *generation = job->work;
    GenerationRun *run = generation->run;
    Metrics *metrics = &job->target.version->metrics;
    metrics->generated_tokens += added;
    if (run->last_token_at != now)
        metrics_observe_time(run->last_token_at ? &metrics->next_token : &metrics->first_token,
                             now - (run->last_token_at ?: job->begun));
    run->last_token_at = now;
    job_renew_deadline(job);
}

static void share_out(GenerationStep *step) {
    int64_t now = onnxd_now();
    for (size_t i = 0; i < step->count; i++) {
        Job *job = step->members[i].job;
        const Generation *generation = job->work;
        size_t before = generation->generated_tokens;
        if (!job->failure.error)
            job_succeeds(job, take_part(step->members[i], &step->parts[i]));
        if (generation->generated_tokens > before)
            count_token(job, generation->generated_tokens - before, now);
        value_release(step->parts[i].owner);
    }
}

static Status begin_step(Batch *batch, onnxd_run **run) {
    (void)run;
    GenerationStep step = {((const Generation *)batch->first->work)->run->model};
    gather_members(&step, batch->first);
    TRY(make_parts(&step));
    /* Shared with nothing, and reached only by a model that asks for far more than its layers suggest. */
    onnxd_run_options options = {.deadline = batch_deadline(batch)};
    TRY(onnxd_budget_new(step.model->step_bytes + batch->first->service->request_limit, NULL,
                         &options.budget));
    Status error = decoder_step(step.model->decoder, step.parts, step.count, &options);
    onnxd_budget_release(options.budget);
    if (!error)
        share_out(&step);
    return error;
}

static Status end_step(Batch *batch, onnxd_run *run) {
    (void)run;
    for (Job *job = batch->first; job; job = job->next) {
        const Generation *generation = job->work;
        job->has_more = job->alone = false;
        for (size_t i = 0; i < generation->output_count && !job->failure.error; i++)
            job->has_more |= generation->outputs[i].finish == FINISH_NOT_YET;
    }
    return OK;
}

static size_t event_size(const Job *job) {
    const Generation *generation = job->work;
    return job->streams || !generation->request.has_logprobs
               ? 0
               : (generation->generated_tokens + generation->prompt_tokens) *
                     (1 + generation->request.alternatives);
}

static void release(Job *job) {
    const Generation *generation = job->work;
    if (generation->generated_tokens) {
        job->target.version->metrics.prompt_tokens += generation->prompt_tokens;
        job->target.version->metrics.cached_tokens += generation->cached_tokens;
    }
    generation_release(job);
}

const Task generation_task = {.name = "generation",
                              .open = language_model_open,
                              .work_size = sizeof(Generation),
                              .prepare = generation_prepare,
                              .join = join,
                              .begin_step = begin_step,
                              .end_step = end_step,
                              .steps_in_turn = true,
                              .is_open_ended = true,
                              .event_size = event_size,
                              .release = release};
