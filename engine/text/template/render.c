/* Walks a template's tree. What is set inside a turn of a loop or inside a capture ends with it, and a macro
 * sees only its own names and the top level's. */
#include "engine/text/template/syntax.h"

enum { DEFAULT_STEPS = 20000000, DEFAULT_MEMORY = 256 << 20, DEFAULT_OUTPUT = 16 << 20, MOST_LOCALS = 1024 };

typedef enum { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } JinjaFlow;

typedef struct {
    size_t count;  /* of the locals */
    size_t first;  /* the innermost scope's first */
    size_t oldest; /* the first that the running macro sees */
    bool is_local; /* false at the top level */
} JinjaScope;

typedef struct {
    TemplateWork work;
    PyValue globals;
    Buffer locals; /* of PyMember */
    JinjaScope scope;
    MarkedText out;
} JinjaRenderer;

static PyValue evaluate(JinjaRenderer *renderer, const TemplateNode *node);
static JinjaFlow run(JinjaRenderer *renderer, const TemplateNode *body);

static PyValue key_of(String name) {
    return py_str(marked_own(name));
}

/* Returns the scope to restore. */
static JinjaScope open_scope(JinjaRenderer *renderer) {
    const JinjaScope outer = renderer->scope;
    renderer->scope.first = outer.count;
    renderer->scope.is_local = true;
    return outer;
}

static PyMember *find_local(JinjaRenderer *renderer, String name, size_t oldest) {
    PyMember *locals = (PyMember *)renderer->locals.data;
    work_scan(&renderer->work, (renderer->scope.count - oldest) * (name.size + 4));
    for (size_t i = renderer->scope.count; i > oldest; i--)
        if (string_equal(marked_string(locals[i - 1].key.text), name))
            return &locals[i - 1];
    return NULL;
}

static bool makes_mapping(String name) {
    return string_is(name, "namespace") || string_is(name, "dict");
}

static PyValue look_up(JinjaRenderer *renderer, String name) {
    const PyMember *member = find_local(renderer, name, renderer->scope.oldest)
                                 ?: py_find(&renderer->work, renderer->globals.dict, key_of(name));
    if (member)
        return member->value;
    if (makes_mapping(name) || builtin_find(name, AS_FUNCTION))
        return (PyValue){PY_CALLABLE};
    return (PyValue){PY_UNDEFINED, .text = marked_own(name)};
}

static void define(JinjaRenderer *renderer, String name, PyValue value) {
    PyMember *member = find_local(renderer, name, renderer->scope.first);
    if (!renderer->scope.is_local) {
        py_put(&renderer->work, renderer->globals, key_of(name), value);
    } else if (member) {
        member->value = value;
    } else if (renderer->scope.count == MOST_LOCALS) {
        work_check(&renderer->work,
                   too_large("the chat template has more than %d names in use", MOST_LOCALS));
    } else {
        renderer->locals.size = renderer->scope.count * sizeof *member;
        buffer_append(&renderer->locals, &(PyMember){key_of(name), value}, sizeof *member);
        renderer->scope.count += work_check(&renderer->work, buffer_check(&renderer->locals));
    }
}

static void assign(JinjaRenderer *renderer, const TemplateNode *target, PyValue value) {
    TemplateWork *work = &renderer->work;
    if (target->kind == JINJA_NAME) {
        define(renderer, target->name, value);
    } else if (target->kind == JINJA_ATTRIBUTE) {
        const PyValue object = evaluate(renderer, target->a);
        if (object.kind != PY_NAMESPACE)
            py_refuse(work, "setting an attribute", object);
        py_put(work, object, key_of(target->name), value);
    } else {
        const PyList all = py_iterate(work, value);
        size_t count = 0;
        for (const TemplateNode *part = target->a; part; part = part->next, count++)
            if (count < all.count)
                assign(renderer, part, all.items[count]);
        if (count != all.count)
            work_fail(work, "cannot unpack %zu values into %zu names", all.count, count);
    }
}

static PyValue make_mapping(JinjaRenderer *renderer, const TemplateNode *call) {
    TemplateWork *work = &renderer->work;
    const PyValue result = py_dict(work, string_is(call->name, "dict") ? PY_DICT : PY_NAMESPACE);
    for (const TemplateNode *argument = call->b; argument; argument = argument->next) {
        const PyValue value = evaluate(renderer, argument->a);
        if (argument->name.size)
            py_put(work, result, key_of(argument->name), value);
        else if (value.kind != PY_DICT)
            return py_refuse(work, "making a mapping", value);
        else
            for (size_t i = 0; i < value.dict->count; i++)
                py_put(work, result, value.dict->members[i]->key, value.dict->members[i]->value);
    }
    return result;
}

static int parameter_of(const TemplateNode *macro, String name, int position) {
    int index = 0;
    for (const TemplateNode *parameter = macro->a; parameter; parameter = parameter->next, index++)
        if (name.size ? string_equal(name, parameter->name) : index == position)
            return index;
    return -1;
}

