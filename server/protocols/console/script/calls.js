// Calls to the daemon. Paths are relative, so that a proxy can serve it under a prefix.
//
// A call is {path, headers, body}, or has `form`, an object of fields, in place of the body. A body or a field
// is a text or a File.
let key = ""; // kept in memory only

const versionPath = model => `models/${encodeURIComponent(model.name)}/versions/${model.version}`;
const jsonCall = (path, body) => ({path, headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)});

function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  return form;
}

// Each protocol has its own place for the message.
const messageOf = failure => failure.error?.message ?? failure.error ?? failure.message;

// Throws unless the daemon answers with a success.
async function ask({path, headers, body, form}, signal) {
  const reply = await fetch(path, {
    method: form || body !== undefined ? "POST" : "GET",
    headers: {...headers, ...key && {Authorization: `Bearer ${key}`}},
    body: form ? formOf(form) : body,
    cache: "no-store",
    signal,
  });
  if (reply.ok) return reply;
  const message = await reply.json().then(messageOf).catch(() => null);
  throw Object.assign(new Error(message ?? `status ${reply.status}`), {status: reply.status});
}

const askJson = async call => (await ask(call)).json();

// The data of a stream of server-sent events, which the daemon writes on one line each.
async function* eventsOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = "", piece; !(piece = await reader.read()).done;) {
    const lines = (unread + piece.value).split("\n");
    unread = lines.pop();
    for (const line of lines.filter(line => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(messageOf(event));
      yield event;
    }
  }
  throw new Error("the stream broke off");
}
