// Whatever comes from the daemon enters the page through textContent or value, never as markup.
// Paths are relative, so that a proxy can serve the daemon under a prefix.
const POLL_MS = 1000, PLOT_SECONDS = 120;
const MOST_ELEMENTS = 1e6, LONGEST_REPLY = 100000, LONGEST_INLINE_BODY = 2000;

const $ = id => document.getElementById(id);
let key = "";      // kept in memory only
let listed = "";   // the index as last drawn
let chosen = null; // {name, version, state, reason, inputs, readings}; replaced when the choice changes
let timer;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), {textContent: text, className});
}

function send(path, options) {
  return fetch(path, {...options, cache: "no-store", headers: key ? {Authorization: `Bearer ${key}`} : {}});
}

async function fetchOk(path, options) {
  const reply = await send(path, options);
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => ({error: `status ${reply.status}`}));
  throw Object.assign(new Error(body.error), {status: reply.status});
}

const fetchJson = async (path, options) => (await fetchOk(path, options)).json();
const pathOf = model => `v1/models/${encodeURIComponent(model.name)}/versions/${model.version}`;

function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], {type: "application/json"}));
  Object.assign(document.createElement("a"), {href, download: name}).click();
  URL.revokeObjectURL(href);
}

// ---- Models ----

function stateOf({state, reason}) {
  if (state === "READY") return reason ? ["ready, update refused", "stale"] : ["ready", "ready"];
  return state === "LOADING" ? ["loading", "loading"] : ["unavailable", "failed"];
}

const isChosen = entry => entry.name === chosen?.name && entry.version === chosen.version;

function drawList(entries) {
  const hadFocus = $("models").contains(document.activeElement);
  $("models").replaceChildren(...entries.map(entry => {
    const item = element("li", ""), button = item.appendChild(element("button", ""));
    button.append(element("bdi", entry.name), element("span", `v${entry.version}`, "quiet"),
                  element("span", ...stateOf(entry)));
    button.setAttribute("aria-current", isChosen(entry));
    button.onclick = () => { choose(entry); drawList(entries); };
    return item;
  }));
  if (hadFocus) $("models").querySelector("[aria-current=true]")?.focus();
}

function showIndex(entries) {
  const ready = entries.filter(entry => entry.state === "READY");
  setText("summary", `${ready.length} of ${entries.length} model versions ready`);
  if (JSON.stringify(entries) === listed) return;
  listed = JSON.stringify(entries);
  $("empty").hidden = entries.length > 0;
  $("model").hidden = !entries.length;
  const entry = entries.find(isChosen) ?? ready[0] ?? entries[0];
  if (!entry) chosen = null;
  else if (!isChosen(entry) || entry.state !== chosen.state || entry.reason !== chosen.reason) choose(entry);
  drawList(entries);
}

// Screen readers speak a live region again whenever it is written.
function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

function showProblems(...problems) {
  $("problem").textContent = problems.filter(Boolean).join("\n");
  $("problem").hidden = !$("problem").textContent;
}

async function choose(entry, evenOnStandby = false) {
  if (!isChosen(entry)) {
    chosen = {readings: []};
    $("loaded").hidden = true;
    $("reply").textContent = $("outcome").textContent = "";
    drawPlots([]);
  }
  const model = Object.assign(chosen, {reason: undefined}, entry);
  $("name").textContent = model.name;
  $("version").textContent = `version ${model.version}`;
  $("standby").hidden = true;
  showProblems(model.reason);
  try {
    const status = await fetchJson(pathOf(model));
    // Asking for the signature would load the model, and might push another out.
    const waits = status.model_version_status[0].resident === false && !evenOnStandby;
    const metadata = status.ready && !waits && (await fetchJson(`${pathOf(model)}/metadata`)).metadata;
    if (model !== chosen) return;
    showProblems(model.reason, status.settings_error);
    $("standby").hidden = !waits;
    $("loaded").hidden = !metadata;
    if (metadata) showSignature(metadata.signature_def.signature_def.serving_default);
  } catch (error) {
    if (model === chosen) showProblems(model.reason ?? error.message);
  }
}

const typeOf = port => port.onnx_type ?? port.dtype.slice("DT_".length).toLowerCase();

function describe(port) {
  const {dim, unknown_rank} = port.tensor_shape;
  const sizes = dim.map(({size, name}) => size < 0 ? name || "?" : size);
  return typeOf(port) + (unknown_rank ? "" : ` [${sizes.join(", ")}]`) + (port.optional ? ", optional" : "");
}

