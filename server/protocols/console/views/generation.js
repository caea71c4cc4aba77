// A chat, and the plain continuation of a text. Both are streamed.
function lengthField() {
  const input = control("input.number", {id: "length", type: "number", min: 1, value: 256});
  const options = () => ({stream: true, ...input.value && {max_tokens: +input.value}});
  return [element("label.quiet", "Most tokens ", input), options];
}

// Its style keeps the end in sight, since measuring it for each token would stall the page.
function streamLog(title) {
  const lines = element("div"), log = scroller(title, lines);
  log.classList.add("follows");
  return [log, lines];
}

async function writeStream(reply, line) {
  const text = line.appendChild(new Text());
  for await (const {choices: [choice]} of eventsOf(reply)) {
    text.appendData(choice.delta?.content ?? choice.text ?? "");
    if (choice.finish_reason === "length") line.after(note("The reply reached its limit of tokens."));
  }
}

VIEWS.push({
  title: "Chat",
  suits: model => model.task === "generation",
  open(model) {
    const system = control("input", {id: "system", dir: "auto"}), draft = textArea("message", "Why is the sky blue?");
    const [length, options] = lengthField(), [log, lines] = streamLog("Conversation");
    const turn = (role, text) => ({role, line: control(`p.turn.${role}`, {dir: "auto"}, text)});
    let turns = [];
    // With no new message, the call is the last one again.
    const call = () => {
      const typed = draft.value, asked = typed.trim() ? [...turns, turn("user", typed)] : turns.slice(0, -1);
      const messages = [...system.value ? [{role: "system", content: system.value}] : [],
                        ...asked.map(({role, line}) => ({role, content: line.textContent}))];
      const show = reply => {
        turns = [...asked, turn("assistant")];
        if (draft.value === typed) draft.value = "";
        lines.replaceChildren(...turns.map(({line}) => line));
        log.scrollTop = 0;
        return writeStream(reply, turns.at(-1).line);
      };
      return asked.length &&
        {...jsonCall("v1/chat/completions", {model: model.name, messages, ...options()}), streams: true, show};
    };
    const clear = button("New chat", () => {
      stop();
      turns = [];
      lines.replaceChildren();
      showCurl(call());
    });
    return {fields: [field("System prompt, if any", system), field("Message", draft)], tools: [length, clear], log, call};
  },
}, {
  title: "Completion",
  suits: model => model.task === "generation",
  open(model) {
    const input = textArea("prompt", "Once upon a time"), [length, options] = lengthField(), [log, lines] = streamLog("Text");
    const call = () => {
      const prompt = input.value;
      const show = reply => {
        lines.replaceChildren(control("p.turn", {dir: "auto"}, element("span.quiet", prompt)));
        return writeStream(reply, lines.firstChild);
      };
      return prompt && {...jsonCall("v1/completions", {model: model.name, prompt, ...options()}), streams: true, show};
    };
    return {fields: [field("A text to continue", input)], tools: [length], log, call};
  },
});