/* Not inlined, so that only calls pay for its frame. */
__attribute__((noinline)) static PyValue call_macro(JinjaRenderer *renderer, const TemplateNode *call) {
    const PyValue callee = look_up(renderer, call->name);
    if (callee.kind == PY_CALLABLE && !callee.macro && makes_mapping(call->name))
        return make_mapping(renderer, call);
    if (callee.kind != PY_CALLABLE || !callee.macro)
        return py_refuse(&renderer->work, "a call", callee);
    PyValue values[MACRO_PARAMETERS];
    unsigned given = 0;
    int position = 0;
    for (const TemplateNode *argument = call->b; argument; argument = argument->next) {
        const int index = parameter_of(callee.macro, argument->name, position++);
        if (index < 0 || (given >> index & 1))
            return work_fail(&renderer->work, "'%.*s' does not take argument %d", STRING_ARGS(call->name),
                             position);
        values[index] = evaluate(renderer, argument->a);
        given |= 1u << index;
    }
    const JinjaScope outer = open_scope(renderer);
    renderer->scope.oldest = outer.count;
    position = 0;
    for (const TemplateNode *parameter = callee.macro->a; parameter;
         parameter = parameter->next, position++) {
        if (!(given >> position & 1))
            values[position] = parameter->a ? evaluate(renderer, parameter->a)
                                            : (PyValue){PY_UNDEFINED, .text = marked_own(parameter->name)};
        define(renderer, parameter->name, values[position]);
    }
    const PyValue result = evaluate(renderer, callee.macro->b);
    renderer->scope = outer;
    return result;
}

__attribute__((noinline)) static PyValue call_builtin(JinjaRenderer *renderer, const TemplateNode *node,
                                                      PyValue subject) {
    BuiltinCall call = builtin_call(node->builtin, subject);
    for (const TemplateNode *argument = node->b; argument; argument = argument->next) {
        call.arguments[argument->slot] = evaluate(renderer, argument->a);
        call.given |= 1u << argument->slot;
    }
    return renderer->work.error ? PY_NOTHING : node->builtin->run(&renderer->work, &call);
}

static PyValue capture(JinjaRenderer *renderer, const TemplateNode *body) {
    const MarkedText before = renderer->out;
    const JinjaScope outer = open_scope(renderer);
    renderer->out = NO_TEXT;
    run(renderer, body);
    const PyValue result = py_str(renderer->out);
    renderer->out = before;
    renderer->scope = outer;
    return result;
}

static PyValue collect(JinjaRenderer *renderer, const TemplateNode *node) {
    TemplateWork *work = &renderer->work;
    const PyValue result = node->kind == JINJA_DICT
                               ? py_dict(work, PY_DICT)
                               : py_list(work, node->kind == JINJA_LIST ? PY_LIST : PY_TUPLE);
    for (const TemplateNode *item = node->a; item; item = item->next) {
        const PyValue value = evaluate(renderer, item);
        if (node->kind == JINJA_DICT) {
            item = item->next;
            py_put(work, result, value, evaluate(renderer, item));
        } else {
            py_push(work, result, value);
        }
    }
    return result;
}

static PyValue slice(JinjaRenderer *renderer, const TemplateNode *bounds, PyValue object) {
    const PyValue start = evaluate(renderer, bounds), stop = evaluate(renderer, bounds->next);
    return py_slice(&renderer->work, object, start, stop, evaluate(renderer, bounds->next->next));
}

/* The nodes that begin by evaluating `a`. */
static PyValue apply(JinjaRenderer *renderer, const TemplateNode *node, PyValue a) {
    TemplateWork *work = &renderer->work;
    switch (node->kind) {
    case JINJA_ATTRIBUTE: return py_attribute(work, a, key_of(node->name));
    case JINJA_ITEM: return py_item(work, a, evaluate(renderer, node->b));
    case JINJA_SLICE: return slice(renderer, node->b, a);
    case JINJA_BINARY: return py_operate(work, node->operation, a, evaluate(renderer, node->b));
    case JINJA_NOT: return py_bool(!py_truth(a));
    case JINJA_AND: return py_truth(a) ? evaluate(renderer, node->b) : a;
    case JINJA_OR: return py_truth(a) ? a : evaluate(renderer, node->b);
    case JINJA_CHOICE: return evaluate(renderer, py_truth(a) ? node->b : node->c);
    default: return call_builtin(renderer, node, a);
    }
}

static PyValue evaluate(JinjaRenderer *renderer, const TemplateNode *node) {
    if (!work_descend(&renderer->work))
        return PY_NOTHING;
    renderer->work.line = node->line;
    PyValue value;
    switch (node->kind) {
    case JINJA_CONSTANT: value = node->value; break;
    case JINJA_NAME: value = look_up(renderer, node->name); break;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_DICT: value = collect(renderer, node); break;
    case JINJA_CALL: value = call_macro(renderer, node); break;
    case JINJA_CAPTURE: value = capture(renderer, node->a); break;
    default: value = apply(renderer, node, evaluate(renderer, node->a));
    }
    renderer->work.depth--;
    return renderer->work.error ? PY_NOTHING : value;
}