function showSignature(signature) {
  for (const side of ["inputs", "outputs"])
    $(side).replaceChildren(...Object.values(signature[side]).flatMap(
      port => [element("dt", port.name), element("dd", describe(port))]));
  const inputs = Object.values(signature.inputs).filter(port => !port.optional);
  if (JSON.stringify(inputs) === JSON.stringify(chosen.inputs)) return; // keeps what was typed
  chosen.inputs = inputs;
  $("size").value = 1;
  $("free").hidden = !inputs.some(port => port.tensor_shape.dim.slice(1).some(({size}) => size < 0));
  showSample();
}

// ---- The request ----

function sampleElement(type) {
  if (type.includes("complex")) return "[0.5,0]";
  if (type.includes("string")) return '"1"';
  if (type.includes("bool")) return "true";
  return type.includes("int") ? "1" : "0.5";
}

function sampleSizes({tensor_shape: shape}) {
  const free = Math.max(1, Math.floor($("size").value));
  return shape.unknown_rank ? [1] : shape.dim.map(({size}, axis) => size >= 0 ? +size : axis ? free : 1);
}

function sampleValue(port) {
  const type = typeOf(port), mapped = type.match(/map\(\w+, *(.*)/)?.[1];
  const nest = (inner, size) => `[${Array(size).fill(inner).join(", ")}]`;
  const item = mapped ? `{"1":${sampleElement(mapped)}}` : sampleSizes(port).reduceRight(nest, sampleElement(type));
  return type.startsWith("seq") ? `[${item}]` : item;
}

function showSample() {
  const count = port => sampleSizes(port).reduce((product, size) => product * (size || 1), 1);
  const fits = chosen.inputs.reduce((sum, port) => sum + count(port), 0) <= MOST_ELEMENTS;
  const members = fits ? chosen.inputs.map(port => `\n  ${JSON.stringify(port.name)}: ${sampleValue(port)}`) : [];
  $("request").value = fits ? `{"inputs": {${members.join(",")}\n}}` : "";
  $("request").placeholder = fits ? "" : "A sample would be too large to edit here. `onnxd inspect --sample json` writes one.";
  showCurl();
}

const shellWord = text => `'${text.replaceAll("'", "'\\''")}'`;

function showCurl() {
  const body = $("request").value, inline = body.length <= LONGEST_INLINE_BODY;
  const url = new URL(`${pathOf(chosen)}:predict`, location.href).href;
  const data = inline ? `--data-raw ${shellWord(body.replace(/\n */g, ""))}` : "--data-binary @request.json";
  $("curl").textContent = `curl ${shellWord(url)} ${key ? '-H "Authorization: Bearer $API_KEY" ' : ""}${data}`;
  $("save").hidden = inline;
  $("copy").textContent = "Copy";
}

// Adds only white space: JSON.parse would round 64-bit integers and refuse NaN.
function showReply(text) {
  const spaced = text.slice(0, LONGEST_REPLY).replace(/"(?:[^"\\]|\\.)*"|[,:]/g, (token, at) =>
    token.length > 1 ? token : token + (token === "," && '"{['.includes(text[at + 1]) ? "\n " : " "));
  // Browsers would break a line at the minus sign of an exponent.
  const parts = spaced.split(/(-?\d[\d.]{0,20}e-\d+)/).map((part, i) => i % 2 ? element("span", part) : part);
  if (text.length > LONGEST_REPLY) parts.push(`\n... and ${text.length - LONGEST_REPLY} more characters`);
  $("reply").replaceChildren(...parts);
}

async function predict() {
  const model = chosen, start = model.sent = performance.now();
  Object.assign($("outcome"), {textContent: "waiting", className: "quiet"});
  let status = "no answer", text;
  try {
    const reply = await send(`${pathOf(model)}:predict`, {method: "POST", body: $("request").value});
    text = await reply.text();
    status = reply.status;
  } catch (error) {
    text = error.message;
  }
  if (model !== chosen || model.sent !== start) return;
  showReply(text);
  $("outcome").textContent = `${status} in ${brief(performance.now() - start)} ms`;
  $("outcome").className = status === 200 ? "ready" : "failed";
}

// Browsers offer the clipboard only on HTTPS and localhost; elsewhere the selection is left to copy.
async function copyCurl() {
  getSelection().selectAllChildren($("curl"));
  const copied = await navigator.clipboard?.writeText($("curl").textContent).then(() => true, () => false);
  $("copy").textContent = copied ? "Copied" : "Press Ctrl+C";
}

// ---- Plots ----

const brief = number => Number(number.toPrecision(3)).toLocaleString("en", {maximumFractionDigits: 3});

function readMetrics(text, model) {
  const name = model.name.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");
  const labels = `{model="${name}",version="${model.version}",`;
  const samples = metric => text.split("\n").filter(line => line.startsWith(metric + labels)).map(line => {
    const [, label, count] = line.match(/"([^"]*)"} (\S+)$/);
    return {label, count: +count};
  });
  const requests = samples("onnxd_requests_total"), sum = list => list.reduce((n, {count}) => n + count, 0);
  return {time: performance.now() / 1000, all: sum(requests),
          failed: sum(requests.filter(({label}) => label !== "200")),
          buckets: samples("onnxd_request_duration_seconds_bucket")};
}

// In milliseconds, interpolated within a bucket. NaN if no request succeeded between the readings.
function quantile(before, after, fraction) {
  const counts = after.buckets.map(({count}, i) => count - before.buckets[i]?.count);
  const rank = fraction * counts.at(-1);
  if (!(rank > 0)) return NaN;
  const i = counts.findIndex(count => count >= rank), below = counts[i - 1] ?? 0;
  const low = +(after.buckets[i - 1]?.label ?? 0), high = +after.buckets[i].label || low;
  return 1000 * (low + (high - low) * (rank - below) / (counts[i] - below));
}

function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(number));
  return power * [1, 2, 5, 10].find(step => step * power >= number);
}

// `lines` has a function of two neighbouring readings for each of the plot's two lines.
function drawPlot(plot, readings, lines) {
  const series = Object.values(lines).map(line => readings.slice(1).map((after, i) => line(readings[i], after)));
  const top = roundUp(Math.max(0, ...series.flat().filter(Number.isFinite)) || 1);
  plot.querySelector(".top").textContent = brief(top);
  Object.keys(lines).forEach((name, index) => {
    const values = series[index], style = ["first", "second"][index], latest = values.findLast(Number.isFinite);
    const x = reading => PLOT_SECONDS + reading.time - readings.at(-1).time;
    const steps = values.map((value, i) => {
      const point = `${x(readings[i + 1])} ${100 - 100 * value / top}`;
      return isNaN(value) ? "" : isNaN(values[i - 1]) ? `M${point}h-1h1` : `L${point}`;
    });
    plot.querySelector(`path.${style}`).setAttribute("d", steps.join(""));
    plot.querySelector(`span.${style}`).textContent = `${name} ${latest === undefined ? "–" : brief(latest)}`;
  });
}

function drawPlots(readings) {
  const rate = field => (before, after) => Math.max(0, after[field] - before[field]) / (after.time - before.time);
  const latency = fraction => (before, after) => quantile(before, after, fraction);
  drawPlot($("rate"), readings, {all: rate("all"), failed: rate("failed")});
  drawPlot($("latency"), readings, {median: latency(0.5), p99: latency(0.99)});
}

function showMetrics(text) {
  const reading = readMetrics(text, chosen);
  chosen.readings = [...chosen.readings.filter(({time}) => time > reading.time - PLOT_SECONDS), reading];
  drawPlots(chosen.readings);
}

// ---- Polling ----

function askForKey() {
  $("console").hidden = $("openapi").hidden = true;
  $("login").hidden = false;
  setText("summary", "");
  $("login-note").textContent = key ? "That key is not valid." : "This daemon needs a key. The page forgets it when you leave.";
  $("key").select();
}

async function poll() {
  try {
    showIndex(await fetchJson("v2/repository/index", {method: "POST"}));
    $("login").hidden = true;
    $("console").hidden = $("openapi").hidden = false;
    const metrics = await (await fetchOk("metrics")).text();
    if (chosen) showMetrics(metrics);
  } catch (error) {
    if (error.status === 401) return askForKey();
    setText("summary", `No answer from the daemon: ${error.message}`);
  }
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(poll, POLL_MS);
}

document.onvisibilitychange = () => { if (!document.hidden && $("login").hidden) poll(); };
$("login").onsubmit = event => { event.preventDefault(); key = $("key").value.trim(); poll(); };
$("loaded").onkeydown = event => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  predict();
};
$("send").onclick = predict;
$("request").oninput = showCurl;
$("reset").onclick = $("size").onchange = showSample;
$("copy").onclick = copyCurl;
$("load").onclick = () => choose({...chosen}, true);
$("save").onclick = () => save("request.json", $("request").value);
// A link could not carry the key.
$("openapi").onclick = () => fetchOk("openapi.json").then(reply => reply.text()).then(
  text => save("openapi.json", text), error => setText("summary", error.message));
poll();