/* The `loop` of a for statement: the items that meet its condition. */
static PyValue start_loop(JinjaRenderer *renderer, const TemplateNode *node) {
    TemplateWork *work = &renderer->work;
    const PyList all = py_iterate(work, evaluate(renderer, node->a));
    const PyValue loop = py_list(work, PY_LOOP);
    if (!node->condition && !work->error)
        *loop.list = all;
    for (size_t i = 0; node->condition && i < all.count && !work->error; i++) {
        const JinjaScope outer = open_scope(renderer);
        assign(renderer, node->target, all.items[i]);
        if (py_truth(evaluate(renderer, node->condition)))
            py_push(work, loop, all.items[i]);
        renderer->scope = outer;
    }
    return loop;
}

static JinjaFlow run_loop(JinjaRenderer *renderer, const TemplateNode *node) {
    const PyValue loop = start_loop(renderer, node);
    JinjaFlow flow = FLOW_ON;
    bool finished_a_turn = false; /* Jinja runs `else` unless one did */
    for (size_t i = 0; !renderer->work.error && i < loop.list->count && flow != FLOW_BREAK; i++) {
        const JinjaScope outer = open_scope(renderer);
        loop.list->index = i;
        define(renderer, string_of("loop"), loop);
        assign(renderer, node->target, loop.list->items[i]);
        flow = run(renderer, node->b);
        finished_a_turn |= flow == FLOW_ON;
        renderer->scope = outer;
    }
    const JinjaScope outer = open_scope(renderer);
    flow = finished_a_turn ? FLOW_ON : run(renderer, node->c);
    renderer->scope = outer;
    return flow;
}

static JinjaFlow run_statement(JinjaRenderer *renderer, const TemplateNode *node) {
    switch (node->kind) {
    case JINJA_IF: return run(renderer, py_truth(evaluate(renderer, node->a)) ? node->b : node->c);
    case JINJA_FOR: return run_loop(renderer, node);
    case JINJA_BREAK: return FLOW_BREAK;
    case JINJA_CONTINUE: return FLOW_CONTINUE;
    case JINJA_SET: assign(renderer, node->target, evaluate(renderer, node->a)); break;
    case JINJA_MACRO: define(renderer, node->name, (PyValue){PY_CALLABLE, .macro = node}); break;
    default:
        marked_append(&renderer->work, &renderer->out, py_text(&renderer->work, evaluate(renderer, node->a)));
    }
    return FLOW_ON;
}

static JinjaFlow run(JinjaRenderer *renderer, const TemplateNode *body) {
    JinjaFlow flow = FLOW_ON;
    if (!work_descend(&renderer->work))
        return flow;
    for (; body && flow == FLOW_ON && work_spend(&renderer->work, 1); body = body->next)
        flow = run_statement(renderer, body);
    renderer->work.depth--;
    return flow;
}

static void define_variables(JinjaRenderer *renderer, const Json *variables, bool foreign) {
    for (size_t i = 0; json_is(variables, JSON_OBJECT) && i < variables->count; i++)
        define(renderer, variables->items[i].key,
               py_from_json(&renderer->work, &variables->items[i], foreign));
}

static Status hand_over(MarkedText text, Arena *arena, TemplateOutput *output) {
    TextRange *ranges = NULL;
    size_t count = 0;
    for (size_t at = 0; at < text.size; at++) {
        if (!marked_is_foreign(text, at))
            continue;
        if (!count || ranges[count - 1].end != at) {
            TRY(ARENA_GROW(arena, ranges, count));
            ranges[count++].start = at;
        }
        ranges[count - 1].end = at + 1;
    }
    *output = (TemplateOutput){{NULL, text.size}, ranges, count};
    return arena_text(arena, marked_string(text), &output->text.data);
}

Status template_render(const ChatTemplate *chat, const TemplateInput *input, Arena *arena,
                       TemplateOutput *output) {
    JinjaRenderer renderer = {
        {.arena = {arena->budget}, .input = *input}, .locals = {arena->budget}, .out = NO_TEXT};
    TemplateWork *work = &renderer.work;
    work->input.max_steps = input->max_steps ?: DEFAULT_STEPS;
    work->input.max_memory = input->max_memory ?: DEFAULT_MEMORY;
    work->input.max_output = input->max_output ?: DEFAULT_OUTPUT;
    renderer.globals = py_dict(work, PY_DICT);
    /* transformers always passes these. */
    define(&renderer, string_of("tools"), (PyValue){PY_NONE});
    define(&renderer, string_of("documents"), (PyValue){PY_NONE});
    define(&renderer, string_of("add_generation_prompt"), py_bool(false));
    define_variables(&renderer, input->request, true);
    define_variables(&renderer, input->trusted, false);
    run(&renderer, chat->body);
    Status error = work->error ?: hand_over(renderer.out, arena, output);
    buffer_free(&renderer.locals);
    arena_free(&work->arena);
    return error;
}
